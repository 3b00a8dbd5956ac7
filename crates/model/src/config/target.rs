//! A project's targets, and how its `on` tables override the settings of each.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::build::Build;
use super::package::{Package, Packager};
use super::recipe::Recipe;
use super::verify::Verify;
use crate::{ExecutorName, TargetName};

/// A project's tables, with the overrides for one target applied.
#[derive(Debug)]
pub struct Target {
    pub name: TargetName,
    pub build: Build,
    pub package: Option<Package>,
    pub verify: Verify,
    pub recipe: Recipe,
    pub executor: Option<ExecutorName>,
}

impl Target {
    /// Returns what makes the target's packages.
    pub fn packager(&self) -> Packager {
        self.package.as_ref().map(|package| package.from).unwrap_or_default()
    }
}

/// Settings that apply only to some of a project's targets. The table is named after a
/// distribution, an architecture or a target: `on.debian13`, `on.arm64` or `on."debian13/arm64"`.
// The inner keys are validated after they have been merged into the project's own tables.
#[derive(Debug, Deserialize, schemars::JsonSchema)]
#[expect(dead_code, reason = "the struct only declares which keys an `on` table may have")]
pub(crate) struct On {
    /// Any keys of the `build` table, which override the project's for these targets.
    ///
    /// Default: none.
    #[schemars(with = "Option<BTreeMap<String, serde_json::Value>>")]
    build: Option<toml::Table>,
    /// Any keys of the `package` table, which override the project's for these targets. `epoch` is
    /// not allowed, because all targets share one version.
    ///
    /// Default: none.
    #[schemars(with = "Option<BTreeMap<String, serde_json::Value>>")]
    package: Option<toml::Table>,
    /// Any keys of the `verify` table, which override the project's for these targets.
    ///
    /// Default: none.
    #[schemars(with = "Option<BTreeMap<String, serde_json::Value>>")]
    verify: Option<toml::Table>,
    /// The name of the `[executor.NAME]` table that runs the jobs of these targets.
    ///
    /// Default: the project's `executor`.
    executor: Option<ExecutorName>,
}

/// Applies the target's `on` tables to a project's table, the most specific last. Each value keeps
/// its span in the file.
///
/// Also returns the conflicts, each as the dotted path of a key in the project and a message.
pub(crate) fn merged<'a>(
    project: &DeTable<'a>,
    target: &TargetName,
) -> (DeTable<'a>, Vec<(String, String)>) {
    let mut table = project.clone();
    let on = table.remove("on");
    let on = on.iter().flat_map(|on| on.get_ref().as_table()).flatten();
    let on =
        on.filter_map(|(key, overrides)| Some((key.get_ref(), overrides.get_ref().as_table()?)));
    let mut matching: Vec<_> = on.filter(|(key, _)| target.matches(key)).collect();
    matching.sort_by_key(|(key, _)| key.contains('/'));

    let mut problems = Vec::new();
    // Maps each key that a distribution's or architecture's table sets to that table and the value.
    let mut set_by: BTreeMap<String, (&str, Option<toml::Value>)> = BTreeMap::new();
    let mut clashes = BTreeMap::new();
    for (name, overrides) in matching {
        // Any other key has already been reported as unknown.
        let known: DeTable = ["build", "package", "verify", "executor"]
            .into_iter()
            .filter_map(|key| overrides.get_key_value(key))
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect();
        apply_overrides(&mut table, &known, "", &mut |key, value| {
            let value = to_value(value);
            if is_epoch(key) {
                let message = "all targets share one version, so `epoch` cannot be set in `on`";
                problems.push((format!("on.{name}.{key}"), message.to_owned()));
            } else if name.contains('/') {
                clashes.remove(key);
            } else if let Some((other, other_value)) =
                set_by.insert(key.to_owned(), (name, value.clone()))
                && other_value != value
            {
                let message = format!(
                    "on.{other} sets {key} too, and neither table is more specific; set the value \
                     in on.\"{target}\""
                );
                clashes.insert(key.to_owned(), (format!("on.{name}.{key}"), message));
            }
        });
    }
    problems.extend(clashes.into_values());
    (table, problems)
}

/// Whether a dotted path names the epoch of the `package` table or of a single package.
fn is_epoch(key: &str) -> bool {
    key == "package.epoch" || (key.starts_with("package.packages.") && key.ends_with(".epoch"))
}

/// Converts a value with spans into a plain TOML value.
pub(crate) fn to_value(value: &Spanned<DeValue>) -> Option<toml::Value> {
    toml::Value::deserialize(toml::de::ValueDeserializer::from(value.clone())).ok()
}

/// Merges tables key by key, and replaces all other values. Calls `on_set` with the dotted path of
/// each value that it sets.
pub(super) fn apply_overrides<'a>(
    base: &mut DeTable<'a>,
    overrides: &DeTable<'a>,
    path: &str,
    on_set: &mut dyn FnMut(&str, &Spanned<DeValue>),
) {
    for (key, value) in overrides {
        let path = if path.is_empty() { key.to_string() } else { format!("{path}.{key}") };
        // A variable such as `{ file = "token" }` is a single value, although it is a table.
        let is_variable = path.starts_with("build.env.");
        let inner = if is_variable { None } else { value.get_ref().as_table() };
        let Some(inner) = inner else {
            on_set(&path, value);
            base.remove(key);
            base.insert(key.clone(), value.clone());
            continue;
        };
        let empty = || Spanned::new(value.span(), DeValue::Table(DeTable::new()));
        if let DeValue::Table(table) = base.entry(key.clone()).or_insert_with(empty).get_mut() {
            apply_overrides(table, inner, &path, on_set);
        }
    }
}
