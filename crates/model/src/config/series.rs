//! The placeholders `{major}`, `{minor}` and `{patch}` in the `package` table, and the series of
//! releases that they define.

use std::array;
use std::collections::BTreeSet;

use serde_json::Value;

use crate::version::Version;

const PLACEHOLDERS: [&str; 3] = ["{major}", "{minor}", "{patch}"];

/// The releases that share a prefix in a project with `side_by_side`.
#[derive(Debug, Clone)]
pub struct Series {
    /// The versioned part of the prefix, such as `6.2`.
    pub label: String,
    /// The part of the prefix before the label.
    pub stem: String,
    /// The major, minor and patch numbers. A number that the prefix does not use is zero.
    pub numbers: [u64; 3],
    /// The packages whose names in the config already contain the prefix's placeholders.
    pub named: BTreeSet<String>,
}

pub(crate) fn has_placeholder(text: &str) -> bool {
    PLACEHOLDERS.iter().any(|placeholder| text.contains(placeholder))
}

/// Fills in the placeholders with an arbitrary version, so that the text can be validated.
pub fn sample(text: &str) -> String {
    fill(text, [1; 3])
}

fn fill(text: &str, numbers: [u64; 3]) -> String {
    let pairs = PLACEHOLDERS.iter().zip(numbers);
    pairs.fold(text.to_owned(), |text, (name, number)| text.replace(name, &number.to_string()))
}

/// Returns the major, minor and patch numbers. A number that the version lacks is zero.
fn numbers_of(version: &Version) -> [u64; 3] {
    let base = version.upstream().split(|c: char| !c.is_ascii_digit() && c != '.').next();
    let mut parts = base.unwrap_or_default().split('.').map(|part| part.parse().unwrap_or(0));
    array::from_fn(|_| parts.next().unwrap_or(0))
}

/// Fills in the placeholders in the keys and values of a raw `package` table. Descriptions are left
/// as they are.
pub(crate) fn fill_table(value: &mut Value, version: &Version) {
    match value {
        Value::String(text) => *text = fill(text, numbers_of(version)),
        Value::Array(items) => {
            for item in items {
                fill_table(item, version);
            }
        }
        Value::Object(table) => {
            for (key, mut value) in std::mem::take(table) {
                if key != "description" {
                    fill_table(&mut value, version);
                }
                table.insert(fill(&key, numbers_of(version)), value);
            }
        }
        _ => {}
    }
}

impl Series {
    /// Derives the series from a raw `package` table whose placeholders are not filled in yet.
    /// Returns `None` without `side_by_side`.
    pub(super) fn of(table: &Value, version: &Version) -> Option<Self> {
        if table["side_by_side"] != true {
            return None;
        }
        let prefix = table["prefix"].as_str()?.trim();
        let start = prefix.find('{')?;
        let end = prefix.rfind('}')?;

        let mut numbers = numbers_of(version);
        for (number, placeholder) in numbers.iter_mut().zip(PLACEHOLDERS) {
            if !prefix.contains(placeholder) {
                *number = 0;
            }
        }

        let packages = table["packages"].as_object().into_iter().flatten();
        let names =
            packages.flat_map(|(key, settings)| [Some(key.as_str()), settings["name"].as_str()]);
        let identifies_series = |name: &&str| {
            PLACEHOLDERS
                .iter()
                .all(|placeholder| name.contains(placeholder) || !prefix.contains(placeholder))
        };
        let named = names.chain([table["name"].as_str()]).flatten().filter(identifies_series);
        Some(Self {
            label: fill(&prefix[start..=end], numbers).replace(['/', '_', '~'], "-").to_lowercase(),
            stem: prefix[..start].to_owned(),
            numbers,
            named: named.map(|key| fill(key.trim(), numbers_of(version))).collect(),
        })
    }

    /// Returns the name that the package `plain` has in this series.
    pub fn name(&self, plain: &str) -> String {
        if self.named.contains(plain) {
            plain.to_owned()
        } else {
            format!("{plain}-{}", self.label)
        }
    }
}
