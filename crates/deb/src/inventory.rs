//! The distribution's packages that may share files or libraries with a release.
//!
//! Packaging uses the inventory to take over from those packages, and the `distribution` gate uses
//! it to find conflicts.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use debwright_model::PackageInfo;
use debwright_payload::tree::normalise;

use crate::distribution::Distribution;
use crate::package_file::PackageFile;
use crate::system::Database;

/// The installed and the downloaded packages that a release is compared with.
pub struct Inventory<'a> {
    distribution: &'a Distribution<'a>,
    pub installed: Vec<PackageInfo>,
    /// The likely packages that are not installed. They have been downloaded, because package lists
    /// do not name files.
    pub downloaded: Vec<PackageFile>,
    /// The name of each package that could not be downloaded, and the reason.
    pub failures: Vec<(String, String)>,
    /// Whether there are package lists. Without them, only the installed packages are known.
    pub has_lists: bool,
}

impl<'a> Inventory<'a> {
    /// Downloads the likely packages. `installed` contains those packages of the distribution's
    /// system that the inventory should include.
    pub fn new(
        distribution: &'a Distribution,
        release: &[&PackageFile],
        installed: Vec<PackageInfo>,
    ) -> Result<Self> {
        let names = installed.iter().map(|package| package.name.as_str()).collect();
        let debs: Vec<_> = release.iter().map(|package| &package.deb).collect();
        let fetched = distribution.fetch(&debs, &names)?;
        let has_lists = fetched.is_some();
        let fetched = fetched.unwrap_or_default();
        let downloaded =
            fetched.files.iter().map(|path| PackageFile::open(path)).collect::<Result<_>>()?;
        Ok(Self { distribution, installed, downloaded, failures: fetched.failures, has_lists })
    }

    /// Returns the content of a package's small text file.
    pub(crate) fn text(&self, package: &str, path: &Path) -> Result<Option<String>> {
        const MAX_SIZE: u64 = 1 << 20;
        let Some(file) = self.downloaded.iter().find(|file| file.name == package) else {
            return Ok(Database::open(self.distribution.system)?.text(path));
        };
        let mut text = None;
        file.deb.walk(|entry| {
            let is_small_file = entry.header().entry_type().is_file() && entry.size() <= MAX_SIZE;
            if is_small_file && normalise(&entry.path()?) == path {
                text = std::io::read_to_string(entry).ok();
            }
            Ok(())
        })?;
        Ok(text)
    }

    /// Returns the files of each package whose name `is_wanted` accepts.
    pub(crate) fn files(
        &self,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<BTreeMap<String, BTreeSet<PathBuf>>> {
        let mut files = BTreeMap::new();
        for package in self.installed.iter().filter(|package| is_wanted(&package.name)) {
            let list = Database::open(self.distribution.system)?.file_list(package);
            files.insert(
                package.name.clone(),
                list.lines().map(|line| normalise(line.as_ref())).collect(),
            );
        }
        for package in self.downloaded.iter().filter(|package| is_wanted(&package.name)) {
            files.insert(package.name.clone(), package.files(self.distribution.stop)?);
        }
        Ok(files)
    }
}
