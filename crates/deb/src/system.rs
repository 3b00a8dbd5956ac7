//! Reads a Debian system's installed files and dpkg's records of them, without running dpkg.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use debwright_base::error::ResultExt;
use debwright_base::fs::read_lossy;
use debwright_model::{Architecture, PackageInfo};
use debwright_payload::elf::Elf;
use debwright_payload::layout::unaliased;
use debwright_payload::linker;
use debwright_payload::tree::{self, name_of};
use jiff::Timestamp;

use crate::Identity;
use crate::package_file::info_of;
use crate::paragraph::Paragraph;

/// The suffixes of the records that describe a package's libraries.
const LIBRARY_RECORDS: &[&str] = &[".shlibs", ".symbols"];

/// dpkg's database of a system, together with the files that it describes.
pub struct Database<'a> {
    system: &'a Path,
    info: PathBuf,
    /// The file names in dpkg's `info` directory.
    records: BTreeSet<String>,
    /// For each package with a shlibs or symbols file, the libraries in its file list. These lists
    /// answer nearly every lookup.
    library_lists: OnceCell<Vec<(String, String)>>,
}

/// Where the dynamic linker would get a library from.
pub enum Provider {
    /// A package, named as dpkg does: `libc6:amd64`.
    Package(String),
    /// A file that belongs to no package.
    Unowned(PathBuf),
    Missing,
}

/// Returns the hint for a linked library that no package provides.
pub fn hint_for_unowned(soname: &str) -> String {
    format!(
        "if each client gets the library with a driver or toolkit, add \"{soname}\" to \
         package.external; otherwise install the package that contains it, name its project in \
         `needs`, or have your build install it"
    )
}

impl<'a> Database<'a> {
    /// Opens the database of the system whose top directory is `system`.
    pub fn open(system: &'a Path) -> Result<Self> {
        let info = system.join("var/lib/dpkg/info");
        let names = fs::read_dir(&info)
            .with_context(|| {
                format!(
                    "cannot read dpkg's database in {}, which is needed to find Depends",
                    info.display()
                )
            })
            .hint("package on Debian or Ubuntu, or set `auto_depends = false`")?;
        let records =
            names.filter_map(|entry| entry.ok()?.file_name().into_string().ok()).collect();
        Ok(Self { system, info, records, library_lists: OnceCell::new() })
    }

    /// Returns the real path of a file, if it exists. Links are resolved inside the system.
    pub fn locate(&self, path: &Path) -> Option<PathBuf> {
        let real = tree::resolve(path, |path| fs::read_link(self.system.join(path)).ok())?;
        Some(self.system.join(real)).filter(|real| real.exists())
    }

    /// Reads a text file of the system.
    pub fn text(&self, path: &Path) -> Option<String> {
        read_lossy(&self.locate(path)?).ok()
    }

    /// Reads one of a package's control files, or its `list`.
    pub fn record(&self, package: &str, kind: &str) -> Result<Option<String>> {
        let name = format!("{package}.{kind}");
        if !self.records.contains(&name) {
            return Ok(None);
        }
        let path = self.info.join(name);
        read_lossy(&path).map(Some).with_context(|| format!("cannot read {}", path.display()))
    }

    pub(crate) fn installed_version(&self, name: &str) -> Option<String> {
        let installed = installed(self.system);
        let package = installed.iter().find(|package| package.name == name)?;
        Some(package.version.to_string())
    }

    /// Returns the directories that each file in `ld.so.conf.d` lists, by file name.
    pub fn linker_files(&self) -> BTreeMap<String, Vec<PathBuf>> {
        let directory = self.locate(Path::new(linker::CONF_DIRECTORY));
        let listed =
            directory.and_then(|directory| fs::read_dir(directory).ok()).into_iter().flatten();
        let files: BTreeSet<PathBuf> = listed
            .filter_map(|entry| {
                Some(Path::new(linker::CONF_DIRECTORY).join(entry.ok()?.file_name()))
            })
            .filter(|path| name_of(path).ends_with(".conf"))
            .collect();
        let listed =
            |file: &Path| linker::directories_in(&self.text(file).unwrap_or_default()).collect();
        files.iter().map(|file| (name_of(file).to_owned(), listed(file))).collect()
    }

