//! What a target's job runs in: its machine's own system, a `root` table's root, or a distribution's.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use debwright_deb::roots::{self, HeldRoots, RootSpec};
use debwright_deb::system;
use debwright_model::config::build::Build;
use debwright_model::config::root::{Root, Suite};
use debwright_model::config::{Config, Project, Tables, Target};
use debwright_model::{Architecture, ProjectName, TargetName};
use debwright_sandbox::Environment;

use crate::planning::plan::Plan;
use crate::session::Session;

pub struct PreparedEnvironment {
    pub sandbox: debwright_sandbox::Settings,
    /// Without versions and architectures.
    wanted: Vec<String>,
    _roots: Option<HeldRoots>,
}

/// All that a site depends on, but for the machine that is to use it.
#[derive(Clone)]
pub struct EnvironmentSpec {
    pub project: ProjectName,
    pub target: TargetName,
    pub build: Build,
    root: Option<Root>,
    suite: Option<Suite>,
}

impl EnvironmentSpec {
    /// With no root of any kind, and no table.
    pub fn bare(project: &ProjectName, target: &TargetName) -> Self {
        Self {
            project: project.clone(),
            target: target.clone(),
            build: Build::default(),
            root: None,
            suite: None,
        }
    }

    /// With today's tables.
    pub fn today(config: &Config, project: &Project, target: &Target) -> Self {
        let table = target.name.distribution().and_then(|name| config.distributions.get(name));
        let (root, suite) = (project.root.clone(), table.map(|table| table.suite.clone()));
        Self { build: target.build.clone(), root, suite, ..Self::bare(&project.name, &target.name) }
    }

    /// With the tables that the plan has frozen.
    pub fn planned(
        config: &Config,
        project: &Project,
        plan: &Plan,
        name: &TargetName,
    ) -> Result<Self> {
        let Tables { build, root, suite, .. } =
            plan.target(name)?.recipe.tables(config.directory(), &plan.version)?;
        Ok(Self { build, root, suite, ..Self::bare(&project.name, name) })
    }

    /// Without a named target's roots.
    pub fn sandbox(&self, config: &Config) -> debwright_sandbox::Settings {
        debwright_sandbox::Settings::new(
            config,
            &self.project,
            &self.target,
            &self.build,
            self.root.as_ref(),
        )
    }

    /// For a machine of the kind `builder`. Makes the build layer if there is none that fits.
    pub fn site(
        &self,
        session: Session,
        builder: &'static Architecture,
    ) -> Result<PreparedEnvironment> {
        let (config, mut sandbox) = (session.config, self.sandbox(session.config));
        let host = Architecture::host();
        ensure!(
            builder == host
                || sandbox.environment.is_host()
                || self.target.architecture() == Some(builder),
            "that machine is {0}, so it can take only targets for {0}; all other roots are for {1} machines, as this one is",
            builder.name,
            host.name
        );
        let suite = self.suite.as_ref().map(Suite::as_str);
        let mut wanted = suite
            .and_then(|it| RootSpec::new(config, &self.project, &self.target, it, &self.build));
        wanted.iter_mut().for_each(|wanted| wanted.builder = builder);
        let obtain = |wanted| roots::obtain(&wanted, session.stop, &mut |line| session.note(line));
        let ready = wanted.map(obtain).transpose()?;
        if let Some(ready) = &ready {
            sandbox.environment = Environment::Managed(Some(ready.roots.clone()));
        }
        let wanted = self.build.packages.iter().map(|package| package.name().to_owned()).collect();
        Ok(PreparedEnvironment { sandbox, wanted, _roots: ready })
    }
}

impl PreparedEnvironment {
    /// The version that the layer has of each of `build.packages`.
    pub fn build_packages(&self) -> BTreeMap<String, String> {
        let Some(roots) = self.sandbox.environment.managed_roots() else { return BTreeMap::new() };
        let installed = system::installed(&roots.layer);
        let wanted = installed.into_iter().filter(|package| self.wanted.contains(&package.name));
        wanted.map(|package| (package.name, package.version.to_string())).collect()
    }
}
