//! The public form of a run: the object that `--json`, the API and the events carry.
//!
//! The doc comments of the fields become the descriptions in the JSON Schema.

use debwright_base::choice;
use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::artifact::Artifact;
use crate::config::source::Branch;
use crate::names::{Channel, ExecutorName, ProjectName};
use crate::results::{AbiChange, Acceptance, BuildChange, Check, Failure};
use crate::review::Review;
use crate::run::{Kind, Outcome, Run, RunId, Trigger};
use crate::stack::ReleaseId;
use crate::step::Step;
use crate::target::{TargetName, merge_by_target};
use crate::target_run::{CacheUse, Placement, TargetRun};
use crate::version::Version;

/// How many names a brief report keeps in each list of symbols.
const BRIEF_SYMBOLS: usize = 100;

/// A run: one release, promotion or rollback of a project.
///
/// Later versions of debwright may add fields and values. None will be removed or change its
/// meaning.
#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Report {
    /// The project's name.
    pub project: ProjectName,
    /// The run's number. It is `null` for a run that the journal does not record, such as a dry run
    /// or `debwright build`.
    pub run: Option<RunId>,
    /// The run's result, or its current state:
    ///
    /// - `released`, `promoted`, `rolled_back`: the run has succeeded.
    /// - `unchanged`: there was nothing to release.
    /// - `planned`: a dry run has made its plan.
    /// - `built`: `debwright build` has made its packages.
    /// - `running`: the run is in progress.
    /// - `waiting`: the run waits for a review, or for new builds of its dependants.
    /// - `interrupted`: the process crashed, or the daemon shut down.
    /// - `failed`: see `error`.
    /// - `cancelled`: the run was cancelled.
    /// - `withdrawn`: a rollback withdrew the release before the run had finished.
    pub outcome: Outcome,
    /// The build number before and after the bump, or `null` if the run has no plan.
    pub build: Option<BuildChange>,
    /// The release's Debian version, without a distribution's suffix. It is `null` if the run has
    /// no plan.
    pub version: Option<Version>,
    /// The id of the bump commit, or `null` if the run has no plan. Once a review has landed, this
    /// is the commit on the branch.
    pub commit: Option<String>,
    /// The id of the source commit that is built, or `null` if the run has no plan.
    pub source_commit: Option<String>,
    /// The name of the release's git tag, or `null` if the run has no plan. The tag exists only
    /// once the outcome is `released`.
    pub tag: Option<String>,
    /// The packages of all targets.
    pub packages: Vec<Artifact>,
    /// Why the run failed, or `null`.
    pub error: Option<Failure>,
    /// The kind of run: `release`, `promote` or `rollback`.
    pub kind: Kind,
    /// What started the latest attempt: `manual`, `schedule`, `api`, `hook` for a push hook, or
    /// `needs` for a new release of a dependency.
    pub trigger: Trigger,
    /// The channel that the run changes.
    pub channel: Channel,
    /// The maintenance branch that the release is made from. It is `null` for any other run.
    #[serde(default)]
    pub branch: Option<Branch>,
    /// The release before this one, or `null` if there is none. After a rollback, this is the
    /// release that has become current again.
    pub previous_version: Option<Version>,
    /// Whether the next `debwright release` can finish this run.
    pub resumable: bool,
    /// When the latest attempt started, in RFC 3339.
    #[schemars(with = "String")]
    pub started_at: Timestamp,
    /// When the latest attempt ended, in RFC 3339. It is `null` until then.
    #[schemars(with = "Option<String>")]
    pub finished_at: Option<Timestamp>,
    /// The warnings of the run and of all its targets.
    pub warnings: Vec<String>,
    /// Whether a target has packages that no gate could test. The first warning then gives the
    /// reason.
    #[serde(default)]
    pub unverified: bool,
    /// The checks of the verify step for all targets, including those that could not run.
    pub checks: Vec<Check>,
    /// The ABI changes of each library, compared with the baseline.
    pub abi: Vec<AbiChange>,
    /// Who accepted an ABI break, or `null` if none was accepted.
    pub abi_break_accepted: Option<Acceptance>,
    /// The latest 100 attempts, oldest first.
    #[serde(default)]
    pub attempts: Vec<Attempt>,
    /// The state of each target. A rollback has none.
    #[serde(default)]
    pub targets: Vec<TargetReport>,
    /// The releases of other projects that this release was built against.
    #[serde(default)]
    pub needs: Vec<ReleaseId>,
    /// The review of the bump commit. It is `null` unless `commit.land` is `"review"`.
    #[serde(default)]
    pub review: Option<Review>,
    /// The dependants that must be rebuilt before this release is published. The list is empty
    /// unless the run is waiting after an accepted ABI break.
    #[serde(default)]
    pub awaits_rebuild_of: Vec<ProjectName>,
    /// The person who requested the latest attempt, or `null` if no person did.
    #[serde(default)]
    pub by: Option<String>,
}