    /// Returns the directories in which the linker, or a cross linker, looks for libraries.
    pub fn library_directories(&self, architecture: &Architecture) -> Vec<PathBuf> {
        let mut directories = linker::default_directories(architecture);
        directories.extend(self.linker_files().into_values().flatten());
        directories.extend(linker::directories_in(
            &self.text(Path::new("etc/ld.so.conf")).unwrap_or_default(),
        ));
        directories.push(Path::new("usr").join(architecture.tool_prefix()).join("lib"));
        directories.extend(["lib32", "usr/lib32", "lib64", "usr/lib64"].map(PathBuf::from));
        directories
    }

    /// Finds the package that provides a library to a file with this RUNPATH. Packaging, the
    /// `depends` check and `debwright check` all use this function, so that they agree.
    pub fn provider(
        &self,
        soname: &str,
        runpath: &[PathBuf],
        architecture: &Architecture,
    ) -> Provider {
        let mut unowned = None;
        for directory in runpath.iter().chain(&self.library_directories(architecture)) {
            let path = directory.join(soname);
            let Some(real) = self.locate(&path).filter(|real| real.is_file()) else { continue };
            if Elf::architecture_of(&real) != Some(architecture) {
                continue;
            }
            match self.owner(&path) {
                Some(package) => return Provider::Package(package),
                None => unowned = unowned.or(Some(path)),
            }
        }
        unowned.map_or(Provider::Missing, Provider::Unowned)
    }

    /// Returns the package that contains the file, named as dpkg does: `libc6:amd64`.
    pub fn owner(&self, path: &Path) -> Option<String> {
        let real = self.locate(path)?;
        // dpkg may know the file by another path, as when /lib is a link to /usr/lib.
        let suffixes = [name_of(path), name_of(&real)].map(|name| format!("/{name}"));
        let lists_file = |list: &str| {
            let mut matching =
                list.lines().filter(|line| suffixes.iter().any(|suffix| line.ends_with(suffix)));
            suffixes.iter().any(|suffix| list.contains(suffix))
                && matching.any(|line| self.locate(Path::new(line)).as_ref() == Some(&real))
        };

        // Reading all lists is slow, and most library packages are named after their library.
        let stem = name_of(path).split(".so").next()?.to_lowercase().replace('_', "-");
        let mut namesakes = self.lists(&stem, LIBRARY_RECORDS);
        if let Some((name, _)) = namesakes.find(|(_, list)| lists_file(list)) {
            return Some(name);
        }

        let likely = self.library_lists.get_or_init(|| {
            let libraries = |list: String| {
                list.split_inclusive('\n').filter(|line| line.contains(".so")).collect()
            };
            self.lists("", LIBRARY_RECORDS).map(|(name, list)| (name, libraries(list))).collect()
        });
        if let Some((name, _)) = likely.iter().find(|(_, list)| lists_file(list)) {
            return Some(name.clone());
        }

        self.lists("", &[".list"]).find(|(_, list)| lists_file(list)).map(|(name, _)| name)
    }

    /// Returns the packages that list each of these paths. Links are not followed, and a path that
    /// no package lists is left out.
    pub fn owners(&self, paths: &BTreeSet<PathBuf>) -> BTreeMap<PathBuf, Vec<String>> {
        if paths.is_empty() {
            return BTreeMap::new();
        }

        // With a merged /usr, dpkg may list a file with or without the leading `/usr`.
        let mut spellings: BTreeMap<String, Vec<&PathBuf>> = BTreeMap::new();
        for path in paths {
            let long = unaliased(path);
            let short = long.strip_prefix("usr").ok().filter(|short| unaliased(short) == long);
            for spelling in short.into_iter().chain([&*long]) {
                spellings.entry(format!("/{}", spelling.display())).or_default().push(path);
            }
        }

        let mut owners: BTreeMap<PathBuf, Vec<String>> = BTreeMap::new();
        for (package, list) in self.lists("", &[".list"]) {
            for path in list.lines().filter_map(|line| spellings.get(line)).flatten() {
                let known = owners.entry((*path).clone()).or_default();
                known.push(without_architecture(&package));
                known.dedup();
            }
        }
        owners
    }

