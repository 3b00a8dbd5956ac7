//! The files of the distribution's packages that may meet ours.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;
use debwright_payload::tree::normalise;

use crate::distribution::Distribution;
use crate::dpkg::{self, Database};
use crate::read::Deb;

impl Distribution<'_> {
    /// Of each wanted package that is installed, or is a likely one on offer.
    pub(super) fn files_of(
        &self,
        ours: &[Deb],
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<BTreeMap<String, BTreeSet<PathBuf>>> {
        let (installed, mut found) = (dpkg::installed(self.system), BTreeMap::new());
        let mut names = BTreeSet::new();
        for package in &installed {
            let name = package.get("Package").unwrap_or_default();
            names.insert(name);
            if is_wanted(name) {
                let list = Database::open(self.system)?.record_of(package, "list");
                let files = list.lines().map(|line| normalise(line.as_ref()));
                found.insert(name.to_owned(), files.collect());
            }
        }
        let fetched = self.fetch(&Vec::from_iter(ours), &names)?.unwrap_or_default();
        for path in &fetched.debs {
            let deb = Deb::open(path)?;
            if is_wanted(&deb.name) {
                found.insert(deb.name.clone(), deb.files(self.stop)?);
            }
        }
        Ok(found)
    }
}