/// A failed release after which no release has succeeded yet.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct UnresolvedFailure {
    pub run: RunId,
    pub step: Step,
    pub message: String,
    pub at: Timestamp,
}

choice!(TargetOutcome {
    Waiting = "waiting",
    /// The target's executor has not started the job yet.
    Queued = "queued",
    Running = "running",
    /// The run ended before this target had a result.
    Stopped = "stopped",
    Failed = "failed",
    Verified = "verified",
});

/// The state of one target in a run.
#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
pub struct TargetReport {
    /// The distribution and the architecture, such as `debian12/arm64`. It is `null` in a project
    /// without `distributions`.
    pub name: TargetName,
    /// The target's result, or its current state:
    ///
    /// - `waiting`: no step has started.
    /// - `queued`: the executor has not started the job yet.
    /// - `running`: the job is in progress.
    /// - `stopped`: the run ended before the target had a result.
    /// - `failed`: see `error`.
    /// - `verified`: the packages have passed the gates.
    pub outcome: TargetOutcome,
    /// The step that the target started most recently, or `null` if it has started none.
    pub step: Option<Step>,
    /// The time that the target's steps took, in seconds.
    pub seconds: f64,
    /// The target's packages.
    pub packages: Vec<Artifact>,
    /// The target's checks, including those that could not run.
    pub checks: Vec<Check>,
    /// Why the target failed, or `null`.
    pub error: Option<Failure>,
    /// The executor of the target's latest job, or `null` if the job is local.
    #[serde(default)]
    pub executor: Option<ExecutorName>,
    /// The machine on which the executor runs or ran that job. It is `null` for a queued or local
    /// job.
    #[serde(default)]
    pub node: Option<String>,
    /// The scheduler's id for that job, such as Slurm's job id, or `null` if there is none.
    #[serde(default)]
    pub job: Option<String>,
    /// The hits and misses of the compile cache, or `null` if no compilation went through the
    /// cache.
    #[serde(default)]
    pub cache: Option<CacheUse>,
}

impl TargetReport {
    fn new(target: TargetRun, run_outcome: Outcome) -> Self {
        let is_queued = target.placement.as_ref().is_some_and(|placement| placement.node.is_none());
        let outcome = if target.error.is_some() {
            TargetOutcome::Failed
        } else if target.is_verified() {
            TargetOutcome::Verified
        } else if target.step.is_none() {
            TargetOutcome::Waiting
        } else if run_outcome != Outcome::Running {
            TargetOutcome::Stopped
        } else if is_queued {
            TargetOutcome::Queued
        } else {
            TargetOutcome::Running
        };
        let TargetRun { name, step, seconds, packages, findings, error, cache, .. } = target;
        let (executor, node, job) = match target.placement {
            Some(Placement { executor, node, job }) => (Some(executor), node, job),
            None => (None, None, None),
        };
        Self {
            name,
            outcome,
            step,
            seconds,
            packages,
            checks: findings.checks,
            error,
            executor,
            node,
            job,
            cache,
        }
    }

    /// Describes the state, as in "failed at build" or "running at build on n2 (cluster, job 17)".
    pub fn state(&self) -> String {
        let state = match (self.outcome, self.step) {
            (TargetOutcome::Verified, _) | (_, None) => self.outcome.to_string(),
            (outcome, Some(step)) => format!("{outcome} at {step}"),
        };
        let Some(executor) = self.executor.clone() else { return state };
        let placement = Placement { executor, node: self.node.clone(), job: self.job.clone() };
        format!("{state} {}", placement.location())
    }
}

