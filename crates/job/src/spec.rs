//! All that a job is told.

use std::collections::BTreeMap;
use std::path::PathBuf;

use debwright_deb::AbiBreak;
use debwright_model::Channel;
use debwright_model::config::Recipe;
use debwright_model::version::Version;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::baseline::Inheritance;
use crate::verification::VerifySpec;

#[derive(Clone, Serialize, Deserialize)]
pub struct JobSpec {
    /// Of the target's packages.
    pub version: Version,
    pub build: u64,
    pub time: Timestamp,
    pub channel: Channel,
    pub changelog: Vec<String>,
    /// The changelog before this release, where several architectures must agree on it.
    pub earlier_changelog: Option<String>,
    /// The bump commit.
    pub commit: String,
    pub source_commit: String,
    /// Whether the header has a checkout of its own.
    pub header_apart: bool,
    pub recipe: Recipe,
    /// The values of `build.env`, the only secrets that a job gets.
    pub environment: BTreeMap<String, String>,
    /// Where the recipe's relative paths start.
    pub config_directory: PathBuf,
    /// For making the same packages again. Without one, it is picked from the channel.
    pub baseline: Option<Inheritance>,
    /// What this release's breaks of the ABI add to its packages, by their names.
    pub abi_breaks: BTreeMap<String, AbiBreak>,
    /// Whether it does without the compile cache, whatever the recipe says.
    pub compiles_everything: bool,
    /// Whether a staging tree that was kept will do, because only the packages' metadata changes.
    pub reuses_staging: bool,
    /// Whether the staging tree stays after the packaging, in case an ABI break is accepted.
    pub keeps_staging: bool,
    /// Whether other projects need this one.
    pub is_needed: bool,
    /// Where the packages that it is built against are unpacked, for the while.
    pub needs_directory: PathBuf,
    /// Gets the packages.
    pub out: PathBuf,
    pub gates: VerifySpec,
}
