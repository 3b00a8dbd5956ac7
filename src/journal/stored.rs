//! A run as the journal stores it, in the column `report`. Every released form must stay readable,
//! so a new field needs a default.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{
    AbiChange, Acceptance, Artifact, BuildChange, Channel, Check, Ending, Failure, Findings, Kind,
    Outcome, ProjectName, Run, RunId, Step, Subject, Trigger,
};
use crate::version::DebVersion;

/// The packages, and whether it is open, are in columns and a table of their own.
#[derive(Serialize, Deserialize)]
pub struct StoredRun {
    project: ProjectName,
    kind: Kind,
    channel: Channel,
    build: Option<BuildChange>,
    version: Option<DebVersion>,
    previous_version: Option<DebVersion>,
    commit: Option<String>,
    source_commit: Option<String>,
    tag: Option<String>,
    checks: Vec<Check>,
    abi: Vec<AbiChange>,
    abi_break_accepted: Option<Acceptance>,
    warnings: Vec<String>,
    trigger: Trigger,
    started_at: Timestamp,
    finished_at: Option<Timestamp>,
    outcome: Outcome,
    error: Option<Failure>,
    // Schema 1 had none of the rest.
    attempt: Option<u32>,
    breaks: Option<BTreeSet<String>>,
    set_back: Option<bool>,
    #[serde(default)]
    unanswered: bool,
}

impl StoredRun {
    pub fn new(run: Run) -> Self {
        Self {
            outcome: run.outcome(),
            error: run.error().cloned(),
            finished_at: run.ending.map(|ending| ending.at),
            project: run.project,
            kind: run.kind,
            channel: run.channel,
            build: run.subject.build,
            version: run.subject.version,
            previous_version: run.subject.previous_version,
            commit: run.subject.commit,
            source_commit: run.subject.source_commit,
            tag: run.subject.tag,
            checks: run.findings.checks,
            abi: run.findings.abi,
            abi_break_accepted: run.findings.acceptance,
            warnings: run.warnings,
            trigger: run.trigger,
            started_at: run.started_at,
            attempt: Some(run.attempt),
            breaks: Some(run.breaks),
            set_back: Some(run.set_back),
            unanswered: run.unanswered,
        }
    }

    pub fn into_run(self, id: RunId, open: bool, packages: Vec<Artifact>) -> Run {
        let breaks = self.breaks.clone().unwrap_or_else(|| self.removed_symbols());
        // Schema 1 left a killed promotion or rollback as it was, once the project had moved on.
        let outcome = match self.outcome {
            Outcome::Running if !open => Outcome::Interrupted,
            outcome => outcome,
        };
        let at = self.finished_at.unwrap_or(self.started_at);
        Run {
            id: Some(id),
            project: self.project,
            kind: self.kind,
            channel: self.channel,
            subject: Subject {
                build: self.build,
                version: self.version,
                previous_version: self.previous_version,
                commit: self.commit,
                source_commit: self.source_commit,
                tag: self.tag,
            },
            packages,
            findings: Findings {
                checks: self.checks,
                abi: self.abi,
                acceptance: self.abi_break_accepted,
            },
            warnings: self.warnings,
            breaks,
            set_back: self
                .set_back
                .unwrap_or(matches!(outcome, Outcome::Failed | Outcome::Cancelled)),
            unanswered: self.unanswered,
            attempt: self.attempt.unwrap_or(1),
            trigger: self.trigger,
            started_at: self.started_at,
            ending: (outcome != Outcome::Running).then_some(Ending {
                outcome,
                open,
                error: self.error,
                at,
            }),
        }
    }

    /// All that schema 1 knew exactly of a stop. Its changed types are shown once more.
    fn removed_symbols(&self) -> BTreeSet<String> {
        let stopped = self.error.as_ref().is_some_and(|error| error.step == Step::Verify);
        self.abi.iter().filter(|_| stopped).flat_map(AbiChange::breaks).collect()
    }
}
