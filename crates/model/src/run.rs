//! The state of a run. Others see it as a [`Report`](crate::report::Report), and the journal has a
//! stored form of its own.

use std::collections::BTreeSet;

use debwright_base::choice;
use jiff::Timestamp;

use crate::artifact::Artifact;
use crate::names::{Channel, ProjectName};
use crate::results::{BuildChange, Failure};
use crate::review::Review;
use crate::stack::ReleaseId;
use crate::step::Step;
use crate::target_run::{Findings, TargetRun};
use crate::version::Version;

pub type RunId = i64;

choice!(Kind { Release = "release", Promote = "promote", Rollback = "rollback" });

choice!(Trigger {
    Manual = "manual",
    Schedule = "schedule",
    Api = "api",
    Hook = "hook",
    /// A project that it needs has a new release.
    Needs = "needs",
});

impl Trigger {
    /// Whether no person asked for it, so that a pause holds it back.
    pub fn is_automatic(self) -> bool {
        matches!(self, Self::Schedule | Self::Hook | Self::Needs)
    }
}

choice!(Outcome {
    Running = "running",
    /// Its process died or shut down; the next release finishes it.
    Interrupted = "interrupted",
    /// For its bump to pass review, or for its dependants to be rebuilt.
    Waiting = "waiting",
    Released = "released",
    Unchanged = "unchanged",
    Planned = "planned",
    /// By `build`, which releases nothing.
    Built = "built",
    Failed = "failed",
    Cancelled = "cancelled",
    Promoted = "promoted",
    RolledBack = "rolled_back",
    /// A rollback took its release out before it had finished.
    Withdrawn = "withdrawn",
});

impl Kind {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Release => "release",
            Self::Promote => "promotion",
            Self::Rollback => "rollback",
        }
    }

    pub fn steps(self) -> &'static [Step] {
        use Step::{Build, Bump, Package, Plan, Publish, Review, Sync, Tag, Verify, Withdraw};
        match self {
            Self::Release => &[Plan, Bump, Review, Build, Package, Verify, Publish, Sync, Tag],
            Self::Promote => &[Verify, Publish, Sync],
            Self::Rollback => &[Withdraw, Sync],
        }
    }
}

#[derive(Debug, Clone)]
pub struct Run {
    /// `None` unless the journal holds it.
    pub id: Option<RunId>,
    pub project: ProjectName,
    pub kind: Kind,
    pub channel: Channel,
    pub subject: Subject,
    pub review: Option<Review>,
    pub targets: Vec<TargetRun>,
    /// Those that are about no target.
    pub warnings: Vec<String>,
    /// About dependencies whose latest release has failed. Each new plan replaces them.
    pub dependency_warnings: Vec<String>,
    /// Whether the last step that it began failed or got Ctrl-C. One that only died is not at fault.
    pub last_step_failed: bool,
    /// For a rollback: nobody has seen its result, as when the daemon finished it after a crash.
    pub unanswered: bool,
    /// Shared by the promotions or the rollbacks that make one change together.
    pub group: Option<String>,
    /// For a promotion or a rollback: the command that makes its whole change.
    pub command: Option<String>,
    /// Whether this verified release is published only together with other projects' releases.
    pub is_held: bool,
    /// The dependants that it has waited for, because an ABI break requires new builds of them.
    pub awaited: BTreeSet<ProjectName>,
    /// The number, the trigger and the start of its latest attempt.
    pub attempt: u32,
    pub trigger: Trigger,
    /// The person who has asked for that attempt.
    pub by: Option<String>,
    pub started_at: Timestamp,
    /// `None` while it runs, and after its process has died.
    pub ending: Option<Ending>,
}

/// Which release a run is about.
#[derive(Debug, Clone, Default)]
pub struct Subject {
    pub build: Option<BuildChange>,
    pub version: Option<Version>,
    pub previous_version: Option<Version>,
    pub commit: Option<String>,
    pub source_commit: Option<String>,
    pub tag: Option<String>,
    /// What it was built against, also through other projects.
    pub needs: BTreeSet<ReleaseId>,
}

/// How a run has ended, for good or for now.
#[derive(Debug, Clone)]
pub struct Ending {
    pub outcome: Outcome,
    /// Whether a later call takes it up again.
    pub open: bool,
    pub error: Option<Failure>,
    pub at: Timestamp,
}

impl Run {
    /// A manual one that has had no attempt.
    pub fn new(project: &ProjectName, kind: Kind, channel: &Channel) -> Self {
        Self {
            id: None,
            project: project.clone(),
            kind,
            channel: channel.clone(),
            subject: Subject::default(),
            review: None,
            targets: Vec::new(),
            warnings: Vec::new(),
            dependency_warnings: Vec::new(),
            last_step_failed: false,
            unanswered: false,
            group: None,
            command: None,
            is_held: false,
            awaited: BTreeSet::new(),
            attempt: 0,
            trigger: Trigger::Manual,
            by: None,
            started_at: Timestamp::UNIX_EPOCH,
            ending: None,
        }
    }

    /// Of all targets. Each architecture makes the `all` packages, and the first one's count.
    pub fn packages(&self) -> Vec<Artifact> {
        let mut seen = BTreeSet::new();
        let all = self.targets.iter().flat_map(|target| &target.packages);
        all.filter(|it| seen.insert((&it.distribution, &it.name, &it.architecture, &it.version)))
            .cloned()
            .collect()
    }

    pub fn findings(&self) -> Findings {
        Findings::of_all(&self.targets)
    }

    /// The breaks of the ABI that last stopped it.
    pub fn breaks(&self) -> BTreeSet<String> {
        self.targets.iter().flat_map(|target| target.breaks.iter().cloned()).collect()
    }

    pub fn outcome(&self) -> Outcome {
        self.ending.as_ref().map_or(Outcome::Running, |ending| ending.outcome)
    }

    pub fn is_open(&self) -> bool {
        self.ending.as_ref().is_none_or(|ending| ending.open)
    }

    pub fn error(&self) -> Option<&Failure> {
        self.ending.as_ref()?.error.as_ref()
    }
}
