//! Taking over from the distribution's packages of our names, which may be split otherwise.

use anyhow::Result;
use debwright_payload::layout::unaliased;

use crate::baseline::Baseline;
use crate::distribution::Distribution;
use crate::package_file::PackageFile;

impl Baseline {
    /// Has each package replace those whose files it has now. Returns whether there are any.
    pub fn take_over(&mut self, distribution: &Distribution, ours: &[PackageFile]) -> Result<bool> {
        let is_ours = |name: &str| ours.iter().any(|deb| deb.name == name);
        let (namesakes, mut is_changed) = (distribution.inventory(ours)?.files(is_ours)?, false);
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
