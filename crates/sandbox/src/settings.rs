//! The settings that decide what a project's sandboxes show and hide.

use std::env;
use std::path::{Path, PathBuf};

use debwright_base::process::SYSTEM_PATH;
use debwright_model::config::build::Build;
use debwright_model::config::root::Root;
use debwright_model::config::{Config, SYSTEM_CONFIG};
use debwright_model::{ProjectName, TargetName};
use serde::{Deserialize, Serialize};

use crate::environment::Environment;

/// The part of the config that the sandboxes of one target depend on.
#[derive(Clone, Serialize, Deserialize)]
pub struct Settings {
    pub project: ProjectName,
    pub target: TargetName,
    pub environment: Environment,
    /// Additional host paths that commands can read.
    pub read_only: Vec<PathBuf>,
    /// Whether the build shares the host's network.
    pub network: bool,
    /// The directory that is kept between builds.
    pub cache: PathBuf,
    /// The paths that no sandbox may show.
    pub private: Vec<PathBuf>,
    /// The value of `build.sandbox`. It is always true for unreviewed code.
    pub is_enabled: bool,
    /// The `PATH` from `build.env`. The gates use it to find the build's toolchain.
    pub toolchain_path: Option<String>,
    /// The variables from `build.env` that select the compiler and the headers that it finds.
    pub compiler_variables: Vec<(String, String)>,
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
            cache: target.subdirectory_of(&config.state.cache(project)),
            private: private_paths(config),
            is_enabled: build.sandbox || is_for_unreviewed_code,
            toolchain_path: build.search_path(),
            compiler_variables: build.compiler_variables(),
            is_for_unreviewed_code,
        }
    }

    /// Returns the host path of a file that the build sees at `path`.
    pub fn on_host(&self, path: &Path) -> PathBuf {
        if self.read_only.iter().any(|visible| path.starts_with(visible)) {
            return path.to_owned();
        }
        self.environment.build_root().join(path.strip_prefix("/").unwrap_or(path))
    }

    /// Returns a `PATH` for programs that use the release as a client's build would. The system's
    /// tools come before the project's toolchain.
    pub fn client_path(&self) -> String {
        match &self.toolchain_path {
            Some(path) => format!("{SYSTEM_PATH}:{path}"),
            None => SYSTEM_PATH.to_owned(),
        }
    }
}

const PRIVATE_IN_HOME: &[&str] =
    &[".ssh", ".gnupg", ".netrc", ".git-credentials", ".gitconfig", ".config/git"];

/// Returns the paths of the state, the config, the credentials, and every file that the config
/// names as a secret.
fn private_paths(config: &Config) -> Vec<PathBuf> {
    let mut paths = vec![config.state.path().to_owned(), config.path.clone()];
    paths.extend(config.secret_files.iter().cloned());
    paths.extend(private_user_paths());
    paths.iter().map(|path| config.directory().join(path)).collect()
}

/// Returns the paths that are private regardless of the config.
pub fn private_user_paths() -> Vec<PathBuf> {
    let mut paths = Vec::new();
    if let Some(config_directory) = Path::new(SYSTEM_CONFIG).parent() {
        paths.push(config_directory.to_owned());
    }
    paths.extend(
        ["CREDENTIALS_DIRECTORY", "SSH_AUTH_SOCK"]
            .iter()
            .filter_map(env::var_os)
            .map(PathBuf::from)
            .filter(|path| path.is_absolute()),
    );
    if let Some(home) = env::home_dir() {
        paths.extend(PRIVATE_IN_HOME.iter().map(|name| home.join(name)));
    }
    paths
}
