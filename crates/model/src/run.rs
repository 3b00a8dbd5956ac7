//! The internal state of a run. Its public form is a [`Report`](crate::report::Report), and the
//! journal has a stored form of its own.

use std::collections::BTreeSet;

use debwright_base::choice;
use jiff::Timestamp;

use crate::artifact::Artifact;
use crate::config::Project;
use crate::config::source::Branch;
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
    /// A dependency of the project has a new release.
    Needs = "needs",
});

impl Trigger {
    /// Whether the run starts without a person's request. A pause blocks such runs.
    pub fn is_automatic(self) -> bool {
        matches!(self, Self::Schedule | Self::Hook | Self::Needs)
    }
}

choice!(Outcome {
    Running = "running",
    /// The process died or shut down. The next release finishes the run.
    Interrupted = "interrupted",
    /// The run waits for its bump to pass review, or for its dependants to be rebuilt.
    Waiting = "waiting",
    Released = "released",
    Unchanged = "unchanged",
    Planned = "planned",
    /// The `build` command has succeeded. That command releases nothing.
    Built = "built",
    Failed = "failed",
    Cancelled = "cancelled",
    Promoted = "promoted",
    RolledBack = "rolled_back",
    /// A rollback withdrew the release before the run had finished.
    Withdrawn = "withdrawn",
});

impl Kind {
    /// The word for this kind of run in messages.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Release => "release",
            Self::Promote => "promotion",
            Self::Rollback => "rollback",
        }
    }

    /// The steps that a run of this kind can have, in order.
    pub fn steps(self) -> &'static [Step] {
        use Step::{Build, Bump, Package, Plan, Publish, Review, Sync, Tag, Verify, Withdraw};
        match self {
            Self::Release => &[Plan, Bump, Review, Build, Package, Verify, Publish, Sync, Tag],
            Self::Promote => &[Verify, Publish, Sync],
            Self::Rollback => &[Withdraw, Sync],
        }
    }
}

/// One release, promotion or rollback of a project.
#[derive(Debug, Clone)]
pub struct Run {
    /// `None` for a run that is not in the journal.
    pub id: Option<RunId>,
    pub project: ProjectName,
    pub kind: Kind,
    pub channel: Channel,
    /// The maintenance branch that a release is made from.
    pub branch: Option<Branch>,
    pub subject: Subject,
    pub review: Option<Review>,
    pub targets: Vec<TargetRun>,
    /// The warnings that do not belong to a target.
    pub warnings: Vec<String>,
    /// Warnings about dependencies whose latest release has failed. Each new plan replaces them.
    pub dependency_warnings: Vec<String>,
    /// Whether the most recently started step failed or was stopped with Ctrl-C. This is false if
    /// the process merely died, because the step is then not at fault.
    pub last_step_failed: bool,
    /// Whether this is a rollback whose result nobody has seen, as when the daemon finished it
    /// after a crash.
    pub is_unreported: bool,
    /// An id that is shared by the promotions or rollbacks that together make one change.
    pub group: Option<String>,
    /// The command that performs the entire promotion or rollback that this run is part of.
    pub command: Option<String>,
    /// Whether this verified release is published only together with other projects' releases.
    pub is_held: bool,
    /// The dependants that the run has waited for, because an ABI break requires new builds of
    /// them.
    pub awaited: BTreeSet<ProjectName>,
    /// The number of the latest attempt.
    pub attempt: u32,
    /// What started the latest attempt.
    pub trigger: Trigger,
    /// The person who requested the latest attempt.
    pub by: Option<String>,
    /// When the latest attempt started.
    pub started_at: Timestamp,
    /// `None` while the run is in progress, and after its process has died.
    pub ending: Option<Ending>,
}

/// The release that a run makes, promotes or withdraws.
#[derive(Debug, Clone, Default)]
pub struct Subject {
    pub build: Option<BuildChange>,
    pub version: Option<Version>,
    pub previous_version: Option<Version>,
    pub commit: Option<String>,
    pub source_commit: Option<String>,
    pub tag: Option<String>,
    /// The releases of the direct and indirect dependencies that this release was built against.
    pub needs: BTreeSet<ReleaseId>,
    /// For a maintenance release, the newest release of the main line that its branch contains.
    pub branched_from: Option<Version>,
}

/// How a run has ended, either finally or until it is resumed.
#[derive(Debug, Clone)]
pub struct Ending {
    pub outcome: Outcome,
    /// Whether a later command resumes the run.
    pub open: bool,
    pub error: Option<Failure>,
    pub at: Timestamp,
}

impl Run {
    /// Creates a manually triggered run that has no attempt yet.
    pub fn new(project: &ProjectName, kind: Kind, channel: &Channel) -> Self {
        Self {
            id: None,
            project: project.clone(),
            kind,
            channel: channel.clone(),
            branch: None,
            subject: Subject::default(),
            review: None,
            targets: Vec::new(),
            warnings: Vec::new(),
            dependency_warnings: Vec::new(),
            last_step_failed: false,
            is_unreported: false,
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

    /// Creates a manually triggered release that has no attempt yet.
    pub fn new_release(project: &Project) -> Self {
        let branch = project.maintenance_branch.clone();
        Self { branch, ..Self::new(&project.name, Kind::Release, &project.channel) }
    }

    /// The packages of all targets. Every architecture builds the `all` packages, and only the
    /// first target's copies are returned.
    pub fn packages(&self) -> Vec<Artifact> {
        let mut seen = BTreeSet::new();
        self.targets
            .iter()
            .flat_map(|target| &target.packages)
            .filter(|package| {
                let Artifact { distribution, name, architecture, version, .. } = *package;
                seen.insert((distribution, name, architecture, version))
            })
            .cloned()
            .collect()
    }

    /// The findings of all targets, merged.
    pub fn findings(&self) -> Findings {
        Findings::of_all(&self.targets)
    }

    /// The ABI breaks that most recently stopped the run.
    pub fn breaks(&self) -> BTreeSet<String> {
        self.targets.iter().flat_map(|target| target.breaks.iter().cloned()).collect()
    }

    pub fn outcome(&self) -> Outcome {
        self.ending.as_ref().map_or(Outcome::Running, |ending| ending.outcome)
    }

    /// Whether the run is in progress or can be resumed.
    pub fn is_open(&self) -> bool {
        self.ending.as_ref().is_none_or(|ending| ending.open)
    }

    pub fn error(&self) -> Option<&Failure> {
        self.ending.as_ref()?.error.as_ref()
    }
}
