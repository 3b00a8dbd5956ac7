//! The layout of the state directory.

use std::env;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::values::LocalPath;
use crate::{DistributionName, ProjectName, ReleaseLine, TargetName};

/// The config of the packaged service.
pub const SYSTEM_CONFIG: &str = "/etc/debwright/config.toml";

/// The packaged service's user and group.
pub const SERVICE_ACCOUNT: &str = "debwright";

/// The directory in which debwright keeps its state.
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
    /// Returns the directory for a config without `state_dir`, or `None` if the user has no home.
    pub(super) fn default_for(config: &Path) -> Option<Self> {
        let variable = |name| {
            env::var_os(name)
                .and_then(|list| env::split_paths(&list).next())
                .filter(|path| path.is_absolute())
        };
        variable("STATE_DIRECTORY")
            // A user who reads the service's config must get the same directory as the service.
            .or_else(|| (config == Path::new(SYSTEM_CONFIG)).then(|| "/var/lib/debwright".into()))
            .or_else(|| Some(variable("XDG_STATE_HOME")?.join("debwright")))
            .or_else(|| Some(env::home_dir()?.join(".local/state/debwright")))
            .map(Self::new)
    }

    fn new(top: PathBuf) -> Self {
        Self { top, is_for_unreviewed_code: false }
    }

    /// Returns the same state directory, with separate directories for everything that a build
    /// writes.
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

    /// The directory for files in transit between a client and the daemon.
    pub fn transfers(&self) -> PathBuf {
        self.top.join("transfers")
    }

    /// The directory for the file lists of the roots that are sent to executors.
    pub fn listings(&self) -> PathBuf {
        self.top.join("listings")
    }

    /// The directory for generated signing keys.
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

    /// The directory with a run's log, packages and manifest.
    pub fn run(&self, run: i64) -> PathBuf {
        self.runs().join(run.to_string())
    }

    pub fn log(&self, run: i64) -> PathBuf {
        self.run(run).join("log")
    }

    /// The log of a target's job. The unnamed target writes to the run's log.
    pub fn target_log(&self, run: i64, target: &TargetName) -> PathBuf {
        let logs = self.run(run).join("logs");
        if target.is_named() { target.subdirectory_of(&logs) } else { self.log(run) }
    }

    /// The directory with a distribution's base roots and build layers.
    pub fn roots(&self, distribution: &DistributionName) -> PathBuf {
        self.top.join("distributions").join(distribution.as_str())
    }

    /// The git repository for `land = "local"`. It has the only copy of the bump commits and tags.
    pub fn local_repository(&self, project: &ProjectName) -> PathBuf {
        self.top.join("git").join(format!("{project}.git"))
    }

    /// The directory with the ABI descriptions of a project's releases.
    pub fn abi_descriptions(&self, project: &ProjectName) -> PathBuf {
        self.top.join("abi").join(project.as_str())
    }

    /// The project's directory for files that can be deleted at any time between runs.
    pub fn disposable(&self, project: &ProjectName) -> PathBuf {
        let directory = self.project(project);
        if self.is_for_unreviewed_code { directory.join("unreviewed") } else { directory }
    }

    fn project(&self, project: &ProjectName) -> PathBuf {
        self.top.join("projects").join(project.as_str())
    }

    /// The directory in which `debwright bisect` tests the project's packages.
    pub fn bisection(&self, project: &ProjectName) -> PathBuf {
        self.project(project).join("bisect")
    }

    /// The file that remembers a target's Build-Depends, for work that has no source at hand.
    pub fn build_depends(&self, line: &ReleaseLine, target: &TargetName) -> PathBuf {
        let branch = line.branch.as_ref().map_or("", |branch| branch.as_str());
        let name = format!("{branch}@{target}.json").replace('/', "%");
        self.project(&line.project).join("build-depends").join(name)
    }

    pub fn mirrors(&self, project: &ProjectName) -> PathBuf {
        self.project(project).join("mirrors")
    }

    pub fn work(&self, project: &ProjectName) -> PathBuf {
        self.disposable(project).join("work")
    }

    /// The directory that is kept between builds, for ccache and similar tools.
    pub fn cache(&self, project: &ProjectName) -> PathBuf {
        self.disposable(project).join("cache")
    }
}
