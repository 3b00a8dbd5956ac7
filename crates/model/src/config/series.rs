//! `{major}`, `{minor}` and `{patch}` in the `package` table, and the series that they make.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::version::Version;

const PLACEHOLDERS: [&str; 3] = ["{major}", "{minor}", "{patch}"];

/// The releases that share a prefix, with `side_by_side`.
#[derive(Debug, Clone)]
pub struct Series {
    /// The versioned part of the prefix, such as `6.2`.
    pub label: String,
    /// The prefix up to there.
    pub stem: String,
    /// Major, minor and patch. One that the prefix lacks is zero.
    pub numbers: [u64; 3],
    /// The packages whose names in the config have the prefix's placeholders already.
    pub named: BTreeSet<String>,
}

pub fn has_placeholder(text: &str) -> bool {
    PLACEHOLDERS.iter().any(|placeholder| text.contains(placeholder))
}

/// A text as it would be for some version, so that it can be checked.
pub fn sample(text: &str) -> String {
    fill(text, [1; 3])
}

fn fill(text: &str, numbers: [u64; 3]) -> String {
    let pairs = PLACEHOLDERS.iter().zip(numbers);
    pairs.fold(text.to_owned(), |text, (name, number)| text.replace(name, &number.to_string()))
}

/// A part that the version lacks is zero.
fn numbers_of(version: &Version) -> [u64; 3] {
    let base = version.upstream().split(|c: char| !c.is_ascii_digit() && c != '.').next();
    let mut parts = base.unwrap_or_default().split('.').map(|part| part.parse().unwrap_or(0));
    [(); 3].map(|()| parts.next().unwrap_or(0))
}

/// Fills in the keys and values of a `package` table as it was written. Prose stays as it is.
pub fn fill_table(value: &mut Value, version: &Version) {
    match value {
        Value::String(text) => *text = fill(text, numbers_of(version)),
        Value::Array(items) => items.iter_mut().for_each(|item| fill_table(item, version)),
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
    /// From a `package` table that is not filled in yet.
    pub(super) fn of(table: &Value, version: &Version) -> Option<Self> {
        let prefix = table["prefix"].as_str().filter(|_| table["side_by_side"] == true)?.trim();
        let (start, end) = (prefix.find('{')?, prefix.rfind('}')?);
        let mut numbers = numbers_of(version);
        for (number, _) in numbers.iter_mut().zip(PLACEHOLDERS).filter(|it| !prefix.contains(it.1))
        {
            *number = 0;
        }
        let packages = table["packages"].as_object().into_iter().flatten();
        let names =
            packages.flat_map(|(key, settings)| [Some(key.as_str()), settings["name"].as_str()]);
        let tells_series =
            |name: &&str| PLACEHOLDERS.iter().all(|it| name.contains(it) || !prefix.contains(it));
        let named = names.chain([table["name"].as_str()]).flatten().filter(tells_series);
        Some(Self {
            label: fill(&prefix[start..=end], numbers).replace(['/', '_', '~'], "-").to_lowercase(),
            stem: prefix[..start].to_owned(),
            numbers,
            named: named.map(|key| fill(key.trim(), numbers_of(version))).collect(),
        })
    }

    /// The name in this series of the package with a plain name.
    pub fn name(&self, plain: &str) -> String {
        if self.named.contains(plain) {
            plain.to_owned()
        } else {
            format!("{plain}-{}", self.label)
        }
    }
}
