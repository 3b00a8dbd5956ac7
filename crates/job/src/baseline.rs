//! Which packages a release follows: those that the channel's clients have, whichever project
//! made them.

use std::path::PathBuf;

use anyhow::Result;
use debwright_model::Artifact;
use debwright_model::version::Version;
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub struct Predecessors {
    /// Of the newest among them.
    pub version: Option<Version>,
    /// The newest release first.
    pub packages: Vec<Artifact>,
}

/// What packages take over from their predecessors. Plans keep it, since those may be pruned.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Inheritance {
    pub version: Option<Version>,
    pub packaging: debwright_deb::Baseline,
}

impl Predecessors {
    pub fn files(&self) -> Vec<PathBuf> {
        self.packages.iter().map(|package| package.path.clone()).collect()
    }

    pub fn inheritance(self, packing: &debwright_deb::Packing) -> Result<Inheritance> {
        Ok(Inheritance { packaging: packing.baseline(&self.files())?, version: self.version })
    }
}
