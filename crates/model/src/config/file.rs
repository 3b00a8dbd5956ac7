//! The whole config, and the keys at its top.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::path::PathBuf;

use anyhow::Result;
use debwright_base::error::Diagnostic;
use serde::Deserialize;

use super::distribution::Distribution;
use super::project::Project;
use super::state::StateDir;
use super::{apt, http, notify};
use crate::{Channel, DistributionName, ExecutorName, ProjectName, Stack};

#[derive(Debug, Deserialize, schemars::JsonSchema)]
pub struct Config {
    /// The config file itself, as an absolute path.
    #[serde(skip)]
    pub path: PathBuf,
    /// The file's text, which may hold passwords.
    #[serde(skip)]
    pub(super) text: Option<debwright_base::secret::Secret>,
    /// Of that text.
    #[serde(skip)]
    pub digest: String,
    /// Every file that it names as a secret.
    #[serde(skip)]
    pub secret_files: Vec<PathBuf>,
    #[serde(skip)]
    pub stack: Stack,
    #[serde(default = "two")]
    pub parallel_builds: NonZeroU16,
    #[serde(default, rename = "state_dir")]
    pub state: StateDir,
    #[serde(default, rename = "distribution")]
    pub distributions: BTreeMap<DistributionName, Distribution>,
    #[serde(default, rename = "executor")]
    pub executors: BTreeMap<ExecutorName, super::executor::Executor>,
    #[serde(default, rename = "project")]
    pub projects: BTreeMap<ProjectName, Project>,
    #[serde(default)]
    pub apt: apt::Apt,
    #[serde(default, rename = "webhook")]
    pub webhooks: Vec<notify::Webhook>,
    #[serde(default, rename = "email")]
    pub emails: Vec<notify::Email>,
    /// Without it, nothing listens.
    pub http: Option<http::Http>,
}

/// With one, a build that hangs would hold up every other project until its time-out.
fn two() -> NonZeroU16 {
    NonZeroU16::MIN.saturating_add(1)
}

impl Config {
    /// Whether the project is in the config, with this channel as its own.
    pub fn releases_into(&self, project: &ProjectName, channel: &Channel) -> bool {
        self.projects.get(project).is_some_and(|project| project.channel == *channel)
    }

    /// Each project after all that it needs.
    pub fn projects_in_order(&self) -> Vec<&Project> {
        let mut projects = Vec::from_iter(self.projects.values());
        projects.sort_by_key(|project| self.stack.dependency_count(&project.name));
        projects
    }

    /// The named project, or the only one.
    pub fn project(&self, name: Option<&str>) -> Result<&Project> {
        let mut all = self.projects.values();
        let found = match name {
            Some(name) => all.find(|project| project.name.as_str() == name),
            None => all.next().filter(|_| self.projects.len() == 1),
        };
        found.ok_or_else(|| {
            let names: Vec<&str> = self.projects.keys().map(|name| name.as_str()).collect();
            let (file, list) = (self.path.display(), names.join(", "));
            Diagnostic::usage(match name {
                _ if names.is_empty() => format!("{file} has no [project.NAME] table"),
                Some(name) => format!("{file} has no project {name:?}; it has: {list}"),
                None => format!("name the project; {file} has several: {list}"),
            })
            .into()
        })
    }

    /// The directory that holds the config file.
    pub fn directory(&self) -> &std::path::Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// Where people reach the status page, without a final slash, if it is served.
    pub fn base_url(&self) -> Option<String> {
        self.http.as_ref()?.base_url()
    }
}
