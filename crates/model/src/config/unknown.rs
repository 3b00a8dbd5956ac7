//! Reports unknown keys, and suggests the key that was probably meant.

use std::ops::Range;

use serde_ignored::Path;
use serde_json::Value;
use toml::de::{DeTable, DeValue};

/// The config's JSON Schema. A test keeps it equal to the types, so it lists every table's keys.
const SCHEMA: &str = include_str!("../../../../docs/schemas/config.json");

/// An unknown key, as the table names and array indexes that lead to it.
pub(crate) struct UnknownKey(Vec<String>);

impl UnknownKey {
    pub(crate) fn at(mut path: &Path) -> Self {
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

    /// Returns the byte range of the key in the file.
    pub(crate) fn span(&self, document: &DeTable) -> Option<Range<usize>> {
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

    /// Returns the error message, and the key that the message suggests.
    pub(crate) fn explain(&self) -> (String, Option<String>) {
        let schema: Value = serde_json::from_str(SCHEMA).unwrap_or_default();
        let (key, tables) = match self.0.split_last() {
            Some((key, tables)) => (key.as_str(), tables),
            None => ("", &[][..]),
        };
        let table = tables.iter().fold(&schema, |outer, name| {
            let inner =
                [&outer["properties"][name], &outer["additionalProperties"], &outer["items"]];
            inner.into_iter().find(|inner| inner.is_object()).unwrap_or(&Value::Null)
        });
        let known = table["properties"].as_object().into_iter().flat_map(|keys| keys.keys());
        let known: Vec<&str> = known.map(String::as_str).collect();
        match nearest(key, &known) {
            Some(suggestion) => (
                format!("unknown key `{key}`; did you mean `{suggestion}`?"),
                Some(suggestion.to_owned()),
            ),
            None => (format!("unknown key `{key}`; the keys here are: {}", known.join(", ")), None),
        }
    }
}

/// Returns the known key that is most similar to `key`, if any is similar enough.
fn nearest<'a>(key: &str, known: &[&'a str]) -> Option<&'a str> {
    let key = key.to_lowercase();
    let is_similar = |known: &&str| {
        strsim::normalized_damerau_levenshtein(&key, known) >= 0.6
            || key.contains(known)
            || (key.len() > 2 && known.contains(&key))
            || strsim::jaro(&key, known) > 0.85
    };
    let similarity = |known: &str| strsim::jaro_winkler(&key, known);
    known.iter().copied().filter(is_similar).max_by(|a, b| similarity(a).total_cmp(&similarity(b)))
}
