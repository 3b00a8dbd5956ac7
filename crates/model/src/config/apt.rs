//! The `[apt]` table.

use std::num::NonZeroU32;

use debwright_base::checked_string;
use serde::Deserialize;

use super::repository_url::RepositoryUrl;
use super::values::{LocalPath, Span};
use crate::config::SecretSource;

const DEFAULT_KEEP: NonZeroU32 = NonZeroU32::new(30).unwrap();

#[derive(Debug, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct Apt {
    /// Default: `apt` in the state directory.
    pub dir: Option<LocalPath>,
    pub name: RepositoryName,
    /// Where clients reach the repository.
    pub url: Option<RepositoryUrl>,
    /// How many releases of each project a channel offers.
    pub keep: NonZeroU32,
    /// How long a file stays after it has left the indexes.
    pub grace: Span,
    /// Without any, one is generated.
    pub signing_keys: Vec<SigningKey>,
    /// A shell line that copies the repository elsewhere.
    pub after_publish: Option<String>,
    /// A bucket that is kept as a copy.
    pub s3: Option<super::s3::S3>,
}

impl Default for Apt {
    fn default() -> Self {
        Self {
            dir: None,
            name: RepositoryName("debwright".to_owned()),
            url: None,
            keep: DEFAULT_KEEP,
            grace: Span::seconds(3 * 24 * 3600),
            signing_keys: Vec::new(),
            after_publish: None,
            s3: None,
        }
    }
}

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
pub struct SigningKey {
    pub key: SecretSource,
    pub passphrase: Option<SecretSource>,
}

checked_string!(
    /// The repository's `Origin` and `Label`, and the start of its keyring package's name.
    RepositoryName,
    |text| {
        let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        let valid = text.len() <= 40 && text.starts_with(plain) && text.chars().all(|c| plain(c) || c == '-');
        valid.then_some(()).ok_or_else(|| {
            format!("{text:?} is no valid repository name: use up to 40 lower-case letters, digits and -")
        })
    }
);
