//! The JSON form of a run in the column `report`.
//!
//! Every form that a released version of debwright has written must stay readable, so a new field
//! needs a default.

use std::collections::BTreeSet;

use debwright_model::config::source::Branch;
use debwright_model::version::Version;
use debwright_model::{
    AbiChange, Acceptance, Artifact, BuildChange, CacheUse, Channel, Check, Ending, Failure,
    Findings, Kind, Outcome, Placement, ProjectName, ReleaseId, Review, Run, RunId, Step, Subject,
    TargetName, TargetRun, Trigger,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A run as it is serialized. Its packages are in the table `artifacts`, and its id and whether it
/// is open are in their own columns.
#[derive(Serialize, Deserialize)]
pub(crate) struct StoredRun {
    project: ProjectName,
    kind: Kind,
    channel: Channel,
    build: Option<BuildChange>,
    version: Option<Version>,
    previous_version: Option<Version>,
    commit: Option<String>,
    source_commit: Option<String>,
    tag: Option<String>,
    /// The first acceptance among the targets. It is repeated here for SQL queries.
    abi_break_accepted: Option<Acceptance>,
    warnings: Vec<String>,
    trigger: Trigger,
    started_at: Timestamp,
    finished_at: Option<Timestamp>,
    outcome: Outcome,
    error: Option<Failure>,
    // The remaining fields did not exist in schema 1.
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
    #[serde(skip_serializing_if = "Option::is_none")]
    branch: Option<Branch>,
    #[serde(skip_serializing_if = "Option::is_none")]
    branched_from: Option<Version>,
    // Before schema 3, these fields described the run's only target.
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
        let packages = packages
            .iter()
            .filter(|(target, _)| *target == name)
            .map(|(_, package)| package.clone())
            .collect();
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
    pub(crate) fn new(run: Run) -> Self {
        Self {
            outcome: run.outcome(),
            abi_break_accepted: run
                .targets
                .iter()
                .find_map(|target| target.findings.acceptance.clone()),
            error: run.error().cloned(),
            finished_at: run.ending.map(|ending| ending.at),
            project: run.project,
            kind: run.kind,
            channel: run.channel,
            branch: run.branch,
            branched_from: run.subject.branched_from,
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
            unanswered: run.is_unreported,
        }
    }

    /// Rebuilds the run from its stored parts, and fills in the fields that older schemas lack.
    pub(crate) fn into_run(
        mut self,
        id: RunId,
        open: bool,
        mut packages: Vec<(TargetName, Artifact)>,
    ) -> Run {
        for (_, package) in packages.iter_mut().filter(|(_, package)| package.version.is_none()) {
            package.version = self.version.clone();
        }
        let targets = match self.targets.take() {
            Some(targets) => targets,
            None => self.legacy_target(&packages).into_iter().collect(),
        };
        // Schema 1 left an interrupted promotion or rollback marked as running once the project had
        // a later run.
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
            branch: self.branch,
            subject: Subject {
                build: self.build,
                version: self.version,
                previous_version: self.previous_version,
                commit: self.commit,
                source_commit: self.source_commit,
                tag: self.tag,
                needs: self.needs,
                branched_from: self.branched_from,
            },
            targets: targets.into_iter().map(|target| target.into_target(&packages)).collect(),
            warnings: self.warnings,
            dependency_warnings: self.dependency_warnings,
            last_step_failed: self
                .last_step_failed
                .unwrap_or(matches!(outcome, Outcome::Failed | Outcome::Cancelled)),
            is_unreported: self.unanswered,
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

    /// Reconstructs the only target of a run from before schema 3. Returns `None` if the run was
    /// never planned.
    fn legacy_target(&self, packages: &[(TargetName, Artifact)]) -> Option<StoredTarget> {
        self.version.as_ref()?;
        let error =
            self.error.clone().filter(|error| (Step::Build..=Step::Verify).contains(&error.step));
        let is_verified =
            matches!(self.outcome, Outcome::Released | Outcome::Promoted | Outcome::Withdrawn)
                || self.error.as_ref().is_some_and(|error| error.step > Step::Verify);
        let reached = if packages.is_empty() {
            None
        } else if is_verified {
            Some(Step::Verify)
        } else {
            Some(Step::Package)
        };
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
            error: if self.outcome == Outcome::Failed { error } else { None },
            seconds: 0.0,
        })
    }

    /// Returns the removed symbols of a run that verification stopped. Schema 1 recorded no other
    /// ABI breaks exactly, so changed types are reported to the user once more.
    fn removed_symbols(&self) -> BTreeSet<String> {
        let was_stopped = self.error.as_ref().is_some_and(|error| error.step == Step::Verify);
        if !was_stopped {
            return BTreeSet::new();
        }
        self.abi.iter().flat_map(AbiChange::breaks).collect()
    }
}
