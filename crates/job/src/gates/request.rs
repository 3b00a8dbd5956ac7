//! What the gates are given, and what they answer.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use debwright_base::stop::Stop;
use debwright_deb::Archive;
use debwright_model::config::verify::Verify;
use debwright_model::{AbiChange, Artifact, Check};
use serde::{Deserialize, Serialize};

pub struct Request<'a> {
    pub settings: &'a Verify,
    pub sandbox: &'a debwright_sandbox::Settings,
    pub packages: &'a [Artifact],
    /// Whether they are on offer, and only what they need is new.
    pub is_published: bool,
    /// The packages of the projects that they need.
    pub needs: &'a [Artifact],
    /// What the channel's clients have, the newest release first.
    pub baseline: &'a [PathBuf],
    /// Whether the baseline is the channel's, and not one from the config.
    pub is_baseline_released: bool,
    pub accept: &'a Accept,
    /// The [`Verdict::breaks`] that were accepted in the releases between the baseline and this one.
    pub accepted_earlier: &'a BTreeSet<String>,
    /// The paths by which the build may have known its staging tree.
    pub staging_directories: &'a [PathBuf],
    /// Likewise, its other directories.
    pub build_directories: &'a [PathBuf],
    pub archive: &'a dyn Archive,
    /// An empty directory, which the caller removes.
    pub scratch: &'a Path,
    pub stop: &'a Stop,
}

/// Which breaks of the ABI someone has accepted.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub enum Accept {
    #[default]
    Nothing,
    /// The [`Verdict::breaks`] of a stop that they were shown.
    Only(BTreeSet<String>),
    /// They said so before there was any stop.
    Anything,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Verdict {
    pub checks: Vec<Check>,
    pub abi: Vec<AbiChange>,
    /// One line for each break of the ABI that stops the packages or was accepted; the same for the same break.
    pub breaks: BTreeSet<String>,
    /// The break that was let through, in words.
    pub accepted: Option<String>,
}
