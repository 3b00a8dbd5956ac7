//! A run as others see it: the object that `--json`, the API and the events carry.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::names::{Channel, ProjectName};
use super::results::{AbiChange, Acceptance, Artifact, BuildChange, Check, Failure};
use super::run::{Kind, Outcome, Run, RunId, Trigger};
use super::step::Step;
use crate::version::DebVersion;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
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
    /// Of the latest attempt, as the times are.
    pub trigger: Trigger,
    pub channel: Channel,
    /// The release before this one; after a rollback, the one that the channel offers again.
    pub previous_version: Option<DebVersion>,
    /// Whether the next `release` can finish this run.
    pub resumable: bool,
    #[cfg_attr(test, schemars(with = "String"))]
    pub started_at: Timestamp,
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    pub finished_at: Option<Timestamp>,
    pub warnings: Vec<String>,
    /// Every check of the verify step, also those that could not run.
    pub checks: Vec<Check>,
    pub abi: Vec<AbiChange>,
    /// Who let an ABI break through.
    pub abi_break_accepted: Option<Acceptance>,
    /// The newest hundred, the oldest first.
    #[serde(default)]
    pub attempts: Vec<Attempt>,
}

/// One call's work on a run.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Attempt {
    /// From 1.
    pub number: u32,
    pub trigger: Trigger,
    #[cfg_attr(test, schemars(with = "String"))]
    pub started_at: Timestamp,
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    pub finished_at: Option<Timestamp>,
    pub outcome: Outcome,
    /// The step at which it failed or was stopped, and the start of the message.
    pub step: Option<Step>,
    pub message: Option<String>,
}

impl Report {
    pub fn new(run: Run, attempts: Vec<Attempt>) -> Self {
        Self {
            outcome: run.outcome(),
            resumable: run.is_open(),
            error: run.error().cloned(),
            finished_at: run.ending.map(|ending| ending.at),
            project: run.project,
            run: run.id,
            build: run.subject.build,
            version: run.subject.version,
            commit: run.subject.commit,
            source_commit: run.subject.source_commit,
            tag: run.subject.tag,
            packages: run.packages,
            kind: run.kind,
            trigger: run.trigger,
            channel: run.channel,
            previous_version: run.subject.previous_version,
            started_at: run.started_at,
            warnings: run.warnings,
            checks: run.findings.checks,
            abi: run.findings.abi,
            abi_break_accepted: run.findings.acceptance,
            attempts,
        }
    }

    /// From its start to its end, if it has ended.
    pub fn seconds(&self) -> Option<f64> {
        Some(self.finished_at?.duration_since(self.started_at).as_secs_f64())
    }

    /// Those before the latest, the newest first.
    pub fn earlier_attempts(&self) -> impl Iterator<Item = &Attempt> {
        self.attempts.iter().rev().skip(1)
    }
}

impl Attempt {
    pub fn seconds(&self) -> Option<f64> {
        Some(self.finished_at?.duration_since(self.started_at).as_secs_f64())
    }
}
