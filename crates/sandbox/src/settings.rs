//! What a project's sandboxes show and hide. It is the only part of the config that they know.

use std::path::{Path, PathBuf};

use debwright_base::process::SYSTEM_PATH;
use debwright_model::config::build::Build;
use debwright_model::config::root::Root;
use debwright_model::config::{Config, SYSTEM_CONFIG};
use debwright_model::{ProjectName, TargetName};
use serde::{Deserialize, Serialize};

use crate::environment::Environment;

#[derive(Clone, Serialize, Deserialize)]
pub struct Settings {
    pub project: ProjectName,
    pub target: TargetName,
    pub environment: Environment,
    /// More of the host to show.
    pub read_only: Vec<PathBuf>,
    pub network: bool,
    /// The directory that is kept between builds.
    pub cache: PathBuf,
    /// What no sandbox may show.
    pub private: Vec<PathBuf>,
    /// `build.sandbox`.
    pub is_enabled: bool,
    /// The `PATH` of `build.env`. The checks find the build's toolchain through it.
    pub toolchain_path: Option<String>,
    pub is_for_unreviewed_code: bool,
}

impl Settings {
    pub fn new(
        config: &Config,
        project: &ProjectName,
        target: &TargetName,
        build: &Build,
        root: Option<&Root>,
    ) -> Self {
        let is_for_unreviewed_code = config.state.is_for_unreviewed_code();
        Self {
            project: project.clone(),
            target: target.clone(),
            environment: Environment::new(config, project, target, root),
            read_only: build.read_only.iter().map(|path| path.to_path_buf()).collect(),
            network: build.network && !is_for_unreviewed_code,
            cache: target.within(&config.state.cache(project)),
            private: private_paths(config),
            is_enabled: build.sandbox || is_for_unreviewed_code,
            toolchain_path: build.search_path(),
            is_for_unreviewed_code,
        }
    }

    /// Where this machine keeps a file that the build sees at `path`.
    pub fn on_host(&self, path: &Path) -> PathBuf {
        if self.read_only.iter().any(|shown| path.starts_with(shown)) {
            return path.to_owned();
        }
        self.environment.build_root().join(path.strip_prefix("/").unwrap_or(path))
    }

    /// A `PATH` for programs that use the release as a client's build would: with the system's tools,
    /// and then those of the project's toolchain.
    pub fn client_path(&self) -> String {
        match &self.toolchain_path {
            Some(path) => format!("{SYSTEM_PATH}:{path}"),
            None => SYSTEM_PATH.to_owned(),
        }
    }
}

const IN_HOME: &[&str] =
    &[".ssh", ".gnupg", ".netrc", ".git-credentials", ".gitconfig", ".config/git"];

/// State, config, credentials, and every file that the config names as a secret.
fn private_paths(config: &Config) -> Vec<PathBuf> {
    let mut paths = vec![config.state.path().to_owned(), config.path.clone()];
    paths.extend(config.secret_files.iter().cloned());
    paths.extend(private_of_this_user());
    paths.iter().map(|path| config.directory().join(path)).collect()
}

/// What is private whatever the config says.
pub fn private_of_this_user() -> Vec<PathBuf> {
    let mut paths = Vec::from_iter(Path::new(SYSTEM_CONFIG).parent().map(PathBuf::from));
    paths.extend(
        ["CREDENTIALS_DIRECTORY", "SSH_AUTH_SOCK"]
            .iter()
            .flat_map(std::env::var_os)
            .map(PathBuf::from)
            .filter(|path| path.is_absolute()),
    );
    paths.extend(
        std::env::home_dir().iter().flat_map(|home| IN_HOME.iter().map(|name| home.join(name))),
    );
    paths
}
