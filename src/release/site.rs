//! Where a target's job runs: on this machine, in a `root` table's root, or in a distribution's.

use std::collections::BTreeMap;

use anyhow::Result;

use super::session::Session;
use crate::config::build::Build;
use crate::config::root::{Root, Suite};
use crate::config::{Project, Target};
use crate::deb::dpkg;
use crate::model::{ProjectName, TargetName};
use crate::roots::{self, Ready, Wanted};
use crate::sandbox;

pub struct Site {
    pub sandbox: sandbox::Settings,
    /// Without versions and architectures.
    wanted: Vec<String>,
    _roots: Option<Ready>,
}

impl Site {
    /// With today's tables.
    pub fn of(session: Session, project: &Project, target: &Target) -> Result<Self> {
        let tables = &session.config.distributions;
        let suite = target.name.distribution().and_then(|name| Some(&tables.get(name)?.suite));
        Self::new(session, &project.name, &target.name, &target.build, project.root.as_ref(), suite)
    }

    /// Makes the build layer if there is none that fits.
    pub fn new(
        session: Session,
        project: &ProjectName,
        target: &TargetName,
        build: &Build,
        root: Option<&Root>,
        suite: Option<&Suite>,
    ) -> Result<Self> {
        let config = session.config;
        let wanted =
            suite.and_then(|suite| Wanted::new(config, project, target, suite.as_str(), build));
        let obtain = |wanted| roots::obtain(&wanted, session.stop, &mut |line| session.note(line));
        let ready = wanted.map(obtain).transpose()?;
        let mut sandbox = sandbox::Settings::new(config, project, target, build, root);
        sandbox.roots = ready.as_ref().map(|ready| ready.roots.clone());
        let wanted = build.packages.iter().map(|package| package.name().to_owned()).collect();
        Ok(Self { sandbox, wanted, _roots: ready })
    }

    /// The version that the layer has of each of `build.packages`.
    pub fn build_packages(&self) -> BTreeMap<String, String> {
        let Some(roots) = &self.sandbox.roots else { return BTreeMap::new() };
        let installed = dpkg::installed(&roots.layer);
        let all = installed.iter().filter_map(|it| it.get("Package").zip(it.get("Version")));
        let wanted = all.filter(|(name, _)| self.wanted.iter().any(|it| it == name));
        wanted.map(|(name, version)| (name.to_owned(), version.to_owned())).collect()
    }
}
