//! The packages that a project is built against in addition to those of its system.
//!
//! They are unpacked and never installed, so the same mechanism works for the host, a root and a
//! foreign target.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use debwright_base::fs;
use debwright_base::stop::Stop;
use debwright_payload::linker::{CONF_DIRECTORY, directories_in};
use debwright_payload::tree::{directory_of, name_of};
use itertools::Itertools;

use crate::package_file::PackageFile;
use crate::unpack::Unpacking;

/// The directories that a prefix contains.
const PREFIX_SUBDIRECTORIES: [&str; 5] = ["bin", "include", "lib", "lib64", "share"];

/// The unpacked packages of a project's dependencies.
///
/// Paths have no leading slash. If two packages match a lookup, the earlier package wins.
#[derive(Default)]
pub struct UnpackedDependencies {
    /// The directory into which the packages are unpacked.
    pub directory: PathBuf,
    packages: Vec<(PackageFile, BTreeSet<PathBuf>)>,
    /// The directories that the packages list in `ld.so.conf.d`.
    pub linker_directories: Vec<PathBuf>,
    /// The linker directories that belong to a series. Only a RUNPATH reliably leads to these.
    pub series_directories: Vec<PathBuf>,
}

impl UnpackedDependencies {
    /// Unpacks the package files into the directory `top`.
    pub fn unpack(files: &[PathBuf], top: &Path, stop: &Stop) -> Result<Self> {
        let mut tree =
            Unpacking { directory: top.to_owned(), is_addition: true, ..Unpacking::default() };
        let mut unpacked = Self { directory: top.to_owned(), ..Self::default() };
        for (number, file) in files.iter().enumerate() {
            let package = PackageFile::open(file)?;
            let files = tree.add_package(&package, number, stop)?;
            let is_linker_file = |path: &&PathBuf| directory_of(path) == Path::new(CONF_DIRECTORY);
            for entry in
                files.iter().filter(is_linker_file).filter(|path| tree.files.contains_key(*path))
            {
                let directories: Vec<_> =
                    directories_in(&fs::read_lossy(&top.join(entry))?).collect();
                if package.is_series_alias {
                    unpacked.series_directories.extend(directories.iter().cloned());
                }
                unpacked.linker_directories.extend(directories);
            }
            unpacked.packages.push((package, files));
        }
        tree.make_links()?;

        unpacked.linker_directories = unpacked.linker_directories.into_iter().unique().collect();
        unpacked.series_directories = unpacked.series_directories.into_iter().unique().collect();
        Ok(unpacked)
    }

    pub fn is_empty(&self) -> bool {
        self.packages.is_empty()
    }

    fn files(&self) -> impl Iterator<Item = &Path> {
        self.packages.iter().flat_map(|(_, files)| files).map(PathBuf::as_path)
    }

    /// Returns the prefixes that the packages install into, such as `usr` and `opt/gpu`.
    pub fn prefixes(&self) -> Vec<PathBuf> {
        let is_part = |directory: &&Path| PREFIX_SUBDIRECTORIES.contains(&name_of(directory));
        let files =
            self.files().filter(|file| !file.starts_with("etc") && !file.starts_with("var"));
        let parts = files.filter_map(|file| file.ancestors().skip(1).filter(is_part).last());
        parts.map(directory_of).unique().map(PathBuf::from).collect()
    }

    pub fn pkg_config_directories(&self) -> Vec<PathBuf> {
        let directories =
            self.files().map(directory_of).filter(|directory| directory.ends_with("pkgconfig"));
        directories.unique().map(PathBuf::from).collect()
    }

    /// Returns the file names of the shared libraries and of their links.
    pub fn library_names(&self) -> BTreeSet<String> {
        self.files().map(name_of).filter(|name| name.contains(".so")).map(String::from).collect()
    }

    /// Returns the package that contains a file whose path ends with `suffix`.
    pub fn owner_by_suffix(&self, suffix: &Path) -> Option<&PackageFile> {
        let has_file = |files: &BTreeSet<PathBuf>| files.iter().any(|file| file.ends_with(suffix));
        self.packages.iter().find(|(_, files)| has_file(files)).map(|(package, _)| package)
    }

    pub fn packages(&self) -> impl Iterator<Item = &PackageFile> {
        self.packages.iter().map(|(package, _)| package)
    }

    pub(crate) fn packages_and_files(&self) -> &[(PackageFile, BTreeSet<PathBuf>)] {
        &self.packages
    }

    /// Returns the packages that contain a file which `is_wanted` accepts.
    pub fn packages_with_file(
        &self,
        is_wanted: fn(&Path) -> bool,
    ) -> impl Iterator<Item = &PackageFile> {
        let has_file = move |files: &BTreeSet<PathBuf>| files.iter().any(|file| is_wanted(file));
        self.packages.iter().filter(move |(_, files)| has_file(files)).map(|(package, _)| package)
    }

    /// Returns the package that contains this file, or the only package with files in this
    /// directory.
    pub fn owner_of(&self, path: &Path) -> Option<&PackageFile> {
        if PREFIX_SUBDIRECTORIES.contains(&name_of(path)) {
            return None;
        }
        let contains_path = |files: &BTreeSet<PathBuf>| {
            files.range(path.to_owned()..).next().is_some_and(|file| file.starts_with(path))
        };
        let owners = self.packages.iter().filter(|(_, files)| contains_path(files));
        owners.exactly_one().ok().map(|(package, _)| package)
    }
}
