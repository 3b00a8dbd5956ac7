//! What an operator may ask for through HTTP, and the plan for carrying that out.

use debwright_engine::channels::plan::OperationPlan;
use debwright_engine::channels::requests::{
    Alternative, PromotionRequest, RollbackRequest, Selection,
};
use debwright_model::{Channel, ProjectName, RunId};
use serde::{Deserialize, Serialize};

use super::command::{Command, ReleaseArgs};

#[derive(Clone, Serialize, Deserialize)]
pub struct Request {
    #[serde(flatten)]
    pub action: Action,
    /// From a preview. The request is refused if the plan is no longer that one.
    pub digest: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case", deny_unknown_fields)]
pub enum Action {
    Release {
        project: ProjectName,
        #[serde(default)]
        force: bool,
        /// The last run to have taken a number, or 0. The action is refused if there is a later one.
        after: Option<RunId>,
        /// The commit that it is to build. The action fails if the branch has moved on.
        source: Option<String>,
    },
    Cancel {
        run: RunId,
    },
    Pause {
        project: ProjectName,
    },
    Unpause {
        project: ProjectName,
    },
    Promote {
        project: ProjectName,
        version: String,
        to: Channel,
        #[serde(default)]
        with_needs: bool,
        #[serde(default)]
        accept_abi_break: bool,
    },
    PromoteAll {
        from: Channel,
        to: Channel,
        #[serde(default)]
        accept_abi_break: bool,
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
        /// Stands for the breaks that it has found. The action is refused if they have changed.
        findings: Option<String>,
        /// As for a release; by default the run's own.
        source: Option<String>,
    },
}

/// An action that can be carried out.
#[derive(Serialize)]
pub struct Prepared {
    /// With everything filled in that pins its plan.
    pub request: Request,
    pub project: ProjectName,
    pub title: String,
    /// Sentences.
    pub will: Vec<String>,
    #[serde(skip)]
    pub work: Work,
}

pub enum Work {
    Release(ReleaseArgs),
    Promotion(PromotionRequest, OperationPlan),
    Rollback(RollbackRequest, OperationPlan),
    Other(Command),
}

impl Action {
    pub fn release(project: &ProjectName, force: bool) -> Self {
        Self::Release { project: project.clone(), force, after: None, source: None }
    }

    pub fn accept(run: RunId) -> Self {
        Self::AcceptAbiBreak { run, findings: None, source: None }
    }

    /// `None` for the repeat of a stopped promotion, which is asked for through its run.
    pub fn promotion(request: &PromotionRequest) -> Option<Self> {
        let (to, accept_abi_break) = (request.to.clone(), request.accept_abi_break);
        match &request.selection {
            Selection::Release(release) | Selection::WithNeeds(release) => Some(Self::Promote {
                project: release.project.clone(),
                version: release.version.to_string(),
                to,
                with_needs: matches!(request.selection, Selection::WithNeeds(_)),
                accept_abi_break,
            }),
            Selection::All(from) => {
                Some(Self::PromoteAll { from: from.clone(), to, accept_abi_break })
            }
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

    pub fn instead(alternative: &Alternative) -> Option<Self> {
        match alternative {
            Alternative::Promotion(request) => Self::promotion(request),
            Alternative::Rollback(request) => Some(Self::rollback(request)),
        }
    }

    /// The same wish, without what tied it to an earlier state.
    pub fn unpinned(&self) -> Self {
        match self {
            Self::Release { project, force, .. } => Self::release(project, *force),
            Self::AcceptAbiBreak { run, .. } => Self::accept(*run),
            other => other.clone(),
        }
    }

    pub fn source(&self) -> Option<&str> {
        match self {
            Self::Release { source, .. } | Self::AcceptAbiBreak { source, .. } => source.as_deref(),
            _ => None,
        }
    }
}

impl Prepared {
    /// Holds a release to this commit.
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
