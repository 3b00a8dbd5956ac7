//! Describes what a target's roots must contain and where they are stored. The modules for managed
//! roots see the config only through this description.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use debwright_base::error::Diagnostic;
use debwright_base::fs;
use debwright_base::stop::Stop;
use debwright_model::config::build::Build;
use debwright_model::config::package::Packager;
use debwright_model::config::{Config, Project, StateDir, Target};
use debwright_model::{Architecture, DistributionName, ProjectName, TargetName};
use debwright_payload::tree::directory_of;
use walkdir::{DirEntry, WalkDir};

use super::generations::Generations;
use crate::Vendor;

/// The specification of a named target's managed roots.
#[derive(Clone)]
pub struct RootSpec {
    /// The distribution's directory. It has a subdirectory for each suite, which has a subdirectory
    /// for each architecture.
    pub(super) top: PathBuf,
    pub(super) suite: String,
    pub(super) vendor: Vendor,
    pub(super) architecture: &'static Architecture,
    /// The architecture of the build layer's programs. This is the host's, or the target's if an
    /// executor of that architecture builds.
    pub builder: &'static Architecture,
    /// The lines of `sources.list`, for the target's architecture and the host's.
    pub(super) sources: Vec<String>,
    pub(super) contents: LayerContents,
    /// The layer's contents for each project that has this target.
    pub(super) contents_in_use: Vec<LayerContents>,
    /// The sandbox settings for the programs that create the roots.
    pub(super) sandbox: debwright_sandbox::Settings,
}

/// What a project needs in its build layer.
#[derive(Clone, Default)]
pub struct LayerContents {
    pub(super) packages: BTreeSet<String>,
    /// The entries of Build-Depends that the distribution has to meet.
    pub(super) build_depends: Vec<String>,
}

impl LayerContents {
    /// Adds the tools of the project's packaging to `build.packages`.
    pub fn new(build: &Build, packager: Packager, build_depends: &[String]) -> Self {
        let mut packages: BTreeSet<_> = build.packages.iter().map(ToString::to_string).collect();
        let (tools, build_depends): (&[&str], _) = match packager {
            Packager::Debwright => (&[], Vec::new()),
            Packager::Debian => (&["fakeroot"], build_depends.to_vec()),
            Packager::CPack => (&["cmake", "file"], Vec::new()),
        };
        let is_missing = |tool: &&&str| build.packages.iter().all(|spec| spec.name() != **tool);
        packages.extend(tools.iter().filter(is_missing).map(ToString::to_string));
        Self { packages, build_depends }
    }

    /// Returns the contents that the config asks for, with the Build-Depends of the last plan.
    pub fn current(state: &StateDir, project: &Project, target: &Target) -> Self {
        let remembered = std::fs::read(state.build_depends(&project.line(), &target.name)).ok();
        let entries: Option<Vec<_>> =
            remembered.and_then(|json| serde_json::from_slice(&json).ok());
        Self::new(&target.build, target.packager(), &entries.unwrap_or_default())
    }

    /// Stores the Build-Depends for [`Self::current`].
    pub fn remember(&self, state: &StateDir, project: &Project, target: &TargetName) -> Result<()> {
        let path = state.build_depends(&project.line(), target);
        fs::create_dir(directory_of(&path), 0o700)?;
        fs::write_atomic(&path, &serde_json::to_vec(&self.build_depends)?, 0o600)
    }
}

impl RootSpec {
    /// Returns `None` for the unnamed target. The suite and the packages may differ from those in
    /// the current config.
    pub fn new(
        config: &Config,
        project: &ProjectName,
        target: &TargetName,
        suite: &str,
        contents: LayerContents,
    ) -> Option<Self> {
        let name = target.distribution()?;
        let architecture = target.architecture()?;
        let vendor = Vendor::of(name, suite);

        let mut sources: Vec<_> = match config.distributions.get(name) {
            Some(table) if table.suite.as_str() == suite => {
                table.sources.iter().map(ToString::to_string).collect()
            }
            _ => Vec::new(),
        };
        if sources.is_empty() {
            let architectures = [Architecture::host()].into_iter().chain(target.foreign());
            sources
                .extend(architectures.flat_map(|architecture| vendor.sources(suite, architecture)));
        }

        let lines = config.lines_in_order().into_iter();
        let contents_in_use = lines.filter_map(|line| {
            Some(LayerContents::current(&config.state, line, line.target(target)?))
        });
        Some(Self {
            top: config.state.roots(name),
            suite: suite.to_owned(),
            vendor,
            architecture,
            builder: Architecture::host(),
            sources,
            contents,
            contents_in_use: contents_in_use.collect(),
            sandbox: debwright_sandbox::Settings::new(
                config,
                project,
                target,
                &Build::default(),
                None,
            ),
        })
    }

    /// Whether the target's architecture differs from the host's.
    pub(super) fn is_foreign(&self) -> bool {
        self.architecture != Architecture::host()
    }

    /// Whether the target's architecture differs from the builder's.
    pub(super) fn is_cross(&self) -> bool {
        self.architecture != self.builder
    }

    /// Returns the directory that contains the generations for this architecture.
    pub(super) fn directory(&self, architecture: &Architecture) -> PathBuf {
        self.top.join(&self.suite).join(architecture.name)
    }

    pub(super) fn directories_of_all_targets(&self) -> impl Iterator<Item = PathBuf> {
        let all = WalkDir::new(self.top.parent().unwrap_or(&self.top));
        all.min_depth(3).max_depth(3).into_iter().flatten().map(DirEntry::into_path)
    }

    pub(super) fn apt_directory(&self) -> PathBuf {
        self.directory(self.architecture).join("apt")
    }

    pub(super) fn emulator(&self) -> PathBuf {
        self.directory(self.architecture).join("qemu")
    }

    /// Returns the error for a base root that has not been created.
    pub(super) fn missing_base_root(&self) -> Diagnostic {
        let suite = &self.suite;
        let architecture = self.architecture.name;
        Diagnostic::new(format!("there is no base root of {suite} for {architecture} yet"))
            .hint(format!("run `debwright root create {}`", self.sandbox.project))
    }

    /// Removes the roots of the distribution's previous suites.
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

/// Returns the directories of the distribution's package lists for this architecture, one for each
/// suite that has roots.
pub fn list_directories(
    state: &StateDir,
    distribution: &DistributionName,
    architecture: &str,
) -> Vec<PathBuf> {
    let suites = std::fs::read_dir(state.roots(distribution)).into_iter().flatten().flatten();
    suites.map(|suite| suite.path().join(architecture).join("apt/lists")).collect()
}
