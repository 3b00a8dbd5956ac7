//! The facts about a release's packages that `diff` compares. They outlive the package files.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::target::TargetName;

/// The exported symbols of each library, by SONAME. A symbol is written as `name@version`.
pub type Exports = BTreeMap<String, BTreeSet<String>>;

/// What a release contains for one target. A field is `None` if its source was deleted before it
/// could be recorded.
pub struct Contents {
    pub target: TargetName,
    pub packages: Vec<PackageSummary>,
    pub exports: Option<Exports>,
    /// The version of each build tool, and of each package of the build system as `name:arch`.
    pub toolchain: Option<BTreeMap<String, String>>,
}

/// The recorded facts about one package.
#[derive(Serialize, Deserialize)]
pub struct PackageSummary {
    pub name: String,
    pub size: u64,
    /// The dependencies. `{version}` replaces the package's own version, which changes with every
    /// release.
    pub depends: Option<BTreeSet<String>>,
}
