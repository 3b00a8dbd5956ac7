//! The tables that shape a project's packages.

use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::build::Build;
use super::package::Package;
use super::root::{Root, Suite};
use super::series::{self, Series};
use super::values;
use crate::TargetName;
use crate::version::Version;

/// The tables that shape the packages' bytes, as written. A plan freezes them, and a tag records
/// their digest. Keeping the written form means that a new default changes no digest.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Recipe(serde_json::Map<String, serde_json::Value>);

impl Recipe {
    pub(super) fn of(project: &toml::Value, target: &TargetName, suite: Option<&Suite>) -> Self {
        let tables = ["build", "package", "root"].into_iter().filter_map(|name| {
            let table = project.get(name)?.as_table().filter(|table| !table.is_empty())?;
            Some((name.to_owned(), serde_json::to_value(table).ok()?))
        });
        let mut recipe = serde_json::Map::from_iter(tables);
        // Not the sources: another mirror gives the same packages, and a line may hold a password.
        if let Some(suite) = suite {
            recipe.insert("target".to_owned(), target.to_string().into());
            recipe.insert("suite".to_owned(), suite.as_str().into());
        }
        Self(recipe)
    }

    pub(super) fn remove_variable(&mut self, name: &str) {
        let env = self.0.get_mut("build").and_then(|build| build.get_mut("env")?.as_object_mut());
        env.into_iter().for_each(|env| env.retain(|key, _| key.trim() != name));
    }

    /// All that a job needs of it. A root's sources may hold a password.
    pub fn without_root(&self) -> Self {
        let mut tables = self.0.clone();
        tables.remove("root");
        Self(tables)
    }

    pub fn digest(&self) -> String {
        let mut value = serde_json::Value::Object(self.0.clone());
        value.sort_all_objects();
        hex::encode(Sha256::digest(value.to_string()))
    }

    /// As they hold for a release of this version.
    pub fn tables(&self, config_directory: &Path, version: &Version) -> Result<Tables> {
        let (mut written, mut series) = (self.0.clone(), None);
        if let Some(package) = written.get_mut("package") {
            series = Series::of(package, version);
            series::fill_table(package, version);
        }
        let read = || serde_json::from_value::<Tables>(written.into());
        let mut tables = values::relative_to(config_directory, read)
            .context("cannot read the plan's build and package tables")?;
        tables.package.series = series;
        Ok(tables)
    }
}

/// A [`Recipe`], read.
#[derive(Deserialize)]
pub struct Tables {
    #[serde(default)]
    pub build: Build,
    pub package: Package,
    pub root: Option<Root>,
    /// Of a named target.
    pub suite: Option<Suite>,
}
