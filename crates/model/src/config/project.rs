//! A `[project.NAME]` table.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use debwright_base::error::Diagnostic;
use serde::Deserialize;

use super::build::Build;
use super::commit::{Commit, Land};
use super::package::Package;
use super::recipe::Recipe;
use super::source::{Header, Source};
use super::target::{On, Target};
use super::values::yes;
use crate::version::{Base, Level, NumberRequest};
use crate::{Channel, DistributionName, ExecutorName, ProjectName, TargetName};

#[derive(Debug, Deserialize, schemars::JsonSchema)]
pub struct Project {
    #[serde(skip)]
    pub name: ProjectName,
    pub schedule: Option<crate::schedule::Line>,
    #[serde(default)]
    pub timezone: crate::schedule::Zone,
    #[serde(default)]
    pub channel: Channel,
    #[serde(default = "yes")]
    pub skip_unchanged: bool,
    #[serde(default)]
    pub distributions: BTreeSet<DistributionName>,
    /// The projects that it is built against.
    #[serde(default)]
    pub needs: BTreeSet<ProjectName>,
    /// Where its jobs run, if not on this machine.
    pub executor: Option<ExecutorName>,
    /// Keys that hold for one distribution, one architecture or one target.
    #[serde(default)]
    pub(super) on: BTreeMap<String, On>,
    pub source: Option<Source>,
    pub version: Option<Header>,
    #[serde(default)]
    pub commit: Commit,
    #[serde(default)]
    pub build: Build,
    pub package: Option<Package>,
    #[serde(default)]
    pub verify: super::verify::Verify,
    pub root: Option<super::root::Root>,
    #[serde(default)]
    pub notes: crate::notes::Settings,
    /// Never empty. A job takes `build`, `package` and `verify` from here.
    #[serde(skip)]
    pub targets: Vec<Target>,
    /// Its own tables, with no `on` table laid over them.
    #[serde(skip)]
    pub recipe: Recipe,
}

impl Project {
    pub fn source(&self) -> Result<&Source> {
        self.need(&self.source, "source", "url")
    }

    pub fn header(&self) -> Result<&Header> {
        self.need(&self.version, "version", "base")
    }

    pub fn package(&self) -> Result<&Package> {
        self.need(&self.package, "package", "maintainer and description")
    }

    pub fn target(&self, name: &TargetName) -> Option<&Target> {
        self.targets.iter().find(|target| target.name == *name)
    }

    /// Where this target's job runs. The target need not be today's.
    pub fn executor_of(&self, name: &TargetName) -> Option<&ExecutorName> {
        self.target(name).map_or(&self.executor, |target| &target.executor).as_ref()
    }

    /// Whether any of its jobs counts towards `parallel_builds`.
    pub fn builds_here(&self) -> bool {
        self.targets.iter().any(|target| target.executor.is_none())
    }

    /// Whether it has all the tables for a release, and the keys for what was asked.
    pub fn check_releasable(&self, ask: NumberRequest) -> Result<()> {
        self.source()?;
        self.package()?;
        let header = self.header()?;
        let problem = match ask.bump {
            None => return Ok(()),
            Some(Level::Revision) if ask.build.is_some() => {
                "--bump revision keeps the build number, so it excludes --build".to_owned()
            }
            Some(Level::Revision) if header.revision_macro.is_none() => {
                "--bump revision needs version.revision_macro in the config".to_owned()
            }
            Some(Level::Revision) => return Ok(()),
            Some(_) if matches!(self.land(), Land::Aside | Land::Local) => format!(
                "with land = \"{}\", --bump major, minor and patch would never reach the branch; raise the base version there",
                self.land()
            ),
            Some(_) if matches!(header.base, Base::Macros(_)) => return Ok(()),
            Some(_) => "--bump major, minor and patch need version.base.macros in the config; any other base is changed where it stands".to_owned(),
        };
        Err(Diagnostic::usage(problem).into())
    }

    pub fn land(&self) -> Land {
        let has_file = self.version.as_ref().is_some_and(|header| header.file.is_some());
        self.commit.land.unwrap_or(if has_file { Land::Push } else { Land::Aside })
    }

    fn need<'a, T>(&self, table: &'a Option<T>, name: &str, keys: &str) -> Result<&'a T> {
        let missing = || {
            Diagnostic::usage(format!(
                "the config needs a [project.{}.{name}] table with {keys}",
                self.name
            ))
        };
        Ok(table.as_ref().ok_or_else(missing)?)
    }
}
