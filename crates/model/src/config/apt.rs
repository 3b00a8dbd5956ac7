//! The `[apt]` table.

use std::num::NonZeroU32;

use debwright_base::checked_string;
use serde::Deserialize;

use super::channel::ReleaseField;
use super::repository_url::RepositoryUrl;
use super::s3::S3;
use super::values::{ConfigDuration, LocalPath};
use crate::config::SecretSource;
use crate::plain_name;

const DEFAULT_KEEP: NonZeroU32 = NonZeroU32::new(30).unwrap();

/// The signed APT repository that every release is published to.
///
/// The repository needs no set-up: the first publication creates it, and generates a signing key if
/// none is configured. Each distribution gets a repository of its own, in a subdirectory.
#[derive(Debug, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct Apt {
    /// The directory of the repository, which a web server can serve as it is. It must not contain
    /// the config, a secret key or another tool's repository.
    ///
    /// Default: `apt` in the state directory.
    pub dir: Option<LocalPath>,
    /// The start of the keyring package's name, `NAME-archive-keyring`, and the default of
    /// `origin`. It has up to 40 lower-case letters, digits and `-`, and starts with a letter or
    /// digit.
    ///
    /// Choose the name, the origin and the component before the first publication. Every client has
    /// to confirm or follow a change, so a change requires `debwright repo sign --force`.
    ///
    /// Default: `"debwright"`.
    pub name: RepositoryName,
    /// The repository's `Origin` and `Label` fields, such as `"Example Corp"`.
    ///
    /// Default: the value of `name`.
    pub origin: Option<ReleaseField>,
    /// The component that clients name in their apt sources.
    ///
    /// Default: `"main"`.
    pub component: Component,
    /// The `http://` or `https://` address at which clients reach the repository. It goes into the
    /// `.sources` file.
    ///
    /// With `after_publish`, debwright also reads the mirror at this address before each copy and
    /// each bump, so that it never overwrites a newer mirror.
    ///
    /// Default: the daemon's `/apt` if there is an `[http]` table, and otherwise a `file:` URL.
    pub url: Option<RepositoryUrl>,
    /// How many releases of each project stay published in each channel, at least 1. An older
    /// release also stays while another package in the channel depends on it. A channel can have
    /// its own `keep`.
    ///
    /// This is also how many runs of each outcome keep their plan, log and packages, for each
    /// project.
    ///
    /// Default: `30`.
    pub keep: NonZeroU32,
    /// How long a pruned or withdrawn file can still be downloaded after it has left the indexes.
    ///
    /// Default: `"3d"`.
    pub grace: ConfigDuration,
    /// The OpenPGP keys that sign the repository. Every listed key signs, so list both the old and
    /// the new key while you rotate them.
    ///
    /// ```toml
    /// signing_keys = [{ key = { file = "apt-key.asc" }, passphrase = { env = "APT_PASSPHRASE" } }]
    /// ```
    ///
    /// Default: a generated Ed25519 key, stored as `keys/apt.asc` in the state directory.
    pub signing_keys: Vec<SigningKey>,
    /// A shell command that copies the repository elsewhere. `$DEBWRIGHT_APT_DIR` is the
    /// repository's directory.
    ///
    /// The command runs after every change, under `sh -e`, in the config's directory and with
    /// debwright's own environment, for at most an hour. The repository is locked meanwhile. Copy
    /// `InRelease` after the files that it names, and delete last:
    ///
    /// ```toml
    /// after_publish = '''
    /// rsync -a --exclude InRelease "$DEBWRIGHT_APT_DIR/" web.example.com:/srv/apt/
    /// rsync -a --delete-after "$DEBWRIGHT_APT_DIR/" web.example.com:/srv/apt/
    /// '''
    /// ```
    ///
    /// Default: none.
    pub after_publish: Option<String>,
    /// An S3 bucket that gets a copy of the repository after every change, before `after_publish`
    /// runs.
    ///
    /// Default: none.
    pub s3: Option<S3>,
}

impl Default for Apt {
    fn default() -> Self {
        Self {
            dir: None,
            name: RepositoryName("debwright".to_owned()),
            origin: None,
            component: Component("main".to_owned()),
            url: None,
            keep: DEFAULT_KEEP,
            grace: ConfigDuration::seconds(3 * 24 * 3600),
            signing_keys: Vec::new(),
            after_publish: None,
            s3: None,
        }
    }
}

/// An OpenPGP key that signs the repository.
#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
pub struct SigningKey {
    /// A secret with the output of `gpg --export-secret-keys` or `--export-secret-subkeys`,
    /// armoured or binary. Each primary key or subkey signs if it may sign, has not expired and has
    /// its secret in the export.
    ///
    /// It must be a version 4 key: Ed25519, NIST P-256, P-384 or P-521, or RSA. RSA needs 3072
    /// bits, or 2048 bits until February 2030.
    ///
    /// Required.
    pub key: SecretSource,
    /// A secret with the key's passphrase.
    ///
    /// Default: none.
    pub passphrase: Option<SecretSource>,
}

checked_string!(
    /// The default `Origin` and `Label` of the repository, and the start of its keyring package's
    /// name.
    RepositoryName,
    check_repository_name
);

checked_string!(
    /// The component of an APT repository, such as `main`.
    Component,
    |text| plain_name("component", text)
);

fn check_repository_name(text: &str) -> Result<(), String> {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    if text.len() <= 40
        && text.starts_with(is_plain)
        && text.chars().all(|c| is_plain(c) || c == '-')
    {
        return Ok(());
    }
    Err(format!(
        "{text:?} is not a valid repository name: use up to 40 lower-case letters, digits and -"
    ))
}
