//! The packages that a build is made against, beside those of its system. They are unpacked and
//! never installed, so one way serves this machine, a root and a foreign target.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use debwright_base::fs;
use debwright_base::stop::Stop;
use debwright_payload::linker::{CONF_DIRECTORY, directories_in};
use debwright_payload::tree::{directory_of, name_of};

use crate::package_file::PackageFile;
use crate::unpack::Unpacking;

/// What a prefix holds.
const IN_A_PREFIX: [&str; 5] = ["bin", "include", "lib", "lib64", "share"];

/// Paths have no leading slash. Where two packages would do, the earlier one counts.
#[derive(Default)]
pub struct UnpackedDependencies {
    /// Where they are unpacked.
    pub top: PathBuf,
    packages: Vec<(PackageFile, BTreeSet<PathBuf>)>,
    /// Those that the packages name to the linker.
    pub linker_directories: Vec<PathBuf>,
    /// Those of them that belong to a series. Only a run path leads there for sure.
    pub series_directories: Vec<PathBuf>,
}

impl UnpackedDependencies {
    /// Adds their files to the directory `top`.
    pub fn unpack(files: &[PathBuf], top: &Path, stop: &Stop) -> Result<Self> {
        let mut tree = Unpacking { top: top.to_owned(), is_addition: true, ..Unpacking::default() };
        let mut needs = Self { top: top.to_owned(), ..Self::default() };
        for (number, file) in files.iter().enumerate() {
            let deb = PackageFile::open(file)?;
            let files = tree.add_package(&deb, number, stop)?;
            let is_entry = |path: &&PathBuf| directory_of(path) == Path::new(CONF_DIRECTORY);
            for entry in files.iter().filter(is_entry).filter(|it| tree.files.contains_key(*it)) {
                let directories =
                    Vec::from_iter(directories_in(&fs::read_lossy(&top.join(entry))?));
                needs
                    .series_directories
                    .extend(directories.iter().filter(|_| deb.is_series_alias).cloned());
                needs.linker_directories.extend(directories);
            }
            needs.packages.push((deb, files));
        }
        tree.make_links()?;
        (needs.linker_directories, needs.series_directories) =
            (once_each(needs.linker_directories), once_each(needs.series_directories));
        Ok(needs)
    }

    pub fn is_empty(&self) -> bool {
        self.packages.is_empty()
    }

    fn files(&self) -> impl Iterator<Item = &Path> {
        self.packages.iter().flat_map(|(_, files)| files).map(PathBuf::as_path)
    }

    /// Such as `usr` and `opt/gpu`.
    pub fn prefixes(&self) -> Vec<PathBuf> {
        let is_part = |directory: &&Path| IN_A_PREFIX.contains(&name_of(directory));
        let files =
            self.files().filter(|file| !file.starts_with("etc") && !file.starts_with("var"));
        let parts = files.filter_map(|file| file.ancestors().skip(1).filter(is_part).last());
        once_each(parts.map(|part| directory_of(part).to_owned()))
    }

    pub fn pkg_config_directories(&self) -> Vec<PathBuf> {
        let directories =
            self.files().map(directory_of).filter(|directory| directory.ends_with("pkgconfig"));
        once_each(directories.map(PathBuf::from))
    }

    pub fn library_names(&self) -> BTreeSet<String> {
        self.files().map(name_of).filter(|name| name.contains(".so")).map(String::from).collect()
    }

    /// The package that has a file whose path ends like this.
    pub fn owner(&self, end: &Path) -> Option<&PackageFile> {
        let has_it = |files: &BTreeSet<PathBuf>| files.iter().any(|file| file.ends_with(end));
        self.packages.iter().find(|(_, files)| has_it(files)).map(|(deb, _)| deb)
    }

    pub fn packages(&self) -> impl Iterator<Item = &PackageFile> {
        self.packages.iter().map(|(deb, _)| deb)
    }

    /// The packages that contain a file for which `is_wanted` holds.
    pub fn packages_with_file(
        &self,
        is_wanted: fn(&Path) -> bool,
    ) -> impl Iterator<Item = &PackageFile> {
        let has_file = move |files: &BTreeSet<PathBuf>| files.iter().any(|file| is_wanted(file));
        self.packages.iter().filter(move |(_, files)| has_file(files)).map(|(deb, _)| deb)
    }

    /// The package that has this file, or the only one with files in this directory.
    pub fn holder(&self, path: &Path) -> Option<&PackageFile> {
        let holds = |files: &BTreeSet<PathBuf>| {
            files.range(path.to_owned()..).next().is_some_and(|file| file.starts_with(path))
        };
        let mut holders = self.packages.iter().filter(|(_, files)| holds(files));
        let first = holders.next().filter(|_| !IN_A_PREFIX.contains(&name_of(path)));
        first.filter(|_| holders.next().is_none()).map(|(deb, _)| deb)
    }
}

fn once_each(directories: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
    let mut seen = BTreeSet::new();
    directories.into_iter().filter(|directory| seen.insert(directory.clone())).collect()
}
