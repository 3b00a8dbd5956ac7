//! A run as others see it: the object that `--json`, the API and the events carry.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::names::{Channel, ProjectName};
use super::results::{AbiChange, Acceptance, Artifact, BuildChange, Check, Failure};
use super::step::Step;
use crate::base::words::choice;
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
            started_at: crate::base::clock::now(),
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
