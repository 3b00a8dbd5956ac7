//! The top level of the config.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use debwright_base::error::Diagnostic;
use debwright_base::secret::Secret;
use itertools::Itertools;
use serde::Deserialize;

use super::channel::{ChannelTable, Promote};
use super::distribution::Distribution;
use super::executor::Executor;
use super::project::Project;
use super::state::StateDir;
use super::{apt, http, notify};
use crate::{Channel, DistributionName, ExecutorName, ProjectName, ReleaseLine, Stack, notes};

/// Unknown keys are errors. A command needs only the tables that it uses.
#[derive(Debug, Deserialize, schemars::JsonSchema)]
pub struct Config {
    /// The absolute path of the config file.
    #[serde(skip)]
    pub path: PathBuf,
    /// The file's text, which may contain passwords.
    #[serde(skip)]
    pub(super) text: Option<Secret>,
    /// The SHA-256 hash of the file's text.
    #[serde(skip)]
    pub digest: String,
    /// Every file that the config names as a secret.
    #[serde(skip)]
    pub secret_files: Vec<PathBuf>,
    /// The dependency graph of the projects.
    #[serde(skip)]
    pub stack: Stack,
    /// How many jobs run on this machine at once, from 1 to 65535. Further jobs wait in a queue.
    /// Each executor has its own limit.
    ///
    /// Default: `2`.
    #[serde(default = "default_parallel_builds")]
    pub parallel_builds: NonZeroU16,
    /// The directory for the journal, the generated signing key, the APT repository, the logs and
    /// the git mirrors. The daemon needs a restart to apply a change.
    ///
    /// Default: `$STATE_DIRECTORY` if it is set; else `/var/lib/debwright` for the config
    /// `/etc/debwright/config.toml`; else `debwright` in `$XDG_STATE_HOME` or `~/.local/state`.
    #[serde(default, rename = "state_dir")]
    pub state: StateDir,
    /// The distributions that projects can be released for, as one `[distribution.NAME]` table
    /// each.
    ///
    /// Default: none.
    #[serde(default, rename = "distribution")]
    pub distributions: BTreeMap<DistributionName, Distribution>,
    /// The ways to run jobs on other machines, as one `[executor.NAME]` table each.
    ///
    /// Default: none.
    #[serde(default, rename = "executor")]
    pub executors: BTreeMap<ExecutorName, Executor>,
    /// The projects to release, as one `[project.NAME]` table each.
    ///
    /// Default: none.
    #[serde(default, rename = "project")]
    pub projects: BTreeMap<ProjectName, Project>,
    /// The channels that have settings of their own, as one `[channel.NAME]` table each.
    ///
    /// Default: none.
    #[serde(default, rename = "channel")]
    pub channels: BTreeMap<Channel, ChannelTable>,
    /// The signed APT repository that every release is published to. It needs no set-up.
    ///
    /// Default: a repository in the state directory, signed with a generated key.
    #[serde(default)]
    pub apt: apt::Apt,
    /// The webhooks that receive events, as one `[[webhook]]` table each.
    ///
    /// Default: none.
    #[serde(default, rename = "webhook")]
    pub webhooks: Vec<notify::Webhook>,
    /// The e-mail endpoints that receive events, as one `[[email]]` table each.
    ///
    /// Default: none.
    #[serde(default, rename = "email")]
    pub emails: Vec<notify::Email>,
    /// The daemon's HTTP listener, which serves the status pages, the API, push hooks, metrics and
    /// the APT repository. Without this table, the daemon does not listen.
    ///
    /// Default: none.
    pub http: Option<http::Http>,
}

/// Returns 2. With a single build slot, a build that hangs would block every other project until
/// its timeout.
fn default_parallel_builds() -> NonZeroU16 {
    NonZeroU16::MIN.saturating_add(1)
}

impl Config {
    /// Returns every channel that the config releases or promotes into, or has a table for.
    pub fn channel_names(&self) -> BTreeSet<&Channel> {
        let lines = self.projects.values().flat_map(Project::lines);
        lines.map(|line| &line.channel).chain(self.channels.keys()).collect()
    }

    /// Returns each channel that has a scheduled promotion, with its settings.
    pub fn scheduled_promotions(&self) -> impl Iterator<Item = (&Channel, &Promote)> {
        self.channels.iter().filter_map(|(name, table)| Some((name, table.promote.as_ref()?)))
    }

    /// Returns the settings of a channel's scheduled promotion, or a usage error if it has none.
    pub fn scheduled_promotion(&self, channel: &Channel) -> Result<&Promote> {
        let promote = self.channels.get(channel).and_then(|table| table.promote.as_ref());
        let missing = || {
            Diagnostic::usage(format!("the channel {channel} has no scheduled promotion"))
                .hint(format!("set `promote` in a [channel.{channel}] table"))
        };
        Ok(promote.ok_or_else(missing)?)
    }

    /// Returns how a project's commit messages are read. A project that is not in the config gets the
    /// defaults.
    pub fn notes_settings(&self, project: &ProjectName) -> &notes::Settings {
        static DEFAULT: LazyLock<notes::Settings> = LazyLock::new(notes::Settings::default);
        self.projects.get(project).map_or(&DEFAULT, |project| &project.notes)
    }

    /// Returns the settings of a release line, or a usage error if the config has no such line.
    pub fn line(&self, line: &ReleaseLine) -> Result<&Project> {
        let project = self.project(Some(line.project.as_str()))?.on_branch(line.branch.as_ref())?;
        ensure!(
            project.line() == *line,
            Diagnostic::usage(format!("{line} is no longer a maintenance branch"))
        );
        Ok(project)
    }

    /// Returns the settings of every release line, each after those of its dependencies.
    pub fn lines_in_order(&self) -> Vec<&Project> {
        self.projects_in_order().into_iter().flat_map(Project::lines).collect()
    }

    /// Whether the project is in the config, and its main line releases into this channel.
    pub fn releases_into(&self, project: &ProjectName, channel: &Channel) -> bool {
        self.projects.get(project).is_some_and(|project| project.channel == *channel)
    }

    /// Returns the projects, each after all of its dependencies.
    pub fn projects_in_order(&self) -> Vec<&Project> {
        let mut projects = self.projects.values().collect_vec();
        projects.sort_by_key(|project| self.stack.dependency_count(&project.name));
        projects
    }

    /// Returns the named project. Without a name, the config must have exactly one project.
    pub fn project(&self, name: Option<&str>) -> Result<&Project> {
        let mut projects = self.projects.values();
        let found = match name {
            Some(name) => projects.find(|project| project.name.as_str() == name),
            None => projects.exactly_one().ok(),
        };
        found.ok_or_else(|| self.no_such_project(name).into())
    }

    fn no_such_project(&self, name: Option<&str>) -> Diagnostic {
        let file = self.path.display();
        if self.projects.is_empty() {
            return Diagnostic::usage(format!("{file} has no [project.NAME] table"));
        }
        let names = self.projects.keys().join(", ");
        match name {
            Some(name) => {
                Diagnostic::usage(format!("{file} has no project {name:?}; it has: {names}"))
            }
            None => Diagnostic::usage(format!("{file} has several projects: {names}"))
                .hint("name the project"),
        }
    }

    /// The directory that contains the config file.
    pub fn directory(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// The URL of the status page, without a final slash, if the page is served.
    pub fn base_url(&self) -> Option<String> {
        self.http.as_ref()?.base_url()
    }
}
