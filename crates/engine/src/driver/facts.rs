//! The facts that determine what a run does next.

use debwright_model::{Kind, Outcome, Step};
use debwright_repository::PublicationStatus;

/// The purpose of a run. Only releases, promotions and rollbacks are recorded in the journal.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum RunMode {
    Release,
    Promotion,
    Rollback,
    DryRun,
    Build,
    Reproduction,
    /// A promotion or rollback whose channel is already in the requested state.
    NoOp,
}

impl RunMode {
    pub fn of(kind: Kind) -> Self {
        match kind {
            Kind::Release => Self::Release,
            Kind::Promote => Self::Promotion,
            Kind::Rollback => Self::Rollback,
        }
    }

    /// Whether runs of this mode are written to the journal.
    pub(crate) fn is_recorded(self) -> bool {
        matches!(self, Self::Release | Self::Promotion | Self::Rollback)
    }

    /// Returns the mode's steps, and its outcome once they have all succeeded.
    pub(crate) fn steps_and_outcome(self) -> (&'static [Step], Outcome) {
        match self {
            Self::Release => (Kind::Release.steps(), Outcome::Released),
            Self::Promotion => (Kind::Promote.steps(), Outcome::Promoted),
            Self::Rollback => (Kind::Rollback.steps(), Outcome::RolledBack),
            Self::DryRun => (&[Step::Plan], Outcome::Planned),
            Self::Build => {
                (&[Step::Plan, Step::Build, Step::Package, Step::Verify], Outcome::Built)
            }
            Self::Reproduction => (&[Step::Build, Step::Package], Outcome::Built),
            Self::NoOp => (&[], Outcome::Unchanged),
        }
    }
}

/// Everything that is known about a run when its next action is chosen.
#[derive(Debug, Clone)]
pub struct Facts {
    pub mode: RunMode,
    /// Whether the run has a plan.
    pub planned: bool,
    /// The last step that has been completed.
    pub reached: Option<Step>,
    /// The plan found nothing to release.
    pub unchanged: bool,
    /// The plan sends its bump through a review.
    pub needs_review: bool,
    /// The config has an S3 bucket or an `after_publish` command, so the sync step is needed.
    pub needs_sync: bool,
    /// Present for a run that an earlier command began, until this command performs a step.
    pub earlier: Option<EarlierAttempt>,
    // The remaining fields are observations. Each is `None` until it has been probed.
    pub channel: Option<PublicationStatus>,
    pub remote: Option<RemoteFacts>,
    pub review: Option<ReviewStatus>,
    pub dependants: Option<Readiness>,
    /// Whether the packages are intact, and the current config and baseline would produce the same
    /// packages.
    pub packages_fit: Option<bool>,
}

impl Facts {
    pub fn new(mode: RunMode) -> Self {
        Self {
            mode,
            planned: false,
            reached: None,
            unchanged: false,
            needs_review: false,
            needs_sync: false,
            earlier: None,
            channel: None,
            remote: None,
            review: None,
            dependants: None,
            packages_fit: None,
        }
    }

    /// Whether the run has completed this step, or a later one.
    pub(crate) fn has_completed(&self, step: Step) -> bool {
        self.reached.is_some_and(|reached| reached >= step)
    }

    /// Returns the step that follows the last completed step.
    pub(crate) fn following_step(&self) -> Option<Step> {
        let is_due = |step: &Step| match step {
            Step::Review if !self.needs_review => false,
            Step::Sync if !self.needs_sync => false,
            _ => !self.has_completed(*step),
        };
        let (steps, _) = self.mode.steps_and_outcome();
        steps.iter().copied().find(is_due)
    }
}

/// What earlier commands have done with a run, and how this command differs from them.
#[derive(Debug, Clone, Default)]
pub struct EarlierAttempt {
    pub end: AttemptEnd,
    /// How often the run's process has died.
    pub crashes: u32,
    /// Whether a cancellation has been requested.
    pub cancelled: bool,
    /// A config key that has changed and contradicts the planned version or channel.
    pub changed_key: Option<&'static str>,
    /// This command has a different `--build` or `--bump` than the plan.
    pub requests_other_number: bool,
    /// This command has `--accept-abi-break`.
    pub accepts_break: bool,
    /// The run has recorded that its review has landed.
    pub has_landed: bool,
    /// This command repeats the command that began the run.
    pub repeated: bool,
    /// The run's release can only be published together with releases of other projects.
    pub is_held: bool,
}

/// How the previous attempt at a run ended.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum AttemptEnd {
    /// The process was killed or shut down, so the run itself is not at fault.
    #[default]
    Died,
    /// A step failed or was interrupted with Ctrl-C.
    Failed,
    /// The run is waiting for its review or for its dependants.
    Waiting,
    /// The run has ended with its packages published, but without its remaining steps.
    RunEnded,
}

/// What the git remotes contain of a run.
#[derive(Debug, Clone, Copy)]
pub struct RemoteFacts {
    /// Whether the currently configured git repository contains the bump commit.
    pub has_bump: bool,
    pub tag: TagState,
    pub sources: SourceState,
}

/// Whether the run's tag exists, and which commit it points to.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum TagState {
    Missing,
    OnBumpCommit,
    OnOtherCommit,
}

/// How the tips of the branches relate to the planned commits.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum SourceState {
    Same,
    New,
    /// The tips are not descendants of the planned commits.
    Unrelated,
}

/// The state of a review, as read from the branch.
#[derive(Debug, Clone, PartialEq)]
pub enum ReviewStatus {
    Open,
    /// The review has been merged. It is outdated if the branch has later changes.
    Landed {
        is_outdated: bool,
    },
    /// The branch has a different number by now, so the bump does not apply to it any more.
    Superseded,
    /// The planned commit has been removed from the branch, and merging would bring it back.
    Orphaned,
    /// The review has exceeded its time limit. The text is the error message.
    Overdue(String),
}

/// Whether a held release can be published.
#[derive(Debug, Clone, PartialEq)]
pub enum Readiness {
    /// There is nothing to wait for. The publish step makes the full check.
    Ready,
    /// Some dependants still have to be rebuilt.
    Waiting,
    /// The release's dependencies have changed, so it has to be rebuilt. The text is the reason.
    Outdated(String),
}
