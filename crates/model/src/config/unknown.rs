//! Keys that no table has, and the ones that were probably meant.

use std::ops::Range;

use serde_ignored::Path;
use serde_json::Value;
use toml::de::{DeTable, DeValue};

/// A test holds it to the types, so it is the list of every table's keys.
const SCHEMA: &str = include_str!("../../../../docs/schemas/config.json");

/// A key as the names and indexes that lead to it.
pub struct UnknownKey(Vec<String>);

impl UnknownKey {
    pub fn at(mut path: &Path) -> Self {
        let mut names = Vec::new();
        loop {
            path = match path {
                Path::Root => return Self(names),
                Path::Seq { parent, index } => {
                    names.insert(0, index.to_string());
                    parent
                }
                Path::Map { parent, key } => {
                    names.insert(0, key.clone());
                    parent
                }
                Path::Some { parent }
                | Path::NewtypeStruct { parent }
                | Path::NewtypeVariant { parent } => parent,
            };
        }
    }

    pub fn span(&self, document: &DeTable) -> Option<Range<usize>> {
        let (key, tables) = self.0.split_last()?;
        let mut value = &DeValue::Table(document.clone());
        for name in tables {
            value = match value {
                DeValue::Array(items) => items.get(name.parse::<usize>().ok()?)?.get_ref(),
                table => table.get(name.as_str())?.get_ref(),
            };
        }
        Some(value.as_table()?.keys().find(|known| known.get_ref() == key)?.span())
    }

    /// The message, and the key that it suggests.
    pub fn explain(&self) -> (String, Option<String>) {
        let schema: Value = serde_json::from_str(SCHEMA).unwrap_or_default();
        let (key, tables) = self.0.split_last().map_or(("", &[][..]), |(key, rest)| (key, rest));
        let table = tables.iter().fold(&schema, |outer, name| {
            let inner =
                [&outer["properties"][name], &outer["additionalProperties"], &outer["items"]];
            inner.into_iter().find(|inner| inner.is_object()).unwrap_or(&Value::Null)
        });
        let known = table["properties"].as_object().into_iter().flat_map(|keys| keys.keys());
        let known: Vec<&str> = known.map(String::as_str).collect();
        match nearest(key, &known) {
            Some(near) => {
                (format!("unknown key `{key}`; did you mean `{near}`?"), Some(near.to_owned()))
            }
            None => (format!("unknown key `{key}`; the keys here are: {}", known.join(", ")), None),
        }
    }
}

fn nearest<'a>(key: &str, known: &[&'a str]) -> Option<&'a str> {
    let key = key.to_lowercase();
    let near = |known: &&str| {
        strsim::normalized_damerau_levenshtein(&key, known) >= 0.6
            || key.contains(known)
            || (key.len() > 2 && known.contains(&key))
            || strsim::jaro(&key, known) > 0.85
    };
    let likeness = |known: &str| strsim::jaro_winkler(&key, known);
    known.iter().copied().filter(near).max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}
