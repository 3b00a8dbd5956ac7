//! The `commit` table: how the bump commit and the tag are written.

use serde::Deserialize;

use super::values::Person;
use crate::base::secret::Source;
use crate::base::words::checked_string;

#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Commit {
    pub message: Template,
    /// Without one, the package's maintainer.
    pub author: Option<Person>,
    pub change_id: bool,
    pub signing_key: Option<SigningKey>,
}

/// A private SSH or OpenPGP key.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct SigningKey {
    pub key: Source,
    pub passphrase: Option<Source>,
}

const PLACEHOLDERS: [&str; 4] = ["{old}", "{new}", "{version}", "{project}"];

checked_string!(Template, |text| {
    let rest = PLACEHOLDERS.iter().fold(text.to_owned(), |rest, name| rest.replace(name, ""));
    let unknown = rest
        .split('{')
        .skip(1)
        .filter_map(|after| Some(after.split_once('}')?.0))
        .find(|name| name.trim().chars().all(|c| c.is_ascii_alphanumeric() || c == '_'));
    match unknown {
        Some(name) => {
            Err(format!("unknown placeholder {{{name}}}; there are {}", PLACEHOLDERS.join(", ")))
        }
        None if text.is_empty() || text.contains('\0') => {
            Err("the message is empty or holds a NUL".to_owned())
        }
        None => Ok(()),
    }
});

impl Default for Template {
    fn default() -> Self {
        Self("Raise the build number from {old} to {new}".to_owned())
    }
}

impl Template {
    pub fn fill(&self, old: &str, new: &str, version: &str, project: &str) -> String {
        let values = [old, new, version, project];
        PLACEHOLDERS
            .iter()
            .zip(values)
            .fold(self.0.replace("\r\n", "\n"), |text, (name, value)| text.replace(name, value))
    }
}