/// One attempt at a run. A run gets another attempt each time that it is resumed.
#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Attempt {
    /// The attempt's number, counted from 1.
    pub number: u32,
    /// What started the attempt: `manual`, `schedule`, `api`, `hook` or `needs`.
    pub trigger: Trigger,
    /// When the attempt started, in RFC 3339.
    #[schemars(with = "String")]
    pub started_at: Timestamp,
    /// When the attempt ended, in RFC 3339. It is `null` until then.
    #[schemars(with = "Option<String>")]
    pub finished_at: Option<Timestamp>,
    /// How the attempt ended. The values are those of the run's `outcome`.
    pub outcome: Outcome,
    /// The step at which the attempt failed or was stopped, or `null`.
    pub step: Option<Step>,
    /// The beginning of the error message, or `null`.
    pub message: Option<String>,
    /// The person who requested the attempt, or `null` if no person did.
    #[serde(default)]
    pub by: Option<String>,
}

impl Report {
    pub fn new(run: Run, attempts: Vec<Attempt>) -> Self {
        let packages = run.packages();
        let findings = run.findings();
        let outcome = run.outcome();

        // Lists each text once, with the names of the targets that it applies to.
        let merge = |texts: fn(&TargetRun) -> &[String]| {
            let labelled: Vec<_> = run
                .targets
                .iter()
                .flat_map(|target| {
                    texts(target).iter().map(|text| (target.name.clone(), text.clone()))
                })
                .collect();
            merge_by_target(&labelled, run.targets.len())
        };
        let unverified = merge(|target| target.unverified.as_slice());
        let target_warnings = merge(|target| &target.warnings);
        Self {
            outcome,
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
            needs: run.subject.needs.into_iter().collect(),
            review: run.review,
            awaits_rebuild_of: if outcome == Outcome::Waiting {
                run.awaited.into_iter().collect()
            } else {
                Vec::new()
            },
            by: run.by,
            packages,
            kind: run.kind,
            trigger: run.trigger,
            channel: run.channel,
            branch: run.branch,
            previous_version: run.subject.previous_version,
            started_at: run.started_at,
            unverified: !unverified.is_empty(),
            warnings: [unverified, run.warnings, run.dependency_warnings, target_warnings].concat(),
            checks: findings.checks,
            abi: findings.abi,
            abi_break_accepted: findings.acceptance,
            attempts,
            // A rollback has packages, but runs no jobs.
            targets: if run.kind == Kind::Rollback {
                Vec::new()
            } else {
                run.targets.into_iter().map(|target| TargetReport::new(target, outcome)).collect()
            },
        }
    }

    /// Shortens the lists of symbols. A list of runs must stay small, however many symbols a
    /// release adds.
    pub fn brief(mut self) -> Self {
        for change in &mut self.abi {
            change.shorten(BRIEF_SYMBOLS);
        }
        self
    }

    /// Describes what a waiting run waits for, such as "for review".
    pub fn reason_for_waiting(&self) -> String {
        if self.awaits_rebuild_of.is_empty() {
            "for review".to_owned()
        } else {
            format!("for new builds of {}", self.awaits_rebuild_of.iter().join(", "))
        }
    }

    pub fn named_targets(&self) -> impl Iterator<Item = &TargetReport> {
        self.targets.iter().filter(|target| target.name.is_named())
    }

    /// Describes the state of the unnamed target's job, if that job is on an executor.
    pub fn remote_job(&self) -> Option<String> {
        let is_remote =
            |target: &&TargetReport| !target.name.is_named() && target.executor.is_some();
        self.targets.iter().find(is_remote).map(TargetReport::state)
    }

    /// The duration of the latest attempt, if it has ended.
    pub fn seconds(&self) -> Option<f64> {
        Some(self.finished_at?.duration_since(self.started_at).as_secs_f64())
    }

    /// The attempts before the latest, newest first.
    pub fn earlier_attempts(&self) -> impl Iterator<Item = &Attempt> {
        self.attempts.iter().rev().skip(1)
    }
}

impl Attempt {
    /// The duration of the attempt, if it has ended.
    pub fn seconds(&self) -> Option<f64> {
        Some(self.finished_at?.duration_since(self.started_at).as_secs_f64())
    }
}
