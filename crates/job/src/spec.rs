//! The description of a job.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use debwright_deb::AbiBreak;
use debwright_model::Channel;
use debwright_model::config::Recipe;
use debwright_model::version::Version;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::baseline::Inheritance;
use crate::build::BuildDirs;
use crate::verification::VerifySpec;

/// Describes how to build, package and verify one target of a release.
#[derive(Clone, Serialize, Deserialize)]
pub struct JobSpec {
    /// The version of the target's packages.
    pub version: Version,
    pub build: u64,
    pub time: Timestamp,
    pub channel: Channel,
    pub changelog: Vec<String>,
    /// The changelog before this release. It is set if several architectures must agree on it, or
    /// if the build needs it.
    pub earlier_changelog: Option<String>,
    /// The commit that raises the build number.
    pub commit: String,
    pub source_commit: String,
    /// Whether the version header is in another repository than the sources.
    pub has_separate_header_checkout: bool,
    pub recipe: Recipe,
    /// The values of `build.env`. They are the only secrets that a job gets.
    pub environment: BTreeMap<String, String>,
    /// The directory that the recipe's relative paths start from.
    pub config_directory: PathBuf,
    /// The recorded baseline of a release that is being reproduced. If this is `None`, the job
    /// derives the baseline from the channel.
    pub baseline: Option<Inheritance>,
    /// What this release's ABI breaks add to its packages, by package name.
    pub abi_breaks: BTreeMap<String, AbiBreak>,
    /// Whether the compile cache is off, even if the recipe enables it.
    pub compiles_everything: bool,
    /// Whether a kept staging tree may be reused, because only the packages' metadata changes.
    pub reuses_staging: bool,
    /// Whether the staging tree is kept after packaging, in case an ABI break is accepted.
    pub keeps_staging: bool,
    /// Whether other projects depend on this project.
    pub has_dependants: bool,
    /// A temporary directory into which the packages of the projects in `needs` are unpacked.
    pub dependencies_directory: PathBuf,
    /// The directory that the packages are written to.
    pub output_directory: PathBuf,
    pub verify: VerifySpec,
}

impl JobSpec {
    /// Returns the build's directories under `work`.
    pub(crate) fn directories_under(&self, work: &Path) -> BuildDirs {
        let directories = BuildDirs::under(work);
        if self.has_separate_header_checkout {
            directories.with_header_checkout()
        } else {
            directories
        }
    }
}
