//! Finds the compiler flags with which a client includes a release's headers.

use std::path::{Path, PathBuf};

use anyhow::Result;
use debwright_base::fs;
use debwright_payload::cmake;
use debwright_payload::pkgconfig::module_name;
use debwright_payload::tree::{is_under_any, name_of, normalise};
use itertools::Itertools;

use super::compiler::Shell;
use crate::gates::script::search_path;
use crate::gates::unpacked::{DEPENDENCIES_TREE, Unpacked};

/// The flags for a release. They do not depend on where the release is unpacked.
#[derive(Debug)]
pub(super) struct Flags {
    /// The directories that pkg-config names. Paths have no leading slash.
    directories: Vec<PathBuf>,
    /// The `include` directories of the release and of the projects in `needs`.
    tops: Vec<PathBuf>,
    /// The subdirectories of `include`. A client without pkg-config may name any of them. They are
    /// searched last, so that a shipped `gpu/time.h` does not hide the system's `time.h`.
    subdirectories: Vec<PathBuf>,
    others: Vec<String>,
}

impl Flags {
    /// Combines the flags of all the release's pkg-config modules and CMake packages.
    pub(super) fn of(release: &Unpacked, shell: &Shell) -> Result<Self> {
        let mut directories = Vec::new();
        let mut others = Vec::new();
        let mut words = pkg_config_flags(release, shell)?.into_iter();
        while let Some(word) = words.next() {
            let directory = ["-I", "-isystem"].iter().find_map(|option| word.strip_prefix(option));
            match directory {
                Some("") => directories.extend(words.next().map(|path| installed(release, &path))),
                Some(path) => directories.push(installed(release, path)),
                // Each header is tried in more than one language.
                None if word.starts_with("-std=") => {}
                None => others.push(word),
            }
        }
        for (path, _) in release.files().filter(|(path, _)| name_of(path).ends_with(".cmake")) {
            let text = fs::read_lossy(&release.on_disk(path)).unwrap_or_default();
            others.extend(cmake::exported_definitions(&text).map(|name| format!("-D{name}")));
        }

        let own_tops = release.directories_named("include");
        let multiarch = release.objects.iter().find_map(|object| object.elf.architecture);
        let mut tops = own_tops.clone();
        tops.extend(multiarch.map(|known| Path::new("usr/include").join(known.triplet)));
        tops.extend(release.dependency_prefixes.iter().map(|prefix| prefix.join("include")));
        let subdirectories =
            (release.headers()).flat_map(|header| header.ancestors().skip(1)).filter(|directory| {
                directory.parent().is_some_and(|top| own_tops.iter().any(|known| known == top))
            });
        Ok(Self {
            directories: directories.into_iter().unique().collect(),
            tops: tops.into_iter().unique().collect(),
            subdirectories: subdirectories.unique().map(PathBuf::from).collect(),
            others,
        })
    }

    /// Returns the compiler's arguments. A directory is looked up in the release, then in the
    /// packages of `needs`, and then in the system.
    pub(super) fn arguments(&self, release: &Unpacked) -> Vec<String> {
        let mut arguments = self.others.clone();
        let include = |path: PathBuf| format!("-I{}", path.display());
        for tree in [&release.tree, Path::new(DEPENDENCIES_TREE)] {
            let directories = self.directories.iter().chain(&self.tops);
            arguments.extend(directories.map(|directory| include(tree.join(directory))));
        }
        arguments.extend(self.directories.iter().map(|path| include(Path::new("/").join(path))));
        for directory in &self.subdirectories {
            let path = release.tree.join(directory);
            arguments.extend(["-idirafter".to_owned(), path.display().to_string()]);
        }
        arguments
    }
}

/// Returns the `Cflags` of the release's modules. A module that pkg-config rejects has none, and is
/// reported by the `develop` gate.
fn pkg_config_flags(release: &Unpacked, shell: &Shell) -> Result<Vec<String>> {
    let files = release.files().filter(|(path, _)| !is_under_any(path, &["doc", "examples"]));
    let modules = files.filter_map(|(path, _)| module_name(path)).map(String::from).collect_vec();
    if modules.is_empty() {
        return Ok(Vec::new());
    }
    let directories = release.pkg_config_directories();
    let [own, dependencies] =
        [&release.tree, Path::new(DEPENDENCIES_TREE)].map(|top| search_path(top, &directories));
    let script = format!(
        "export PKG_CONFIG_PATH={own}:{dependencies}:\"$PKG_CONFIG_PATH\"\n\
         for module; do pkg-config --cflags -- \"$module\" || :; done"
    );
    let output = shell.run(&script, &modules)?.unwrap_or_default();
    Ok(output.lines().unique().filter_map(shlex::split).flatten().collect())
}

/// Returns a directory's installed path. A relocatable module names it inside an unpacked tree.
fn installed(release: &Unpacked, directory: &str) -> PathBuf {
    let path = Path::new(directory);
    let in_tree = path.strip_prefix(&release.tree).or(path.strip_prefix(DEPENDENCIES_TREE));
    normalise(in_tree.unwrap_or(path))
}
