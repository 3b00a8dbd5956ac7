//! The state directory and the place of everything in it.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::values::LocalPath;
use crate::{DistributionName, ProjectName, TargetName};

pub const SYSTEM_CONFIG: &str = "/etc/debwright/config.toml";

/// The packaged service's user and group.
pub const SERVICE_ACCOUNT: &str = "debwright";

#[derive(Debug, Clone, Default, PartialEq, Deserialize, schemars::JsonSchema)]
#[serde(from = "LocalPath")]
pub struct StateDir {
    top: PathBuf,
    is_for_unreviewed_code: bool,
}

impl From<LocalPath> for StateDir {
    fn from(path: LocalPath) -> Self {
        Self::new(path.to_path_buf())
    }
}

impl StateDir {
    /// The directory for a config that names none.
    pub(super) fn default_for(config: &Path) -> Option<Self> {
        let variable = |name| {
            std::env::var_os(name)
                .and_then(|list| std::env::split_paths(&list).next())
                .filter(|path| path.is_absolute())
        };
        variable("STATE_DIRECTORY")
            // People and the service must agree on the state that the service's config means.
            .or_else(|| (config == Path::new(SYSTEM_CONFIG)).then(|| "/var/lib/debwright".into()))
            .or_else(|| Some(variable("XDG_STATE_HOME")?.join("debwright")))
            .or_else(|| Some(std::env::home_dir()?.join(".local/state/debwright")))
            .map(Self::new)
    }

    fn new(top: PathBuf) -> Self {
        Self { top, is_for_unreviewed_code: false }
    }

    /// With other directories for all that a build writes.
    pub(super) fn for_unreviewed_code(&self) -> Self {
        Self { top: self.top.clone(), is_for_unreviewed_code: true }
    }

    pub fn is_for_unreviewed_code(&self) -> bool {
        self.is_for_unreviewed_code
    }

    pub fn path(&self) -> &Path {
        &self.top
    }

    pub fn journal(&self) -> PathBuf {
        self.top.join("journal.sqlite")
    }

    pub fn socket(&self) -> PathBuf {
        self.top.join("daemon.sock")
    }

    /// Files on their way between a caller and the daemon.
    pub fn transfers(&self) -> PathBuf {
        self.top.join("transfers")
    }

    /// The lists of files of the roots that executors get.
    pub fn listings(&self) -> PathBuf {
        self.top.join("listings")
    }

    /// Generated signing keys.
    pub fn keys(&self) -> PathBuf {
        self.top.join("keys")
    }

    pub fn lock(&self, name: &str) -> PathBuf {
        self.top.join("locks").join(name)
    }

    pub fn project_lock(&self, project: &ProjectName) -> PathBuf {
        self.lock(&format!("project-{project}"))
    }

    pub fn runs(&self) -> PathBuf {
        self.top.join("runs")
    }

    /// A run's log, packages and manifest.
    pub fn run(&self, run: i64) -> PathBuf {
        self.runs().join(run.to_string())
    }

    pub fn log(&self, run: i64) -> PathBuf {
        self.run(run).join("log")
    }

    /// What a target's job printed. The unnamed one prints into the run's log.
    pub fn target_log(&self, run: i64, target: &TargetName) -> PathBuf {
        let logs = self.run(run).join("logs");
        if target.is_named() { target.within(&logs) } else { self.log(run) }
    }

    /// A distribution's bare roots and build layers.
    pub fn roots(&self, distribution: &DistributionName) -> PathBuf {
        self.top.join("distributions").join(distribution.as_str())
    }

    /// The bump commits and tags of `land = "local"`, of which there is no other copy.
    pub fn local_repository(&self, project: &ProjectName) -> PathBuf {
        self.top.join("git").join(format!("{project}.git"))
    }

    /// What can be deleted at any time between runs.
    pub fn disposable(&self, project: &ProjectName) -> PathBuf {
        let own = self.project(project);
        if self.is_for_unreviewed_code { own.join("unreviewed") } else { own }
    }

    fn project(&self, project: &ProjectName) -> PathBuf {
        self.top.join("projects").join(project.as_str())
    }

    pub fn mirrors(&self, project: &ProjectName) -> PathBuf {
        self.project(project).join("mirrors")
    }

    pub fn work(&self, project: &ProjectName) -> PathBuf {
        self.disposable(project).join("work")
    }

    /// Kept between builds, for ccache and the like.
    pub fn cache(&self, project: &ProjectName) -> PathBuf {
        self.disposable(project).join("cache")
    }
}
