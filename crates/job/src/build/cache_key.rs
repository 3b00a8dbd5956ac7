//! Digests of the parts of the file system that a build can read but not change. The compile cache
//! adds them to its keys. The scripts in `scripts/` cover the parts that a build can change.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use debwright_deb::{UnpackedDependencies, system};
use debwright_model::PackageInfo;
use debwright_sandbox::Settings;
use sha2::{Digest, Sha256};
use walkdir::os::unix::MetadataExt;
use walkdir::{DirEntry, WalkDir};

/// Prefixes of the names of packages that turn source code into objects.
const COMPILER_PACKAGES: [&str; 10] = [
    "binutils",
    "clang",
    "cpp",
    "g++",
    "gcc",
    "lld",
    "llvm",
    "nvidia-cuda",
    "rocm-device-libs",
    "rocm-llvm",
];

/// Describes the read-only inputs of a build, for the keys of the compile cache.
#[derive(Default)]
pub struct SystemDigests {
    /// The paths of `build.read_only`, one to a line.
    pub read_only: String,
    /// A digest of every compiler that the build could run. If it changes, the build compiles
    /// everything.
    pub toolchain: String,
    /// A digest of the names of the headers that the build could include. If it changes, the build
    /// preprocesses everything.
    pub headers: String,
}

impl SystemDigests {
    pub fn of(settings: &Settings, dependencies: &UnpackedDependencies) -> Self {
        let system = settings.environment.build_root();
        let installed = system::installed(system);

        let mut toolchain = Sha256::new();
        add_versions(&mut toolchain, compiler_packages(&installed));
        add_versions(
            &mut toolchain,
            dependencies.packages_with_file(is_compiler).map(|package| package.info()),
        );
        // dpkg may know nothing about these directories, so their files are described one by one.
        let mut unpackaged = settings.read_only.clone();
        unpackaged.push(system.join(if installed.is_empty() { "usr" } else { "usr/local" }));
        if !settings.environment.is_host() {
            unpackaged.push(system.join("opt"));
        }
        for directory in &unpackaged {
            add_file_metadata(&mut toolchain, directory, &settings.private);
        }

        let mut headers = Sha256::new();
        add_versions(&mut headers, &installed);
        add_file_names(&mut headers, &system.join("usr/include"));
        if !dependencies.is_empty() {
            add_file_names(&mut headers, &dependencies.directory);
        }
        Self {
            read_only: settings
                .read_only
                .iter()
                .map(|path| format!("{}\n", path.display()))
                .collect(),
            toolchain: hex::encode(toolchain.finalize()),
            headers: hex::encode(headers.finalize()),
        }
    }
}

pub(crate) fn is_compiler_package(name: &str) -> bool {
    COMPILER_PACKAGES.iter().any(|prefix| name.starts_with(prefix))
}

/// Returns the compilers' packages and their transitive dependencies.
fn compiler_packages(installed: &[PackageInfo]) -> Vec<&PackageInfo> {
    let mut by_name: BTreeMap<&str, Vec<&PackageInfo>> = BTreeMap::new();
    for package in installed {
        by_name.entry(&package.name).or_default().push(package);
    }
    let mut pending: Vec<String> = by_name
        .keys()
        .filter(|name| is_compiler_package(name))
        .map(|name| (*name).to_owned())
        .collect();
    let mut reached = BTreeSet::new();
    while let Some(name) = pending.pop() {
        // The kernel's headers change every few weeks, and the preprocessed text covers them.
        if name == "linux-libc-dev" || !reached.insert(name.clone()) {
            continue;
        }
        for package in by_name.get(name.as_str()).into_iter().flatten() {
            pending.extend(package.dependencies().map(|relation| relation.name().to_owned()));
        }
    }
    reached.iter().filter_map(|name| by_name.remove(name.as_str())).flatten().collect()
}

/// Whether a file is a part of a compiler, judging by its name.
fn is_compiler(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    ["as", "cc1", "cc1plus", "nvcc"].contains(&&*name)
        || name.starts_with("clang")
        || name.starts_with("libLLVM")
        || name.ends_with(".bc")
}

fn add_versions<'a>(digest: &mut Sha256, packages: impl IntoIterator<Item = &'a PackageInfo>) {
    for package in packages {
        for field in [&package.name, &package.architecture, &package.version.to_string()] {
            digest.update(field);
            digest.update(b"\0");
        }
    }
}

fn add_name(digest: &mut Sha256, top: &Path, entry: &DirEntry) {
    digest.update(entry.path().strip_prefix(top).unwrap_or(entry.path()).as_os_str().as_bytes());
    digest.update(b"\0");
}

fn add_file_names(digest: &mut Sha256, top: &Path) {
    for entry in WalkDir::new(top).sort_by_file_name().into_iter().flatten() {
        add_name(digest, top, &entry);
    }
}

/// Adds the name, size and ctime of each file. Reading a toolchain of several gigabytes would take
/// longer than a cached build. The ctime is as reliable as the content, because the kernel sets it
/// and no program can set it back.
fn add_file_metadata(digest: &mut Sha256, top: &Path, hidden: &[PathBuf]) {
    let walk = WalkDir::new(top).sort_by_file_name().into_iter();
    let is_visible =
        |entry: &DirEntry| entry.depth() == 0 || hidden.iter().all(|path| path != entry.path());
    for entry in walk.filter_entry(is_visible).flatten() {
        let Some(metadata) = entry.metadata().ok().filter(|metadata| !metadata.is_dir()) else {
            continue;
        };
        add_name(digest, top, &entry);
        digest.update(metadata.len().to_le_bytes());
        digest.update(metadata.ctime().to_le_bytes());
        digest.update(metadata.ctime_nsec().to_le_bytes());
    }
}
