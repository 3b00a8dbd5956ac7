//! The packages that a build is made against, beside those of its system. They are unpacked and
//! never installed, so one way serves this machine, a root and a foreign target.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use debwright_base::fs;
use debwright_base::stop::Stop;
use debwright_payload::linker::{CONF_FOLDER, folders_in};
use debwright_payload::tree::{folder_of, name_of};

use crate::package_file::PackageFile;
use crate::unpack::Unpacking;

/// What a prefix holds.
const IN_A_PREFIX: [&str; 5] = ["bin", "include", "lib", "lib64", "share"];

/// Paths have no leading slash. Where two packages would do, the earlier one counts.
#[derive(Default)]
pub struct Needs {
    /// Where they are unpacked.
    pub top: PathBuf,
    packages: Vec<(PackageFile, BTreeSet<PathBuf>)>,
    /// Those that the packages name to the linker.
    pub linker_folders: Vec<PathBuf>,
    /// Those of them that belong to a series. Only a run path leads there for sure.
    pub series_folders: Vec<PathBuf>,
}

impl Needs {
    /// Adds their files to the folder `top`.
    pub fn unpack(files: &[PathBuf], top: &Path, stop: &Stop) -> Result<Self> {
        let mut tree = Unpacking { top: top.to_owned(), is_addition: true, ..Unpacking::default() };
        let mut needs = Self { top: top.to_owned(), ..Self::default() };
        for (number, file) in files.iter().enumerate() {
            let deb = PackageFile::open(file)?;
            let files = tree.add_package(&deb, number, stop)?;
            let is_entry = |path: &&PathBuf| folder_of(path) == Path::new(CONF_FOLDER);
            for entry in files.iter().filter(is_entry).filter(|it| tree.files.contains_key(*it)) {
                let folders = Vec::from_iter(folders_in(&fs::read_lossy(&top.join(entry))?));
                needs
                    .series_folders
                    .extend(folders.iter().filter(|_| deb.is_series_alias).cloned());
                needs.linker_folders.extend(folders);
            }
            needs.packages.push((deb, files));
        }
        tree.make_links()?;
        (needs.linker_folders, needs.series_folders) =
            (once_each(needs.linker_folders), once_each(needs.series_folders));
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
        let is_part = |folder: &&Path| IN_A_PREFIX.contains(&name_of(folder));
        let files =
            self.files().filter(|file| !file.starts_with("etc") && !file.starts_with("var"));
        let parts = files.filter_map(|file| file.ancestors().skip(1).filter(is_part).last());
        once_each(parts.map(|part| folder_of(part).to_owned()))
    }

    pub fn pkg_config_folders(&self) -> Vec<PathBuf> {
        let folders = self.files().map(folder_of).filter(|folder| folder.ends_with("pkgconfig"));
        once_each(folders.map(PathBuf::from))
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

    /// The package that has this file, or the only one with files in this folder.
    pub fn holder(&self, path: &Path) -> Option<&PackageFile> {
        let holds = |files: &BTreeSet<PathBuf>| {
            files.range(path.to_owned()..).next().is_some_and(|file| file.starts_with(path))
        };
        let mut holders = self.packages.iter().filter(|(_, files)| holds(files));
        let first = holders.next().filter(|_| !IN_A_PREFIX.contains(&name_of(path)));
        first.filter(|_| holders.next().is_none()).map(|(deb, _)| deb)
    }
}

fn once_each(folders: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
    let mut seen = BTreeSet::new();
    folders.into_iter().filter(|folder| seen.insert(folder.clone())).collect()
}
