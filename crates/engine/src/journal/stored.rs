//! A run as the journal stores it, in the column `report`. Every released form must stay readable,
//! so a new field needs a default.

use std::collections::BTreeSet;

use debwright_model::version::Version;
use debwright_model::{
    AbiChange, Acceptance, Artifact, BuildChange, CacheUse, Channel, Check, Ending, Failure,
    Findings, Kind, Outcome, Placement, ProjectName, ReleaseId, Review, Run, RunId, Step, Subject,
    TargetName, TargetRun, Trigger,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The packages, and whether it is open, are in columns and a table of their own.
#[derive(Serialize, Deserialize)]
pub struct StoredRun {
    project: ProjectName,
    kind: Kind,
    channel: Channel,
    build: Option<BuildChange>,
    version: Option<Version>,
    previous_version: Option<Version>,
    commit: Option<String>,
    source_commit: Option<String>,
    tag: Option<String>,
    /// Of any target, for queries.
    abi_break_accepted: Option<Acceptance>,
    warnings: Vec<String>,
    trigger: Trigger,
    started_at: Timestamp,
    finished_at: Option<Timestamp>,
    outcome: Outcome,
    error: Option<Failure>,
    // Schema 1 had none of the rest.
    attempt: Option<u32>,
    #[serde(rename = "set_back")]
    last_step_failed: Option<bool>,
    #[serde(default)]
    unanswered: bool,
    targets: Option<Vec<StoredTarget>>,
    #[serde(default)]
    needs: BTreeSet<ReleaseId>,
    group: Option<String>,
    review: Option<Review>,
    by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_held: bool,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    awaited: BTreeSet<ProjectName>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    dependency_warnings: Vec<String>,
    // Before schema 3, these stood for the one target.
    #[serde(default, skip_serializing)]
    checks: Vec<Check>,
    #[serde(default, skip_serializing)]
    abi: Vec<AbiChange>,
    #[serde(skip_serializing)]
    breaks: Option<BTreeSet<String>>,
}

#[derive(Serialize, Deserialize)]
struct StoredTarget {
    name: TargetName,
    reached: Option<Step>,
    step: Option<Step>,
    checks: Vec<Check>,
    abi: Vec<AbiChange>,
    acceptance: Option<Acceptance>,
    breaks: BTreeSet<String>,
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unverified: Option<String>,
    error: Option<Failure>,
    seconds: f64,
    placement: Option<Placement>,
    cache: Option<CacheUse>,
}

impl StoredTarget {
    fn new(target: TargetRun) -> Self {
        let TargetRun {
            name,
            reached,
            step,
            findings,
            breaks,
            warnings,
            unverified,
            error,
            seconds,
            placement,
            cache,
            ..
        } = target;
        let Findings { checks, abi, acceptance } = findings;
        Self {
            name,
            reached,
            step,
            checks,
            abi,
            acceptance,
            breaks,
            warnings,
            unverified,
            error,
            seconds,
            placement,
            cache,
        }
    }

    fn into_target(self, packages: &[(TargetName, Artifact)]) -> TargetRun {
        let Self {
            name,
            reached,
            step,
            checks,
            abi,
            acceptance,
            breaks,
            warnings,
            unverified,
            error,
            seconds,
            placement,
            cache,
        } = self;
        let packages = packages.iter().filter(|it| it.0 == name).map(|it| it.1.clone()).collect();
        let findings = Findings { checks, abi, acceptance };
        TargetRun {
            name,
            reached,
            step,
            packages,
            findings,
            breaks,
            warnings,
            unverified,
            error,
            seconds,
            placement,
            cache,
        }
    }
}

impl StoredRun {
    pub fn new(run: Run) -> Self {
        Self {
            outcome: run.outcome(),
            abi_break_accepted: run.targets.iter().find_map(|it| it.findings.acceptance.clone()),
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
            needs: run.subject.needs,
            group: run.group,
            command: run.command,
            is_held: run.is_held,
            awaited: run.awaited,
            review: run.review,
            targets: Some(run.targets.into_iter().map(StoredTarget::new).collect()),
            checks: Vec::new(),
            abi: Vec::new(),
            warnings: run.warnings,
            dependency_warnings: run.dependency_warnings,
            trigger: run.trigger,
            by: run.by,
            started_at: run.started_at,
            attempt: Some(run.attempt),
            breaks: None,
            last_step_failed: Some(run.last_step_failed),
            unanswered: run.unanswered,
        }
    }

    pub fn into_run(
        mut self,
        id: RunId,
        open: bool,
        mut packages: Vec<(TargetName, Artifact)>,
    ) -> Run {
        for (_, package) in packages.iter_mut().filter(|it| it.1.version.is_none()) {
            package.version = self.version.clone();
        }
        let targets = self.targets.take();
        let targets =
            targets.unwrap_or_else(|| Vec::from_iter(self.only_target(!packages.is_empty())));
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
                needs: self.needs,
            },
            targets: targets.into_iter().map(|target| target.into_target(&packages)).collect(),
            warnings: self.warnings,
            dependency_warnings: self.dependency_warnings,
            last_step_failed: self
                .last_step_failed
                .unwrap_or(matches!(outcome, Outcome::Failed | Outcome::Cancelled)),
            unanswered: self.unanswered,
            group: self.group,
            command: self.command,
            is_held: self.is_held,
            awaited: self.awaited,
            review: self.review,
            attempt: self.attempt.unwrap_or(1),
            trigger: self.trigger,
            by: self.by,
            started_at: self.started_at,
            ending: (outcome != Outcome::Running).then_some(Ending {
                outcome,
                open,
                error: self.error,
                at,
            }),
        }
    }

    /// That of a run from before schema 3, if it was planned.
    fn only_target(&self, has_packages: bool) -> Option<StoredTarget> {
        self.version.as_ref()?;
        let error = self.error.clone().filter(|it| (Step::Build..=Step::Verify).contains(&it.step));
        let is_verified =
            matches!(self.outcome, Outcome::Released | Outcome::Promoted | Outcome::Withdrawn)
                || self.error.as_ref().is_some_and(|error| error.step > Step::Verify);
        let reached =
            has_packages.then_some(if is_verified { Step::Verify } else { Step::Package });
        Some(StoredTarget {
            name: TargetName::default(),
            placement: None,
            cache: None,
            reached,
            step: error.as_ref().map(|error| error.step).or(reached),
            checks: self.checks.clone(),
            abi: self.abi.clone(),
            acceptance: self.abi_break_accepted.clone(),
            breaks: self.breaks.clone().unwrap_or_else(|| self.removed_symbols()),
            warnings: Vec::new(),
            unverified: None,
            error: error.filter(|_| self.outcome == Outcome::Failed),
            seconds: 0.0,
        })
    }

    /// All that schema 1 knew exactly of a stop. Its changed types are shown once more.
    fn removed_symbols(&self) -> BTreeSet<String> {
        let stopped = self.error.as_ref().is_some_and(|error| error.step == Step::Verify);
        self.abi.iter().filter(|_| stopped).flat_map(AbiChange::breaks).collect()
    }
}
