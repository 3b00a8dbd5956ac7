//! What a target's roots are to hold, and where they lie. It is all that they know of the config.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use debwright_base::stop::Stop;
use debwright_model::config::build::Build;
use debwright_model::config::{Config, StateDir};
use debwright_model::{Architecture, DistributionName, ProjectName, TargetName};

use super::generations::Generations;
use crate::Vendor;

pub struct RootSpec {
    /// Has a directory for each suite, and in that one for each architecture.
    top: PathBuf,
    pub(super) suite: String,
    pub(super) vendor: Vendor,
    pub(super) architecture: &'static Architecture,
    /// Whose programs the layer has: this machine's, or the target's for an executor of that kind.
    pub builder: &'static Architecture,
    /// For that architecture and this machine's.
    pub(super) sources: Vec<String>,
    pub(super) packages: BTreeSet<String>,
    /// The build packages of each project that has this target.
    pub(super) lists: Vec<BTreeSet<String>>,
    /// For the programs that make the roots.
    pub(super) sandbox: debwright_sandbox::Settings,
}

impl RootSpec {
    /// `None` for the unnamed target. The suite and the packages need not be today's.
    pub fn new(
        config: &Config,
        project: &ProjectName,
        target: &TargetName,
        suite: &str,
        build: &Build,
    ) -> Option<Self> {
        let (name, architecture) = (target.distribution()?, target.architecture()?);
        let vendor = Vendor::of(name, suite);
        let table = config.distributions.get(name).filter(|it| it.suite.as_str() == suite);
        let mut sources =
            Vec::from_iter(table.iter().flat_map(|it| &it.sources).map(|it| it.to_string()));
        if sources.is_empty() {
            let both = [Architecture::host()].into_iter().chain(target.foreign());
            sources.extend(both.flat_map(|architecture| vendor.sources(suite, architecture)));
        }
        let list = |build: &Build| build.packages.iter().map(ToString::to_string).collect();
        let users = config.projects.values().filter_map(|project| project.target(target));
        Some(Self {
            top: config.state.roots(name),
            suite: suite.to_owned(),
            vendor,
            architecture,
            builder: Architecture::host(),
            sources,
            packages: list(build),
            lists: users.map(|user| list(&user.build)).collect(),
            sandbox: debwright_sandbox::Settings::new(
                config,
                project,
                target,
                &Build::default(),
                None,
            ),
        })
    }

    pub(super) fn is_foreign(&self) -> bool {
        self.architecture != Architecture::host()
    }

    pub(super) fn is_cross(&self) -> bool {
        self.architecture != self.builder
    }

    pub(super) fn directory(&self, architecture: &Architecture) -> PathBuf {
        self.top.join(&self.suite).join(architecture.name)
    }

    pub(super) fn directories_of_all_targets(&self) -> impl Iterator<Item = PathBuf> {
        let all = walkdir::WalkDir::new(self.top.parent().unwrap_or(&self.top));
        all.min_depth(3).max_depth(3).into_iter().flatten().map(walkdir::DirEntry::into_path)
    }

    pub(super) fn apt_directory(&self) -> PathBuf {
        self.directory(self.architecture).join("apt")
    }

    pub(super) fn emulator(&self) -> PathBuf {
        self.directory(self.architecture).join("qemu")
    }

    pub(super) fn missing(&self) -> String {
        let (suite, project) = (&self.suite, &self.sandbox.project);
        let architecture = self.architecture.name;
        format!(
            "there is no bare root of {suite} for {architecture} yet; run `debwright root create {project}`"
        )
    }

    /// Removes the roots of the suites that the distribution had before.
    pub(super) fn prune_other_suites(&self, stop: &Stop) -> Result<()> {
        for suite in std::fs::read_dir(&self.top)?.flatten() {
            let directory = suite.path().join(self.architecture.name);
            if suite.file_name() != *self.suite && directory.exists() {
                Generations::lock(&directory, stop, &mut |_| {})?.prune(|_| false)?;
            }
        }
        Ok(())
    }
}

/// Where the distribution's package lists for this architecture are, for each suite that has roots.
pub fn list_directories(
    state: &StateDir,
    distribution: &DistributionName,
    architecture: &str,
) -> Vec<PathBuf> {
    let suites = std::fs::read_dir(state.roots(distribution)).into_iter().flatten().flatten();
    suites.map(|suite| suite.path().join(architecture).join("apt/lists")).collect()
}
