//! The `commit` table: how the bump commit and the tag are written, and where they are pushed.

use debwright_base::{checked_string, choice};
use serde::Deserialize;

use super::values::{ConfigDuration, Person};
use crate::config::SecretSource;

/// How the bump commit and the tag are written, and where they are pushed.
///
/// Every release makes one commit, the bump, which uses up its build number.
#[derive(Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct Commit {
    /// The message of the bump commit. `{old}` and `{new}` stand for the build numbers, `{version}`
    /// for the version and `{project}` for the project's name. With `--bump revision`, `{old}` and
    /// `{new}` include the revision, as in `3582.0`.
    ///
    /// Default: `"Raise the build number from {old} to {new}"`.
    pub message: Template,
    /// The author of the commit and the tag, as `"Name <address>"`.
    ///
    /// Default: the value of `package.maintainer`.
    pub author: Option<Person>,
    /// Whether to add a `Change-Id` trailer for Gerrit. The id is the same for all attempts of a
    /// run. A commit for review always has one.
    ///
    /// Default: `false`.
    pub change_id: bool,
    /// The SSH or OpenPGP key that signs the commit and the tag. Git's own `commit.gpgsign` has no
    /// effect, and `debwright check` warns about that.
    ///
    /// ```toml
    /// signing_key = { key = { credential = "git-signing-key" } }
    /// ```
    ///
    /// Default: none.
    pub signing_key: Option<SigningKey>,
    /// Where the bump commit goes:
    ///
    /// - `"push"`: onto the branch. The release account must be allowed to push to the branch, and
    ///   to push tags.
    /// - `"aside"`: onto the branch `debwright/PROJECT`, which suits a protected branch. The
    ///   account must be allowed to push that branch and tags.
    /// - `"local"`: onto that branch in `git/PROJECT.git` in the state directory, together with the
    ///   tag. The account only needs to read. Use it on a single host, for a remote that is not
    ///   yours, and back up the state directory.
    /// - `"review"`: aside, and then through a review onto the branch. Use it if the file on a
    ///   protected branch must contain the number. It requires `version.file`, the rights for
    ///   `"aside"`, and the right to open reviews.
    ///
    /// You can change this key at any time, and the build number keeps rising.
    ///
    /// Default: `"push"` if `version.file` is set, and otherwise `"aside"`.
    pub(super) land: Option<Land>,
    /// The ref that the commit for review is pushed to, such as `"refs/heads/debwright-review"`. It
    /// must start with `refs/` and must not be a tag. A `refs/for/` ref gets the push option
    /// `topic=debwright-PROJECT-NUMBER`. This key requires `land = "review"`.
    ///
    /// Default: `refs/for/BRANCH`, which suits Gerrit and Gitea.
    pub review_ref: Option<FullRef>,
    /// Additional push options for the commit for review. A `topic=` option replaces debwright's
    /// own. This key requires `land = "review"`. For GitLab:
    ///
    /// ```toml
    /// review_options = ["merge_request.create", "merge_request.target=main"]
    /// ```
    ///
    /// Default: none.
    pub review_options: Vec<PushOption>,
    /// A shell command that opens the review after the push, such as `gh pr create` for GitHub. It
    /// runs in the config's directory, outside the sandbox, for at most ten minutes. This key
    /// requires `land = "review"`.
    ///
    /// The command gets `DEBWRIGHT_PROJECT`, `DEBWRIGHT_VERSION`, `DEBWRIGHT_COMMIT`,
    /// `DEBWRIGHT_TITLE`, `DEBWRIGHT_BRANCH`, `DEBWRIGHT_REVIEW_REF` and `DEBWRIGHT_REVIEW_BRANCH`.
    /// The last link that it prints on a line of its own becomes the review's link.
    ///
    /// Default: none.
    pub review_command: Option<String>,
    /// How long a review may stay open before the run fails. This key requires `land = "review"`.
    ///
    /// Default: `"7d"`.
    review_timeout: Option<ConfigDuration>,
}

choice!(
    /// Where the bump commit goes.
    #[derive(Default)]
    Land {
        /// The commit goes onto the branch.
        #[default]
        Push = "push",
        /// The commit goes onto the branch `debwright/PROJECT`.
        Aside = "aside",
        /// The commit goes onto that branch in a repository in the state directory.
        Local = "local",
        /// The commit goes aside, and then through a review onto the branch.
        Review = "review",
    }
);

impl Commit {
    pub fn review_timeout(&self) -> ConfigDuration {
        self.review_timeout.unwrap_or(ConfigDuration::seconds(7 * 24 * 3600))
    }

    /// Returns each key that conflicts with the others, with a message.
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
                "a review needs version.file, or there is no change to review; set that key, or \
                 use land = \"aside\""
                    .to_owned(),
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
    let is_valid = text.starts_with("refs/")
        && !text.starts_with("refs/tags/")
        && !text.contains('\0')
        && git2::Reference::is_valid_name(text);
    if is_valid {
        return Ok(());
    }
    Err(format!(
        "{text:?} is not a ref for a review, such as \"refs/for/main\" or \"refs/heads/bump\""
    ))
});

checked_string!(PushOption, |text| {
    if text.is_empty() || text.contains(char::is_control) {
        return Err(format!("{text:?} is not a push option, such as \"merge_request.create\""));
    }
    Ok(())
});

/// The key that signs the bump commit and the tag.
#[derive(Debug, Deserialize, schemars::JsonSchema)]
pub struct SigningKey {
    /// A secret with a private SSH key that has no passphrase, or with one exported OpenPGP secret
    /// key.
    ///
    /// Required.
    pub key: SecretSource,
    /// A secret with the passphrase of the OpenPGP key.
    ///
    /// Default: none.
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
        Some(name) => Err(format!(
            "unknown placeholder {{{name}}}; the placeholders are {}",
            PLACEHOLDERS.join(", ")
        )),
        None if text.is_empty() || text.contains('\0') => {
            Err("the message is empty or contains a NUL character".to_owned())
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
    /// Returns the message with its placeholders replaced.
    pub fn fill(&self, old: &str, new: &str, version: &str, project: &str) -> String {
        let values = [old, new, version, project];
        PLACEHOLDERS
            .iter()
            .zip(values)
            .fold(self.0.replace("\r\n", "\n"), |text, (name, value)| text.replace(name, value))
    }
}
