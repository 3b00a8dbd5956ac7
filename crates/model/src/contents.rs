//! What a release's packages hold, as far as `diff` compares it. It outlives their files.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::target::TargetName;

/// By SONAME, each as `name@version`.
pub type Exports = BTreeMap<String, BTreeSet<String>>;

/// Of one target. What is `None` was gone before it could be recorded.
pub struct Contents {
    pub target: TargetName,
    pub packages: Vec<Packed>,
    pub exports: Option<Exports>,
    /// The version of each build tool, and of each package of the build system as `name:arch`.
    pub toolchain: Option<BTreeMap<String, String>>,
}

#[derive(Serialize, Deserialize)]
pub struct Packed {
    pub name: String,
    pub size: u64,
    /// With `{version}` for the package's own, which changes every time.
    pub depends: Option<BTreeSet<String>>,
}
