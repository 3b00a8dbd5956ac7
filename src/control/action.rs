//! What an operator may ask for through HTTP. Each action names its subject, says what it will do,
//! and becomes a command of the command line.

use serde::{Deserialize, Serialize};

use super::command::Command;
use crate::model::{Channel, ProjectName, RunId};
use crate::version::DebVersion;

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
    },
    Rollback {
        project: ProjectName,
        version: String,
        channel: Channel,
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

/// The action does not fit how things stand now.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Conflict(pub String);

/// An action that can be carried out.
#[derive(Serialize)]
pub struct Prepared {
    /// With all filled in that pins its subject.
    pub request: Action,
    pub project: ProjectName,
    pub title: String,
    /// Sentences.
    pub will: Vec<String>,
    /// The release that a channel's clients have before it, and the one that they get.
    #[serde(skip)]
    pub change: Option<(DebVersion, DebVersion)>,
    #[serde(skip)]
    pub command: Command,
}

impl Action {
    pub fn release(project: &ProjectName, force: bool) -> Self {
        Self::Release { project: project.clone(), force, after: None, source: None }
    }

    pub fn source(&self) -> Option<&str> {
        match self {
            Self::Release { source, .. } | Self::AcceptAbiBreak { source, .. } => source.as_deref(),
            _ => None,
        }
    }
}

impl Prepared {
    /// If it makes a release: whether it forces that.
    pub fn release(&self) -> Option<bool> {
        if let Command::Release(args) = &self.command { Some(args.force) } else { None }
    }

    /// Holds a release to this commit.
    pub fn pin(&mut self, commit: &str) {
        if self.release().is_some()
            && let Action::Release { source, .. } | Action::AcceptAbiBreak { source, .. } =
                &mut self.request
        {
            *source = Some(commit.to_owned());
        }
    }
}
