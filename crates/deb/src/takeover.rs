//! Takes over from the distribution's packages that have the same names as a release's packages,
//! but may divide the files differently.

use anyhow::Result;
use debwright_payload::layout::unaliased;

use crate::baseline::Baseline;
use crate::distribution::Distribution;
use crate::package_file::PackageFile;
use crate::upgrade::FileMove;

impl Baseline {
    /// Makes each package replace the distribution's packages whose files it contains. Returns
    /// whether there are any.
    pub fn take_over(
        &mut self,
        distribution: &Distribution,
        release: &[PackageFile],
    ) -> Result<bool> {
        let is_in_release = |name: &str| release.iter().any(|deb| deb.name == name);
        let namesakes = distribution.inventory(release)?.files(is_in_release)?;
        if namesakes.is_empty() {
            return Ok(false);
        }

        let mut is_changed = false;
        for deb in release {
            let files = deb.files(distribution.stop)?;
            for other in release.iter().filter(|other| other.name != deb.name) {
                let old_files = namesakes.get(&other.name).into_iter().flatten();
                let taken: Vec<_> = old_files
                    .filter(|path| files.contains(*path) || files.contains(&unaliased(path)))
                    .collect();
                if !taken.is_empty() {
                    let upgrade = self.upgrades.entry(deb.name.clone()).or_default();
                    let file_move = if taken.iter().all(|path| files.contains(*path)) {
                        FileMove::SamePath
                    } else {
                        FileMove::IntoUsr
                    };
                    upgrade.take_files_of(&other.name, &other.version, file_move);
                    is_changed = true;
                }
            }
        }
        Ok(is_changed)
    }
}
