//! The input and the result of running the gates.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use debwright_base::stop::Stop;
use debwright_deb::Archive;
use debwright_model::config::verify::Verify;
use debwright_model::{AbiChange, Artifact, Check};
use serde::{Deserialize, Serialize};

use crate::descriptions::Descriptions;

/// Everything that the gates need in order to test one target's packages.
pub struct Request<'a> {
    pub settings: &'a Verify,
    pub sandbox: &'a debwright_sandbox::Settings,
    pub packages: &'a [Artifact],
    /// Whether the packages are already published, so that only their dependencies are new.
    pub is_published: bool,
    /// Whether the build's compiler can be run.
    pub has_build_environment: bool,
    /// The packages of the projects in `needs`.
    pub dependencies: &'a [Artifact],
    /// The package files that the channel's clients have, starting with the newest release.
    pub baseline: &'a [PathBuf],
    /// Whether the baseline comes from the channel, as opposed to `verify.baseline`.
    pub is_baseline_released: bool,
    /// The stored ABI descriptions of the packages and of the baseline.
    pub descriptions: &'a Descriptions,
    /// The macros that the config names as parts of the version.
    pub version_macros: &'a [String],
    pub accept: &'a Accept,
    /// The [`Verdict::breaks`] that were accepted in releases since the baseline.
    pub accepted_earlier: &'a BTreeSet<String>,
    /// The paths under which the build may have seen its staging tree.
    pub staging_directories: &'a [PathBuf],
    /// The paths under which the build may have seen its other directories.
    pub build_directories: &'a [PathBuf],
    pub archive: &'a dyn Archive,
    /// An empty directory, which the caller removes afterwards.
    pub scratch: &'a Path,
    pub stop: &'a Stop,
}

impl Request<'_> {
    /// Returns the package files of the projects in `needs`.
    pub(crate) fn dependency_files(&self) -> Vec<PathBuf> {
        self.dependencies.iter().map(|package| package.path.clone()).collect()
    }
}

/// Which ABI breaks the user has accepted.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub enum Accept {
    #[default]
    Nothing,
    /// The [`Verdict::breaks`] that the user was shown when the run stopped.
    Only(BTreeSet<String>),
    /// Every break, because the user gave consent before the run had stopped at any.
    Anything,
}

/// The result of running the gates.
#[derive(Default, Serialize, Deserialize)]
pub struct Verdict {
    pub checks: Vec<Check>,
    pub abi: Vec<AbiChange>,
    /// A key for each ABI break that stops the release or was accepted. The same break always has
    /// the same key.
    pub breaks: BTreeSet<String>,
    /// A description of the breaks that were accepted.
    pub accepted: Option<String>,
    /// The ABI descriptions that the gates have made, and that are yet to be stored.
    #[serde(skip)]
    pub descriptions: Box<Descriptions>,
}
