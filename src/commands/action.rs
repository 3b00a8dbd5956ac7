//! The actions that an operator can request through HTTP, and their plans.

use debwright_engine::channels::plan::OperationPlan;
use debwright_engine::channels::requests::{
    Alternative, PromotionRequest, RollbackRequest, Selection,
};
use debwright_engine::journal::Automation;
use debwright_model::config::source::Branch;
use debwright_model::{Channel, ProjectName, ReleaseLine, RunId};
use serde::{Deserialize, Serialize};

use super::command::{Command, ReleaseArgs};

/// An operator's request to carry out an action.
#[derive(Clone, Serialize, Deserialize)]
pub struct Request {
    #[serde(flatten)]
    pub action: Action,
    /// The digest of the previewed plan. The request is refused if the plan has changed since.
    pub digest: Option<String>,
}

/// Something that an operator can do from the pages or through the API.
#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case", deny_unknown_fields)]
pub enum Action {
    Release {
        project: ProjectName,
        /// The maintenance branch to release.
        branch: Option<Branch>,
        #[serde(default)]
        force: bool,
        #[serde(default, rename = "final")]
        is_final: bool,
        /// The last run that has used a build number, or 0. The action is refused if a later run
        /// has used a number.
        after: Option<RunId>,
        /// The commit to build. The action fails if the branch has moved on.
        source: Option<String>,
    },
    Cancel {
        run: RunId,
    },
    Pause {
        project: ProjectName,
        branch: Option<Branch>,
    },
    Unpause {
        project: ProjectName,
        branch: Option<Branch>,
    },
    PausePromotions {
        channel: Channel,
    },
    UnpausePromotions {
        channel: Channel,
    },
    Promote {
        project: ProjectName,
        version: String,
        to: Channel,
        #[serde(default)]
        with_needs: bool,
        #[serde(default)]
        accept_abi_break: bool,
        #[serde(default)]
        drop_changes: bool,
    },
    PromoteAll {
        from: Channel,
        to: Channel,
        #[serde(default)]
        accept_abi_break: bool,
        #[serde(default)]
        drop_changes: bool,
    },
    PromoteSoaked {
        to: Channel,
        #[serde(default)]
        accept_abi_break: bool,
        #[serde(default)]
        drop_changes: bool,
    },
    Rollback {
        project: ProjectName,
        version: String,
        channel: Channel,
        #[serde(default)]
        with_dependants: bool,
        #[serde(default)]
        all_releases: bool,
    },
    AcceptAbiBreak {
        /// The release or promotion that the ABI gate has stopped.
        run: RunId,
        /// A digest of the run's ABI breaks. The action is refused if they have changed.
        findings: Option<String>,
        /// The commit to build, as in [`Action::Release`]. The default is the run's commit.
        source: Option<String>,
    },
}

/// An action with its plan, ready to be carried out.
#[derive(Serialize)]
pub struct Prepared {
    /// The request, with all the fields filled in that pin it to this plan.
    pub request: Request,
    pub project: ProjectName,
    pub title: String,
    /// What the action will do, as sentences for the operator.
    #[serde(rename = "will")]
    pub sentences: Vec<String>,
    #[serde(skip)]
    pub work: Work,
}

/// What to execute for a prepared action.
pub enum Work {
    Release(ReleaseArgs),
    Promotion(PromotionRequest, OperationPlan),
    Rollback(RollbackRequest, OperationPlan),
    Other(Command),
}

impl Action {
    /// The release that these arguments ask for, not pinned to any state.
    pub fn release(project: &ProjectName, args: &ReleaseArgs) -> Self {
        Self::Release {
            project: project.clone(),
            branch: args.branch.clone(),
            force: args.force,
            is_final: args.is_final,
            after: None,
            source: None,
        }
    }

    pub fn pause(automation: &Automation) -> Self {
        match automation.clone() {
            Automation::Releases(ReleaseLine { project, branch }) => {
                Self::Pause { project, branch }
            }
            Automation::PromotionsInto(channel) => Self::PausePromotions { channel },
        }
    }

    pub fn unpause(automation: &Automation) -> Self {
        match automation.clone() {
            Automation::Releases(ReleaseLine { project, branch }) => {
                Self::Unpause { project, branch }
            }
            Automation::PromotionsInto(channel) => Self::UnpausePromotions { channel },
        }
    }

    /// An acceptance of the run's ABI breaks that is not pinned to any state.
    pub fn accept(run: RunId) -> Self {
        Self::AcceptAbiBreak { run, findings: None, source: None }
    }

    /// The action for a promotion. Returns `None` for the repeat of a stopped promotion, which is
    /// requested with [`Action::AcceptAbiBreak`].
    pub fn promotion(request: &PromotionRequest) -> Option<Self> {
        let to = request.to.clone();
        let PromotionRequest { accept_abi_break, drop_changes, .. } = *request;
        match &request.selection {
            Selection::Release(release) | Selection::WithDependencies(release) => {
                Some(Self::Promote {
                    project: release.project.clone(),
                    version: release.version.to_string(),
                    to,
                    with_needs: matches!(request.selection, Selection::WithDependencies(_)),
                    accept_abi_break,
                    drop_changes,
                })
            }
            Selection::All(from) => {
                Some(Self::PromoteAll { from: from.clone(), to, accept_abi_break, drop_changes })
            }
            Selection::Soaked => Some(Self::PromoteSoaked { to, accept_abi_break, drop_changes }),
            Selection::Repeat { .. } => None,
        }
    }

    pub fn rollback(request: &RollbackRequest) -> Self {
        Self::Rollback {
            project: request.release.project.clone(),
            version: request.release.version.to_string(),
            channel: request.channel.clone(),
            with_dependants: request.with_dependants,
            all_releases: request.all_releases,
        }
    }

    /// The action for the alternative that a refused channel operation suggests.
    pub fn from_alternative(alternative: &Alternative) -> Option<Self> {
        match alternative {
            Alternative::Promotion(request) => Self::promotion(request),
            Alternative::Rollback(request) => Some(Self::rollback(request)),
        }
    }

    /// The same action, without the fields that pin it to an earlier state.
    pub fn unpinned(&self) -> Self {
        let mut action = self.clone();
        match &mut action {
            Self::Release { after, source, .. } => {
                *after = None;
                *source = None;
            }
            Self::AcceptAbiBreak { findings, source, .. } => {
                *findings = None;
                *source = None;
            }
            _ => {}
        }
        action
    }

    /// The commit that the action is pinned to.
    pub fn source(&self) -> Option<&str> {
        match self {
            Self::Release { source, .. } | Self::AcceptAbiBreak { source, .. } => source.as_deref(),
            _ => None,
        }
    }
}

impl Prepared {
    /// Pins a release to this commit. Does nothing for other actions.
    pub fn pin(&mut self, commit: &str) {
        if let Work::Release(args) = &mut self.work
            && let Action::Release { source, .. } | Action::AcceptAbiBreak { source, .. } =
                &mut self.request.action
        {
            *source = Some(commit.to_owned());
            args.only_source = Some(commit.to_owned());
        }
    }
}
