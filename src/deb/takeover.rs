//! Taking over from the distribution's packages of our names, which may be split otherwise.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;

use super::baseline::Baseline;
use super::distro::Distribution;
use super::dpkg::{self, Database};
use super::read::Deb;
use crate::payload::layout::unaliased;
use crate::payload::tree::normalise;

impl Baseline {
    /// Has each package replace those whose files it has now. Returns whether there are any.
    pub fn take_over(&mut self, distribution: &Distribution, ours: &[Deb]) -> Result<bool> {
        let (namesakes, mut is_changed) = (namesakes(distribution, ours)?, false);
        for deb in ours.iter().filter(|_| !namesakes.is_empty()) {
            let own = deb.files(distribution.stop)?;
            for other in ours.iter().filter(|other| other.name != deb.name) {
                let theirs = namesakes.get(&other.name).into_iter().flatten();
                let taken: Vec<_> =
                    theirs.filter(|it| own.contains(*it) || own.contains(&unaliased(it))).collect();
                if !taken.is_empty() {
                    let upgrade = self.upgrades.entry(deb.name.clone()).or_default();
                    let is_renamed = taken.iter().any(|path| !own.contains(*path));
                    upgrade.take_files_of(&other.name, &other.version, is_renamed);
                    is_changed = true;
                }
            }
        }
        Ok(is_changed)
    }
}

/// The files of the distribution's packages that have the name of one of ours.
fn namesakes(
    distribution: &Distribution,
    ours: &[Deb],
) -> Result<BTreeMap<String, BTreeSet<PathBuf>>> {
    let is_ours = |name: &str| ours.iter().any(|deb| deb.name == name);
    let (installed, mut found) = (dpkg::installed(distribution.system), BTreeMap::new());
    let mut names = BTreeSet::new();
    for package in &installed {
        let name = package.get("Package").unwrap_or_default();
        names.insert(name);
        if is_ours(name) {
            let list = Database::open(distribution.system)?.record_of(package, "list");
            let files = list.lines().map(|line| normalise(line.as_ref()));
            found.insert(name.to_owned(), files.collect());
        }
    }
    let fetched = distribution.fetch(&Vec::from_iter(ours), &names)?.unwrap_or_default();
    for path in &fetched.debs {
        let deb = Deb::open(path)?;
        if is_ours(&deb.name) {
            found.insert(deb.name.clone(), deb.files(distribution.stop)?);
        }
    }
    Ok(found)
}
