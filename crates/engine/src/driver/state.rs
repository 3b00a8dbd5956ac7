//! All that decides what a run does next.

use debwright_model::{Kind, Outcome, Step};
use debwright_repository::PublicationStatus;

/// What a run is for. The journal records releases, promotions and rollbacks.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Task {
    Release,
    Promotion,
    Rollback,
    DryRun,
    Build,
    Reproduction,
    /// A promotion or rollback whose channel is already as it should be.
    Nothing,
}

impl Task {
    pub fn of(kind: Kind) -> Self {
        match kind {
            Kind::Release => Self::Release,
            Kind::Promote => Self::Promotion,
            Kind::Rollback => Self::Rollback,
        }
    }

    pub fn is_recorded(self) -> bool {
        matches!(self, Self::Release | Self::Promotion | Self::Rollback)
    }

    /// Its steps, and its outcome once they are done.
    pub fn route(self) -> (&'static [Step], Outcome) {
        match self {
            Self::Release => (Kind::Release.steps(), Outcome::Released),
            Self::Promotion => (Kind::Promote.steps(), Outcome::Promoted),
            Self::Rollback => (Kind::Rollback.steps(), Outcome::RolledBack),
            Self::DryRun => (&[Step::Plan], Outcome::Planned),
            Self::Build => {
                (&[Step::Plan, Step::Build, Step::Package, Step::Verify], Outcome::Built)
            }
            Self::Reproduction => (&[Step::Build, Step::Package], Outcome::Built),
            Self::Nothing => (&[], Outcome::Unchanged),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Facts {
    pub task: Task,
    pub planned: bool,
    /// The last step that is done.
    pub reached: Option<Step>,
    /// The plan found nothing to release.
    pub unchanged: bool,
    /// The plan sends its bump through a review.
    pub reviews: bool,
    /// There is a bucket or an `after_publish`.
    pub syncs: bool,
    /// Of a run that an earlier call began, until this call takes a step.
    pub earlier: Option<Earlier>,
    // The world. Each is `None` until someone has looked.
    pub channel: Option<PublicationStatus>,
    pub remote: Option<RemoteFacts>,
    pub review: Option<Reviewed>,
    pub dependants: Option<Readiness>,
    /// The packages are whole, and today's config and baseline would give the same.
    pub packages_fit: Option<bool>,
}

impl Facts {
    pub fn new(task: Task) -> Self {
        Self {
            task,
            planned: false,
            reached: None,
            unchanged: false,
            reviews: false,
            syncs: false,
            earlier: None,
            channel: None,
            remote: None,
            review: None,
            dependants: None,
            packages_fit: None,
        }
    }

    /// The step after the last one that is done.
    pub fn following_step(&self) -> Option<Step> {
        let is_due = |step: &Step| match step {
            Step::Review if !self.reviews => false,
            Step::Sync if !self.syncs => false,
            _ => Some(*step) > self.reached,
        };
        self.task.route().0.iter().copied().find(is_due)
    }
}

#[derive(Debug, Clone, Default)]
pub struct Earlier {
    pub left: Left,
    /// How often its process has died.
    pub crashes: u32,
    pub cancelled: bool,
    /// The key of the config that its version or its channel no longer agrees with.
    pub changed_key: Option<&'static str>,
    /// This call has another `--build` or `--bump`.
    pub asks_other_number: bool,
    pub accepts_break: bool,
    /// It has seen its review land.
    pub has_landed: bool,
    /// This call is the command that began the run, given again.
    pub repeated: bool,
    /// Its release is published only together with those of other projects.
    pub is_held: bool,
}

/// How the earlier call left the run.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Left {
    /// It was killed or shut down, through no fault of its own.
    #[default]
    Died,
    /// A step failed or got Ctrl-C.
    SetBack,
    /// It waits for its review.
    Waiting,
    /// It has ended, with its packages published and the rest undone.
    Ended,
}

#[derive(Debug, Clone, Copy)]
pub struct RemoteFacts {
    /// The repository that the config names now holds the bump commit.
    pub has_bump: bool,
    pub tag: Tagged,
    pub sources: Sources,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Tagged {
    No,
    /// The run's tag is on its commit.
    Ours,
    /// That name is on another commit.
    Taken,
}

/// The branches' tips, beside the planned commits.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Sources {
    Same,
    New,
    /// They do not follow from the planned ones.
    Unrelated,
}

/// Where a review stands.
#[derive(Debug, Clone, PartialEq)]
pub enum Reviewed {
    Open,
    /// It is outdated if other changes have followed it.
    Landed {
        is_outdated: bool,
    },
    /// The branch has got another number, so the bump no longer applies to it.
    Overtaken,
    /// The branch no longer contains the planned commit, so the review would bring that back.
    Orphaned,
    /// With the words for that.
    Overdue(String),
}

/// Whether a held release can be published.
#[derive(Debug, Clone, PartialEq)]
pub enum Readiness {
    /// There is nothing to wait for. The publish step makes the full check.
    Ready,
    /// Some dependants still have to be rebuilt.
    Waiting,
    /// What it was built against has changed, for this reason, so it has to be built again itself.
    Outdated(String),
}
