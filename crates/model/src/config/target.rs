//! A project's targets, and how its `on` tables change each of them.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::build::Build;
use super::package::Package;
use super::recipe::Recipe;
use super::verify::Verify;
use crate::{ExecutorName, TargetName};

/// A project's tables as they hold for one target.
#[derive(Debug)]
pub struct Target {
    pub name: TargetName,
    pub build: Build,
    pub package: Option<Package>,
    pub verify: Verify,
    pub recipe: Recipe,
    pub executor: Option<ExecutorName>,
}

/// An `on` table. Its keys are checked once it is laid over the project's own tables.
#[derive(Debug, Deserialize, schemars::JsonSchema)]
#[expect(dead_code, reason = "it only says which tables there may be")]
pub struct On {
    #[schemars(with = "Option<BTreeMap<String, serde_json::Value>>")]
    build: Option<toml::Table>,
    #[schemars(with = "Option<BTreeMap<String, serde_json::Value>>")]
    package: Option<toml::Table>,
    #[schemars(with = "Option<BTreeMap<String, serde_json::Value>>")]
    verify: Option<toml::Table>,
    executor: Option<ExecutorName>,
}

/// A project's table with the target's `on` tables laid over it, the narrowest last. Each value
/// keeps its place in the file. The messages come with the dotted path of a key in the project.
pub fn merged<'a>(
    project: &DeTable<'a>,
    target: &TargetName,
) -> (DeTable<'a>, Vec<(String, String)>) {
    let mut table = project.clone();
    let on = table.remove("on");
    let on = on.iter().flat_map(|on| on.get_ref().as_table()).flatten();
    let on = on.filter_map(|(key, over)| Some((key.get_ref(), over.get_ref().as_table()?)));
    let mut fitting = Vec::from_iter(on.filter(|(key, _)| target.answers_to(key)));
    fitting.sort_by_key(|(key, _)| key.contains('/'));

    let mut problems = Vec::new();
    // For each key that a distribution's or an architecture's table sets: that table, and the value.
    let mut set: BTreeMap<String, (&str, Option<toml::Value>)> = BTreeMap::new();
    let mut clashes = BTreeMap::new();
    for (name, over) in fitting {
        // Any other key has been named as unknown.
        let known = ["build", "package", "verify", "executor"].map(|key| over.get_key_value(key));
        let over = known.into_iter().flatten().map(|(key, value)| (key.clone(), value.clone()));
        let over = DeTable::from_iter(over);
        lay_over(&mut table, &over, "", &mut |key, value| {
            let value = written(value);
            if key == "package.epoch"
                || (key.starts_with("package.packages.") && key.ends_with(".epoch"))
            {
                let message = "all targets share one version, so `epoch` cannot be set in `on`";
                problems.push((format!("on.{name}.{key}"), message.to_owned()));
            } else if name.contains('/') {
                clashes.remove(key);
            } else if let Some((other, theirs)) = set.insert(key.to_owned(), (name, value.clone()))
                && theirs != value
            {
                let message = format!(
                    "on.{other} sets {key} too, and neither is narrower; say in on.\"{target}\" which holds there"
                );
                clashes.insert(key.to_owned(), (format!("on.{name}.{key}"), message));
            }
        });
    }
    problems.extend(clashes.into_values());
    (table, problems)
}

pub fn written(value: &Spanned<DeValue>) -> Option<toml::Value> {
    toml::Value::deserialize(toml::de::ValueDeserializer::from(value.clone())).ok()
}

/// Tables are merged key by key, and all else is replaced. `on_set` hears of each value.
fn lay_over<'a>(
    base: &mut DeTable<'a>,
    over: &DeTable<'a>,
    path: &str,
    on_set: &mut dyn FnMut(&str, &Spanned<DeValue>),
) {
    for (key, value) in over {
        let path = if path.is_empty() { key.to_string() } else { format!("{path}.{key}") };
        // A variable that is written as a table is one value: where its text comes from.
        let inner = value.get_ref().as_table().filter(|_| !path.starts_with("build.env."));
        let Some(inner) = inner else {
            on_set(&path, value);
            base.remove(key);
            base.insert(key.clone(), value.clone());
            continue;
        };
        let empty = || Spanned::new(value.span(), DeValue::Table(DeTable::new()));
        if let DeValue::Table(table) = base.entry(key.clone()).or_insert_with(empty).get_mut() {
            lay_over(table, inner, &path, on_set);
        }
    }
}
