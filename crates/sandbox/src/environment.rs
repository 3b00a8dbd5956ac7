//! The system that a target is built and tested in.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use debwright_model::config::Config;
use debwright_model::config::root::Root;
use debwright_model::{ProjectName, TargetName};
use serde::{Deserialize, Serialize};

use crate::binfmt::Binfmt;

#[derive(Clone, Serialize, Deserialize)]
pub enum Environment {
    /// The system of the machine that runs the job. Nothing is installed into it.
    Host,
    /// The one root of a project's `root` table. It serves both the build and the install test.
    Prebuilt(PrebuiltRoot),
    /// The roots that debwright keeps for one of `distributions`. They are `None` until they have
    /// been obtained, because they depend on the machine that takes the job.
    Managed(Option<ManagedRoots>),
}

/// Where a `root` table's root is, and what it must contain.
#[derive(Clone, Serialize, Deserialize)]
pub struct PrebuiltRoot {
    pub directory: PathBuf,
    pub suite: String,
    pub packages: BTreeSet<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ManagedRoots {
    /// The distribution with the build packages. Its programs are for the machine that builds.
    pub layer: PathBuf,
    /// The minimal system that a client has. `None` if the target's programs cannot run here.
    pub base: Option<PathBuf>,
    /// The distribution's package lists and downloads.
    pub mirror: PathBuf,
    pub binfmt: Option<Binfmt>,
}

impl Environment {
    pub fn new(
        config: &Config,
        project: &ProjectName,
        target: &TargetName,
        root: Option<&Root>,
    ) -> Self {
        match root {
            _ if target.is_named() => Self::Managed(None),
            Some(root) => Self::Prebuilt(PrebuiltRoot::new(config, project, root)),
            None => Self::Host,
        }
    }

    pub fn is_host(&self) -> bool {
        matches!(self, Self::Host)
    }

    pub fn is_managed(&self) -> bool {
        matches!(self, Self::Managed(_))
    }

    pub fn managed_roots(&self) -> Option<&ManagedRoots> {
        match self {
            Self::Managed(roots) => roots.as_ref(),
            Self::Host | Self::Prebuilt(_) => None,
        }
    }

    /// The top of the system that has the compiler and the build dependencies.
    pub fn build_root(&self) -> &Path {
        match self {
            Self::Host | Self::Managed(None) => Path::new("/"),
            Self::Prebuilt(root) => &root.directory,
            Self::Managed(Some(roots)) => &roots.layer,
        }
    }

    /// The root that the install test starts from, if that test can run.
    pub fn client_root(&self) -> Option<&Path> {
        match self {
            Self::Host => None,
            Self::Prebuilt(root) => Some(&root.directory),
            Self::Managed(roots) => roots.as_ref()?.base.as_deref(),
        }
    }

    /// Whether the target's programs can be started, natively or through an emulator.
    pub fn runs_programs(&self) -> bool {
        self.managed_roots().is_none_or(|roots| roots.base.is_some())
    }

    /// The name that messages use for this environment.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Host => "this machine",
            Self::Prebuilt(_) => "the root",
            Self::Managed(_) => "the distribution",
        }
    }
}

impl PrebuiltRoot {
    pub fn new(config: &Config, project: &ProjectName, root: &Root) -> Self {
        let default = || config.state.path().join("roots").join(project.as_str());
        Self {
            directory: root.path.as_ref().map_or_else(default, |path| path.to_path_buf()),
            suite: root.suite.to_string(),
            packages: root.packages.iter().map(ToString::to_string).collect(),
        }
    }
}
