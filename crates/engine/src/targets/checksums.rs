//! Checks that package files still match the checksums in the journal.

use debwright_base::fs;
use debwright_model::Artifact;

/// Whether there are packages, and the file of each exists and has its recorded checksum.
pub(crate) fn are_intact(packages: &[Artifact]) -> bool {
    let is_intact =
        |package: &Artifact| fs::sha256(&package.path).is_ok_and(|sum| sum == package.sha256);
    !packages.is_empty() && packages.iter().all(is_intact)
}