    /// Returns the files and directories of an installed package, one absolute path on each line.
    pub fn file_list(&self, package: &PackageInfo) -> String {
        self.record_of(package, "list")
    }

    /// Returns the name and the SONAMEs of an installed package.
    pub fn identity_of(&self, package: &PackageInfo) -> Identity {
        let mut identity = Identity::default();
        identity.add(&package.name, "all", &self.record_of(package, "shlibs"));
        identity
    }

    /// Reads a record of an installed package. The result is empty if there is no such record.
    fn record_of(&self, package: &PackageInfo, kind: &str) -> String {
        let names = [format!("{}:{}", package.name, package.architecture), package.name.clone()];
        names.iter().find_map(|name| self.record(name, kind).ok()?).unwrap_or_default()
    }

    /// Returns the name and the file list of each package whose name starts with `prefix` and that
    /// has one of these kinds of record.
    fn lists(&self, prefix: &str, kinds: &[&str]) -> impl Iterator<Item = (String, String)> {
        let packages: BTreeSet<&str> = self
            .records
            .iter()
            .filter(|name| name.starts_with(prefix))
            .filter_map(|name| kinds.iter().find_map(|kind| name.strip_suffix(kind)))
            .collect();
        packages
            .into_iter()
            .filter_map(|name| Some((name.to_owned(), self.record(name, "list").ok()??)))
    }
}

/// Returns `libc6` for `libc6:amd64`.
pub fn without_architecture(package: &str) -> String {
    package.split(':').next().unwrap_or(package).to_owned()
}

/// Returns the packages that a system has installed. The result is empty if it has no dpkg.
pub fn installed(system: &Path) -> Vec<PackageInfo> {
    let status = read_lossy(&system.join("var/lib/dpkg/status")).unwrap_or_default();
    let mut all = Paragraph::parse_all(&status).unwrap_or_default();
    all.retain(|package| {
        package.get("Status").is_some_and(|status| status.ends_with(" installed"))
    });
    all.iter().map(info_of).collect()
}

/// Returns those of the packages that the host lacks. The result is empty if the host has no dpkg.
///
/// A program in `/usr/local/bin` counts, because a tool such as cmake may have been installed by
/// hand.
pub fn missing_on_host<'a>(names: &[&'a str]) -> Vec<&'a str> {
    let system = Path::new("/");
    let mut missing = names.to_vec();
    missing.retain(|name| !Path::new("/usr/local/bin").join(name).exists());
    if missing.is_empty() || !is_present(system) {
        return Vec::new();
    }
    for package in installed(system) {
        for name in package.names() {
            missing.retain(|wanted| *wanted != name);
        }
    }
    missing
}

/// Returns the installed packages that serve this architecture. That excludes the libraries of a
/// cross build's tools.
pub fn installed_for(system: &Path, target: &Architecture) -> Vec<PackageInfo> {
    let mut all = installed(system);
    all.retain(|package| package.architecture == target.name || !package.is_co_installable);
    all
}

/// Whether the system has a package database. This does not read the database.
pub fn is_present(system: &Path) -> bool {
    system.join("var/lib/dpkg/status").metadata().is_ok_and(|file| file.len() > 0)
}

/// Returns when a package was last installed or removed, if the system has a package database.
pub fn last_change(system: &Path) -> Option<Timestamp> {
    change_time(&system.join("var/lib/dpkg/status"))
}

/// Returns when a file was last changed. Unlike the modification time, no program can set this.
pub(crate) fn change_time(file: &Path) -> Option<Timestamp> {
    let metadata = file.metadata().ok()?;
    Timestamp::new(metadata.ctime(), metadata.ctime_nsec().try_into().ok()?).ok()
}
