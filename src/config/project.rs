//! A `[project.NAME]` table.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::build::Build;
use super::commit::Commit;
use super::package::Package;
use super::source::{Header, Source};
use super::values::{self, yes};
use crate::base::error::Usage;
use crate::model::{Channel, ProjectName};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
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
    #[serde(skip)]
    pub recipe: Recipe,
}

impl Project {
    pub fn source(&self) -> Result<&Source> {
        self.need(&self.source, "source", "url")
    }

    pub fn header(&self) -> Result<&Header> {
        self.need(&self.version, "version", "file, macro and base")
    }

    pub fn package(&self) -> Result<&Package> {
        self.need(&self.package, "package", "maintainer and description")
    }

    /// Whether it has all the tables for a release, and the keys for what was asked.
    pub fn check_releasable(&self, ask: crate::version::Ask) -> Result<()> {
        self.source()?;
        self.package()?;
        Ok(ask.check(self.header()?.macros())?)
    }

    fn need<'a, T>(&self, table: &'a Option<T>, name: &str, keys: &str) -> Result<&'a T> {
        let missing = || {
            Usage(format!("the config needs a [project.{}.{name}] table with {keys}", self.name))
        };
        Ok(table.as_ref().ok_or_else(missing)?)
    }
}

/// The tables that shape the packages' bytes, as written. A plan freezes them, and a tag records
/// their digest. Keeping the written form means that a new default changes no digest.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Recipe(serde_json::Map<String, serde_json::Value>);

impl Recipe {
    pub(super) fn of(project: &toml::Value) -> Self {
        let tables = ["build", "package", "root"].into_iter().filter_map(|name| {
            let table = project.get(name)?.as_table().filter(|table| !table.is_empty())?;
            Some((name.to_owned(), serde_json::to_value(table).ok()?))
        });
        Self(tables.collect())
    }

    pub fn digest(&self) -> String {
        let mut value = serde_json::Value::Object(self.0.clone());
        value.sort_all_objects();
        hex::encode(Sha256::digest(value.to_string()))
    }

    /// A project that has only these tables.
    pub fn thaw(&self, name: &ProjectName, config_folder: &std::path::Path) -> Result<Project> {
        let value = serde_json::Value::Object(self.0.clone());
        let project = values::relative_to(config_folder, || serde_json::from_value(value));
        Ok(Project {
            name: name.clone(),
            recipe: self.clone(),
            ..project.context("cannot read the plan's build and package tables")?
        })
    }
}
