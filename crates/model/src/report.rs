//! A run as others see it: the object that `--json`, the API and the events carry.

use debwright_base::choice;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::artifact::Artifact;
use crate::names::{Channel, ExecutorName, ProjectName};
use crate::results::{AbiChange, Acceptance, BuildChange, Check, Failure};
use crate::review::Review;
use crate::run::{Kind, Outcome, Run, RunId, Trigger};
use crate::stack::ReleaseId;
use crate::step::Step;
use crate::target::{TargetName, merge_by_target};
use crate::target_run::{CacheUse, Placement, TargetRun};
use crate::version::Version;

const BRIEF_SYMBOLS: usize = 100;

#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Report {
    pub project: ProjectName,
    /// `None` for what the journal does not hold, such as a dry run.
    pub run: Option<RunId>,
    pub outcome: Outcome,
    pub build: Option<BuildChange>,
    pub version: Option<Version>,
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
    pub previous_version: Option<Version>,
    /// Whether the next `release` can finish this run.
    pub resumable: bool,
    #[schemars(with = "String")]
    pub started_at: Timestamp,
    #[schemars(with = "Option<String>")]
    pub finished_at: Option<Timestamp>,
    pub warnings: Vec<String>,
    /// Whether a target has packages that no gate could test. The first warning then says why.
    #[serde(default)]
    pub unverified: bool,
    /// Every check of the verify step, also those that could not run.
    pub checks: Vec<Check>,
    pub abi: Vec<AbiChange>,
    /// Who let an ABI break through.
    pub abi_break_accepted: Option<Acceptance>,
    /// The newest hundred, the oldest first.
    #[serde(default)]
    pub attempts: Vec<Attempt>,
    #[serde(default)]
    pub targets: Vec<TargetReport>,
    /// The releases that it was built against.
    #[serde(default)]
    pub needs: Vec<ReleaseId>,
    /// With `land = "review"`.
    #[serde(default)]
    pub review: Option<Review>,
    /// While it waits after an ABI break: the dependants that must be rebuilt first.
    #[serde(default)]
    pub awaits_rebuild_of: Vec<ProjectName>,
    /// The person who has asked for the latest attempt.
    #[serde(default)]
    pub by: Option<String>,
}

/// The failure of a release, while none has succeeded since.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct UnresolvedFailure {
    pub run: RunId,
    pub step: Step,
    pub message: String,
    pub at: Timestamp,
}

choice!(TargetOutcome {
    Waiting = "waiting",
    /// Its executor has yet to start it.
    Queued = "queued",
    Running = "running",
    /// The run has ended before this target had a result.
    Stopped = "stopped",
    Failed = "failed",
    Verified = "verified",
});

#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
pub struct TargetReport {
    /// Such as `debian12/arm64`; `None` in a project without `distributions`.
    pub name: TargetName,
    pub outcome: TargetOutcome,
    /// The one that it began last.
    pub step: Option<Step>,
    pub seconds: f64,
    pub packages: Vec<Artifact>,
    pub checks: Vec<Check>,
    pub error: Option<Failure>,
    /// Where its latest job waits, runs or ran, if not on this machine.
    #[serde(default)]
    pub executor: Option<ExecutorName>,
    #[serde(default)]
    pub node: Option<String>,
    /// The scheduler's id for that job.
    #[serde(default)]
    pub job: Option<String>,
    /// `None` if no compiler went through the compile cache.
    #[serde(default)]
    pub cache: Option<CacheUse>,
}

impl TargetReport {
    fn new(target: TargetRun, is_running: bool) -> Self {
        let is_queued = target.placement.as_ref().is_some_and(|it| it.node.is_none());
        let outcome = match (&target.error, target.step) {
            (Some(_), _) => TargetOutcome::Failed,
            _ if target.is_verified() => TargetOutcome::Verified,
            (_, None) => TargetOutcome::Waiting,
            _ if is_running && is_queued => TargetOutcome::Queued,
            _ if is_running => TargetOutcome::Running,
            _ => TargetOutcome::Stopped,
        };
        let TargetRun { name, step, seconds, packages, findings, error, cache, .. } = target;
        let (executor, node, job) =
            target.placement.map_or((None, None, None), |it| (Some(it.executor), it.node, it.job));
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

    /// Such as "failed at build", or "running at build on n2 (cluster, job 17)".
    pub fn state(&self) -> String {
        let state = match (self.outcome, self.step) {
            (TargetOutcome::Verified, _) | (_, None) => self.outcome.to_string(),
            (outcome, Some(step)) => format!("{outcome} at {step}"),
        };
        let Some(executor) = self.executor.clone() else { return state };
        let placement = Placement { executor, node: self.node.clone(), job: self.job.clone() };
        format!("{state} {}", placement.place())
    }
}

/// One call's work on a run.
#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Attempt {
    /// From 1.
    pub number: u32,
    pub trigger: Trigger,
    #[schemars(with = "String")]
    pub started_at: Timestamp,
    #[schemars(with = "Option<String>")]
    pub finished_at: Option<Timestamp>,
    pub outcome: Outcome,
    /// The step at which it failed or was stopped, and the start of the message.
    pub step: Option<Step>,
    pub message: Option<String>,
    /// The person who has asked for it.
    #[serde(default)]
    pub by: Option<String>,
}

impl Report {
    pub fn new(run: Run, attempts: Vec<Attempt>) -> Self {
        let (packages, findings, outcome) = (run.packages(), run.findings(), run.outcome());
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
        let of_targets = merge(|target| &target.warnings);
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
            previous_version: run.subject.previous_version,
            started_at: run.started_at,
            unverified: !unverified.is_empty(),
            warnings: [unverified, run.warnings, run.dependency_warnings, of_targets].concat(),
            checks: findings.checks,
            abi: findings.abi,
            abi_break_accepted: findings.acceptance,
            attempts,
            // A rollback has packages, and no job.
            targets: (run.targets.into_iter().filter(|_| run.kind != Kind::Rollback))
                .map(|target| TargetReport::new(target, outcome == Outcome::Running))
                .collect(),
        }
    }

    /// For lists of runs, which must stay small however many symbols a release adds.
    pub fn brief(mut self) -> Self {
        for change in &mut self.abi {
            change.shorten(BRIEF_SYMBOLS);
        }
        self
    }

    /// What a waiting run waits for, such as "for review".
    pub fn reason_for_waiting(&self) -> String {
        let names: Vec<_> = self.awaits_rebuild_of.iter().map(ProjectName::as_str).collect();
        if names.is_empty() {
            "for review".to_owned()
        } else {
            format!("for new builds of {}", names.join(", "))
        }
    }

    pub fn named_targets(&self) -> impl Iterator<Item = &TargetReport> {
        self.targets.iter().filter(|target| target.name.is_named())
    }

    /// The state of the unnamed target's job, if an executor has it.
    pub fn remote_job(&self) -> Option<String> {
        let is_far = |it: &&TargetReport| !it.name.is_named() && it.executor.is_some();
        self.targets.iter().find(is_far).map(TargetReport::state)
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
