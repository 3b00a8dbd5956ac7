//! A run as others see it: the object that `--json`, the API and the events carry.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Step;
use crate::config::values::choice;
use crate::config::{Channel, ProjectName};
use crate::version::DebVersion;

pub type RunId = i64;

choice!(Kind { Release = "release", Promote = "promote", Rollback = "rollback" });

choice!(Trigger { Manual = "manual", Schedule = "schedule", Api = "api", Hook = "hook" });

impl Trigger {
    /// Whether no person asked for it, so that a pause holds it back.
    pub fn is_automatic(self) -> bool {
        matches!(self, Self::Schedule | Self::Hook)
    }
}

choice!(Outcome {
    Running = "running",
    /// Its process died or shut down; the next release finishes it.
    Interrupted = "interrupted",
    Released = "released",
    Unchanged = "unchanged",
    Planned = "planned",
    /// By `build`, which releases nothing.
    Built = "built",
    Failed = "failed",
    Cancelled = "cancelled",
    Promoted = "promoted",
    RolledBack = "rolled_back",
});

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Report {
    pub project: ProjectName,
    /// `None` for what the journal does not hold, such as a dry run.
    pub run: Option<RunId>,
    pub outcome: Outcome,
    pub build: Option<BuildChange>,
    pub version: Option<DebVersion>,
    /// The bump commit.
    pub commit: Option<String>,
    pub source_commit: Option<String>,
    pub tag: Option<String>,
    pub packages: Vec<Artifact>,
    pub error: Option<Failure>,
    pub kind: Kind,
    pub trigger: Trigger,
    pub channel: Channel,
    /// The release before this one; after a rollback, the one that the channel offers again.
    pub previous_version: Option<DebVersion>,
    /// Whether the next `release` can finish this run.
    pub resumable: bool,
    pub started_at: Timestamp,
    pub finished_at: Option<Timestamp>,
    pub warnings: Vec<String>,
    /// Every check of the verify step, also those that could not run.
    pub checks: Vec<Check>,
    pub abi: Vec<AbiChange>,
    /// Who let an ABI break through.
    pub abi_break_accepted: Option<Acceptance>,
}

impl Report {
    pub fn new(project: &ProjectName, kind: Kind, trigger: Trigger, channel: &Channel) -> Self {
        Self {
            project: project.clone(),
            run: None,
            outcome: Outcome::Running,
            build: None,
            version: None,
            commit: None,
            source_commit: None,
            tag: None,
            packages: Vec::new(),
            error: None,
            kind,
            trigger,
            channel: channel.clone(),
            previous_version: None,
            resumable: false,
            started_at: now(),
            finished_at: None,
            warnings: Vec::new(),
            checks: Vec::new(),
            abi: Vec::new(),
            abi_break_accepted: None,
        }
    }

    /// From its start to its end, if it has ended.
    pub fn seconds(&self) -> Option<f64> {
        Some(self.finished_at?.duration_since(self.started_at).as_secs_f64())
    }
}

/// The time, to the millisecond.
pub fn now() -> Timestamp {
    let now = Timestamp::now();
    Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now)
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct BuildChange {
    pub old: u64,
    pub new: u64,
}

/// A `.deb` file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Artifact {
    pub name: String,
    pub architecture: String,
    pub path: PathBuf,
    pub sha256: String,
    pub size: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Failure {
    pub step: Step,
    pub message: String,
    /// The command that failed, if one did, and the last lines that it printed.
    pub command: Option<String>,
    pub log_tail: Vec<String>,
    /// Whether trying again may help.
    pub transient: bool,
}

choice!(CheckStatus { Passed = "passed", Warned = "warned", Failed = "failed", Skipped = "skipped" });

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub status: CheckStatus,
    /// What it found, or why it could not run.
    pub detail: String,
}

/// How one library differs from the channel's current release.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct AbiChange {
    pub soname: String,
    pub added: Vec<String>,
    pub removed: Vec<String>,
    /// What `abidiff` says of incompatible types and layouts.
    pub changed: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Acceptance {
    pub by: String,
    pub at: Timestamp,
    pub what: String,
}
