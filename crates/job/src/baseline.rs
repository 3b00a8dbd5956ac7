//! The packages that a release replaces. These are the packages that the channel's clients have,
//! even if another project has made them.

use std::path::PathBuf;

use debwright_deb::Baseline;
use debwright_model::Artifact;
use debwright_model::version::Version;
use serde::{Deserialize, Serialize};

/// The published packages that a release replaces.
#[derive(Default, Serialize, Deserialize)]
pub struct Predecessors {
    /// The version of the newest release among the packages.
    pub version: Option<Version>,
    /// The packages, starting with those of the newest release.
    pub packages: Vec<Artifact>,
}

/// What packages inherit from their predecessors. A plan stores this, because the predecessors may
/// be pruned before the release is reproduced.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Inheritance {
    pub version: Option<Version>,
    pub packaging: Baseline,
}

impl Predecessors {
    pub fn files(&self) -> Vec<PathBuf> {
        self.packages.iter().map(|package| package.path.clone()).collect()
    }
}
