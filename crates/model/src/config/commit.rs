//! The `commit` table: how the bump commit and the tag are written, and where they land.

use debwright_base::{checked_string, choice};
use serde::Deserialize;

use super::values::{Person, Span};
use crate::config::SecretSource;

#[derive(Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct Commit {
    pub message: Template,
    /// Without one, the package's maintainer.
    pub author: Option<Person>,
    pub change_id: bool,
    pub signing_key: Option<SigningKey>,
    /// Without one, `push` if there is a version file, and else `aside`.
    pub(super) land: Option<Land>,
    /// Where the commit for review is pushed. Without one, `refs/for/BRANCH`.
    pub review_ref: Option<FullRef>,
    /// Options for that push.
    pub review_options: Vec<PushOption>,
    /// A shell line that runs after that push.
    pub review_command: Option<String>,
    review_timeout: Option<Span>,
}

choice!(
    #[derive(Default)]
    Land {
        /// Onto the branch.
        #[default]
        Push = "push",
        /// Onto the branch `debwright/PROJECT`.
        Aside = "aside",
        /// Likewise, in a repository in the state directory.
        Local = "local",
        /// Aside, and then through a review onto the branch.
        Review = "review",
    }
);

impl Commit {
    pub fn review_timeout(&self) -> Span {
        self.review_timeout.unwrap_or(Span::seconds(7 * 24 * 3600))
    }

    /// Each key that does not fit the others, and why.
    pub(super) fn problems(&self, has_version_file: bool) -> Vec<(&'static str, String)> {
        let for_review = [
            ("review_ref", self.review_ref.is_some()),
            ("review_options", !self.review_options.is_empty()),
            ("review_command", self.review_command.is_some()),
            ("review_timeout", self.review_timeout.is_some()),
        ];
        match self.land {
            Some(Land::Review) if has_version_file => Vec::new(),
            Some(Land::Review) => vec![(
                "land",
                "a review needs version.file, or there is no change to review; without one, use \"aside\"".to_owned(),
            )],
            _ => for_review
                .into_iter()
                .filter(|(_, is_set)| *is_set)
                .map(|(key, _)| (key, format!("`{key}` has no effect without land = \"review\"")))
                .collect(),
        }
    }
}

checked_string!(FullRef, |text| {
    let valid = text.starts_with("refs/")
        && !text.starts_with("refs/tags/")
        && !text.contains('\0')
        && git2::Reference::is_valid_name(text);
    valid.then_some(()).ok_or_else(|| {
        format!("{text:?} is no ref for a review, such as \"refs/for/main\" or \"refs/heads/bump\"")
    })
});

checked_string!(PushOption, |text| if text.is_empty() || text.contains(char::is_control) {
    Err(format!("{text:?} is no push option, such as \"merge_request.create\""))
} else {
    Ok(())
});

/// A private SSH or OpenPGP key.
#[derive(Debug, Deserialize, schemars::JsonSchema)]
pub struct SigningKey {
    pub key: SecretSource,
    pub passphrase: Option<SecretSource>,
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
