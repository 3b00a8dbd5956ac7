//! What a project's sandboxes show and hide. It is the only part of the config that they know.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use debwright_base::process::SYSTEM_PATH;
use debwright_model::config::build::Build;
use debwright_model::config::root::Root;
use debwright_model::config::{Config, SYSTEM_CONFIG};
use debwright_model::{ProjectName, TargetName};
use serde::{Deserialize, Serialize};

use crate::binfmt::Binfmt;

#[derive(Clone, Serialize, Deserialize)]
pub struct Settings {
    pub project: ProjectName,
    pub target: TargetName,
    /// From a `root` table.
    pub root: Option<WantedRoot>,
    /// Of a named target, once they have been obtained.
    pub roots: Option<Roots>,
    /// More of the host to show.
    pub read_only: Vec<PathBuf>,
    pub network: bool,
    /// The folder that is kept between builds.
    pub cache: PathBuf,
    /// What no sandbox may show.
    pub private: Vec<PathBuf>,
    /// `build.sandbox`.
    pub is_enabled: bool,
    /// The `PATH` of `build.env`. The checks find the build's toolchain through it.
    pub toolchain_path: Option<String>,
    pub is_for_unreviewed_code: bool,
}

/// What a named target is built and tested in.
#[derive(Clone, Serialize, Deserialize)]
pub struct Roots {
    /// The distribution with the build packages. Its programs are this machine's kind.
    pub layer: PathBuf,
    /// The least that a client has. `None` where this machine cannot start the target's programs.
    pub bare: Option<PathBuf>,
    /// The distribution's package lists and downloads.
    pub apt: PathBuf,
    pub binfmt: Option<Binfmt>,
}

/// Where a root is to lie, and what it is to hold.
#[derive(Clone, Serialize, Deserialize)]
pub struct WantedRoot {
    pub folder: PathBuf,
    pub suite: String,
    pub packages: BTreeSet<String>,
}

impl WantedRoot {
    pub fn new(config: &Config, project: &ProjectName, root: &Root) -> Self {
        let usual = || config.state.path().join("roots").join(project.as_str());
        Self {
            folder: root.path.as_ref().map_or_else(usual, |path| path.to_path_buf()),
            suite: root.suite.to_string(),
            packages: root.packages.iter().map(ToString::to_string).collect(),
        }
    }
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
            roots: None,
            root: root.map(|root| WantedRoot::new(config, project, root)),
            read_only: build.read_only.iter().map(|path| path.to_path_buf()).collect(),
            network: build.network && !is_for_unreviewed_code,
            cache: target.within(&config.state.cache(project)),
            private: private_paths(config),
            is_enabled: build.sandbox || is_for_unreviewed_code,
            toolchain_path: build.search_path(),
            is_for_unreviewed_code,
        }
    }

    /// The top of the system that builds and tests run on: the layer, the root, or else `/`.
    pub fn system_folder(&self) -> &Path {
        let layer = self.roots.as_ref().map(|roots| &roots.layer);
        layer.or(self.root.as_ref().map(|root| &root.folder)).map_or(Path::new("/"), |it| it)
    }

    /// Where this machine keeps a file that the build sees at `path`.
    pub fn on_host(&self, path: &Path) -> PathBuf {
        if self.read_only.iter().any(|shown| path.starts_with(shown)) {
            return path.to_owned();
        }
        self.system_folder().join(path.strip_prefix("/").unwrap_or(path))
    }

    /// A `PATH` for programs that use the release as a client's build would: with the system's tools,
    /// and then those of the project's toolchain.
    pub fn client_path(&self) -> String {
        match &self.toolchain_path {
            Some(path) => format!("{SYSTEM_PATH}:{path}"),
            None => SYSTEM_PATH.to_owned(),
        }
    }

    /// The root that the install test starts from, if that test can run.
    pub fn client_folder(&self) -> Option<&Path> {
        match &self.roots {
            Some(roots) => roots.bare.as_deref(),
            None => self.root.as_ref().map(|root| root.folder.as_path()),
        }
    }

    pub fn is_on_host(&self) -> bool {
        self.root.is_none() && !self.target.is_named()
    }

    /// Whether the target's programs can be started as any other.
    pub fn runs_programs(&self) -> bool {
        self.roots.as_ref().is_none_or(|roots| roots.bare.is_some())
    }
}

const IN_HOME: &[&str] =
    &[".ssh", ".gnupg", ".netrc", ".git-credentials", ".gitconfig", ".config/git"];

/// State, config, credentials, and every file that the config names as a secret.
fn private_paths(config: &Config) -> Vec<PathBuf> {
    let mut paths = vec![config.state.path().to_owned(), config.path.clone()];
    paths.extend(config.secret_files.iter().cloned());
    paths.extend(private_of_this_user());
    paths.iter().map(|path| config.folder().join(path)).collect()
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
