//! A release line: a project's main branch, or one of its maintenance branches.

use std::fmt;

use debwright_base::text::shell_quote;
use serde::{Deserialize, Serialize};

use crate::config::Project;
use crate::config::source::Branch;
use crate::names::ProjectName;
use crate::report::Report;
use crate::run::Run;

/// A sequence of releases from one branch of a project. Each line has its own open run, schedule
/// and aside branch. All lines of a project share its lock, its numbers and its tags.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ReleaseLine {
    pub project: ProjectName,
    /// The maintenance branch, or `None` for the project's main line.
    pub branch: Option<Branch>,
}

impl ReleaseLine {
    /// Returns the name under which the line is stored: `gpu`, or `gpu@release/6.2`.
    pub fn key(&self) -> String {
        match &self.branch {
            Some(branch) => format!("{}@{branch}", self.project),
            None => self.project.to_string(),
        }
    }

    /// Returns the project's name in a result of [`Self::key`].
    pub fn project_in(key: &str) -> &str {
        key.split_once('@').map_or(key, |(project, _)| project)
    }

    /// Returns the arguments that name the line in a command, such as `gpu --branch release/6.2`.
    pub fn arguments(&self) -> String {
        match &self.branch {
            Some(branch) => {
                format!("{} --branch {}", self.project, shell_quote(branch.as_str()))
            }
            None => self.project.to_string(),
        }
    }

    /// Returns the command that makes the line's next release, or finishes its open run.
    pub fn release_command(&self) -> String {
        format!("debwright release {}", self.arguments())
    }
}

/// Writes the name for messages: `gpu`, or `gpu (release/6.2)`.
impl fmt::Display for ReleaseLine {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.branch {
            Some(branch) => write!(f, "{} ({branch})", self.project),
            None => self.project.fmt(f),
        }
    }
}

impl ProjectName {
    /// Returns the line of the branch that the project's `source` table names.
    pub fn main_line(&self) -> ReleaseLine {
        ReleaseLine { project: self.clone(), branch: None }
    }
}

impl Project {
    pub fn line(&self) -> ReleaseLine {
        ReleaseLine { project: self.name.clone(), branch: self.maintenance_branch.clone() }
    }
}

impl Run {
    /// Returns the line of a release. Promotions and rollbacks count towards the main line.
    pub fn line(&self) -> ReleaseLine {
        ReleaseLine { project: self.project.clone(), branch: self.branch.clone() }
    }
}

impl Report {
    pub fn line(&self) -> ReleaseLine {
        ReleaseLine { project: self.project.clone(), branch: self.branch.clone() }
    }
}
