//! A project's recipe: the config tables that determine its packages.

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

/// The tables that determine the packages' bytes, as they are written in the config.
///
/// A plan freezes the recipe, and a tag records its digest. Because the written form is kept, a new
/// default does not change any digest.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Recipe(serde_json::Map<String, serde_json::Value>);

impl Recipe {
    /// Extracts the recipe from a project's table. Only a named target has a `suite`.
    pub(super) fn of(project: &toml::Value, target: &TargetName, suite: Option<&Suite>) -> Self {
        let tables = ["build", "package", "root"].into_iter().filter_map(|name| {
            let table = project.get(name)?.as_table().filter(|table| !table.is_empty())?;
            Some((name.to_owned(), serde_json::to_value(table).ok()?))
        });
        let mut recipe: serde_json::Map<_, _> = tables.collect();
        // The distribution's sources are left out: another mirror gives the same packages, and a
        // source line may contain a password.
        if let Some(suite) = suite {
            recipe.insert("target".to_owned(), target.to_string().into());
            recipe.insert("suite".to_owned(), suite.as_str().into());
        }
        Self(recipe)
    }

    /// Removes a variable from `build.env`.
    pub(super) fn remove_variable(&mut self, name: &str) {
        let env = self.0.get_mut("build").and_then(|build| build.get_mut("env")?.as_object_mut());
        if let Some(env) = env {
            env.retain(|key, _| key.trim() != name);
        }
    }

    /// Returns the part of the recipe that a job needs. The `root` table is left out, because its
    /// sources may contain a password.
    pub fn without_root(&self) -> Self {
        let mut tables = self.0.clone();
        tables.remove("root");
        Self(tables)
    }

    /// The SHA-256 hash of the recipe, which does not depend on the order of the keys.
    pub fn digest(&self) -> String {
        let mut value = serde_json::Value::Object(self.0.clone());
        value.sort_all_objects();
        hex::encode(Sha256::digest(value.to_string()))
    }

    /// Parses the tables, with their placeholders filled in for this version.
    pub fn tables(&self, config_directory: &Path, version: &Version) -> Result<Tables> {
        let mut written = self.0.clone();
        let mut series = None;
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

/// A parsed [`Recipe`].
#[derive(Deserialize)]
pub struct Tables {
    #[serde(default)]
    pub build: Build,
    pub package: Package,
    pub root: Option<Root>,
    /// The distribution's suite, if the target is named.
    pub suite: Option<Suite>,
}
