//! Prepares the environment of a target's job: the host, a prebuilt root, or managed roots.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use debwright_deb::roots::{self, HeldRoots, LayerContents, RootSpec};
use debwright_deb::system;
use debwright_model::config::build::Build;
use debwright_model::config::root::{Root, Suite};
use debwright_model::config::{Config, Project, Tables, Target};
use debwright_model::{Architecture, ProjectName, TargetName};
use debwright_sandbox::{Environment, Settings};

use crate::planning::plan::Plan;
use crate::session::Session;

/// An environment that is ready for a job. Its managed roots are kept for as long as it exists.
pub struct PreparedEnvironment {
    pub sandbox: Settings,
    /// The names in `build.packages`, without versions and architectures.
    package_names: Vec<String>,
    _roots: Option<HeldRoots>,
}

/// Everything that determines an environment, except for the machine that is going to use it.
#[derive(Clone)]
pub struct EnvironmentSpec {
    pub project: ProjectName,
    pub target: TargetName,
    pub build: Build,
    pub layer: LayerContents,
    root: Option<Root>,
    suite: Option<Suite>,
}

impl EnvironmentSpec {
    /// Returns a spec with no root and with default build settings.
    pub(crate) fn without_root(project: &ProjectName, target: &TargetName) -> Self {
        Self {
            project: project.clone(),
            target: target.clone(),
            build: Build::default(),
            layer: LayerContents::default(),
            root: None,
            suite: None,
        }
    }

    /// Returns the spec that the current config defines.
    pub fn current(config: &Config, project: &Project, target: &Target) -> Self {
        let table = target.name.distribution().and_then(|name| config.distributions.get(name));
        let root = project.root.clone();
        let suite = table.map(|table| table.suite.clone());
        Self {
            build: target.build.clone(),
            layer: LayerContents::current(&config.state, project, target),
            root,
            suite,
            ..Self::without_root(&project.name, &target.name)
        }
    }

    /// Returns the spec that the plan has fixed.
    pub fn planned(
        config: &Config,
        project: &Project,
        plan: &Plan,
        name: &TargetName,
    ) -> Result<Self> {
        let target = plan.target(name)?;
        let Tables { build, package, root, suite } =
            target.recipe.tables(config.directory(), &plan.version)?;
        let layer =
            LayerContents::new(&build, package.from, &target.unmet_by_needs(&plan.build_depends));
        Ok(Self { build, layer, root, suite, ..Self::without_root(&project.name, name) })
    }

    /// Returns the sandbox settings. They lack the managed roots, which [`Self::prepare`] adds.
    pub fn sandbox(&self, config: &Config) -> Settings {
        Settings::new(config, &self.project, &self.target, &self.build, self.root.as_ref())
    }

    /// Describes the target's managed roots, if it has any.
    pub(crate) fn managed_roots(&self, config: &Config) -> Option<RootSpec> {
        let suite = self.suite.as_ref()?.as_str();
        RootSpec::new(config, &self.project, &self.target, suite, self.layer.clone())
    }

    /// Prepares the environment for a machine with the architecture `builder`. Creates the build
    /// layer if no suitable layer exists.
    pub fn prepare(
        &self,
        session: Session,
        builder: &'static Architecture,
    ) -> Result<PreparedEnvironment> {
        let config = session.config;
        let mut sandbox = self.sandbox(session.config);
        let host = Architecture::host();
        ensure!(
            builder == host
                || sandbox.environment.is_host()
                || self.target.architecture() == Some(builder),
            "that machine is {0}, so it can build only targets for {0}; the roots of all other \
             targets are made for {1}, the architecture of this machine",
            builder.name,
            host.name
        );

        let mut held_roots = None;
        if let Some(mut spec) = self.managed_roots(config) {
            spec.builder = builder;
            let obtained = roots::obtain(&spec, session.stop, &mut |line| session.note(line))?;
            sandbox.environment = Environment::Managed(Some(obtained.roots.clone()));
            held_roots = Some(obtained);
        }
        let package_names =
            self.build.packages.iter().map(|package| package.name().to_owned()).collect();
        Ok(PreparedEnvironment { sandbox, package_names, _roots: held_roots })
    }
}

impl PreparedEnvironment {
    /// Returns the version of each of `build.packages` in the build layer.
    pub fn build_packages(&self) -> BTreeMap<String, String> {
        let Some(roots) = self.sandbox.environment.managed_roots() else { return BTreeMap::new() };
        let installed = system::installed(&roots.layer);
        let wanted =
            installed.into_iter().filter(|package| self.package_names.contains(&package.name));
        wanted.map(|package| (package.name, package.version.to_string())).collect()
    }
}
