//! Whether package files are still those that the journal knows.

use debwright_base::fs;
use debwright_model::Artifact;

pub fn are_intact(packages: &[Artifact]) -> bool {
    let same =
        |package: &Artifact| fs::sha256(&package.path).is_ok_and(|sum| sum == package.sha256);
    !packages.is_empty() && packages.iter().all(same)
}
