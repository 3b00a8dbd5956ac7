//! The `[apt.s3]` table, and the addresses that a repository can be read from.

use std::path::PathBuf;
use std::str::FromStr;

use debwright_base::checked_string;
use serde::{Deserialize, Serialize};

use super::repository_url::RepositoryUrl;
use crate::config::SecretSource;
use crate::plain_name;

/// An S3 bucket that gets a copy of the repository after every change.
///
/// Create the bucket and give clients read access yourself, and set `apt.url` to the address at
/// which they read it. The access key must be allowed to list the bucket, and to get, put and
/// delete objects under the prefix. On AWS, also allow `s3:AbortMultipartUpload`. debwright reads
/// the three secrets again for each copy, and looks for no other credentials.
#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
pub struct S3 {
    /// The bucket and an optional prefix, such as `"s3://example-apt/gpu"`. A bucket's name has
    /// only lower-case letters, digits, `.` and `-`.
    ///
    /// Required.
    pub url: S3Url,
    /// The `https://` or `http://` address of an S3-compatible server, such as
    /// `"https://s3.example.com"`. With an endpoint, requests name the bucket in the path.
    ///
    /// Default: the AWS endpoint for `region`.
    pub endpoint: Option<RepositoryUrl>,
    /// The bucket's region.
    ///
    /// Default: `"us-east-1"`.
    #[serde(default)]
    pub region: Region,
    /// A secret with the access key id.
    ///
    /// Required.
    pub access_key: SecretSource,
    /// A secret with the secret access key.
    ///
    /// Required.
    pub secret_key: SecretSource,
    /// A secret with the session token of temporary credentials.
    ///
    /// Default: none.
    pub session_token: Option<SecretSource>,
}

checked_string!(Region, |text| plain_name("region", text));

impl Default for Region {
    fn default() -> Self {
        Self("us-east-1".to_owned())
    }
}

checked_string!(
    /// A bucket and an optional prefix, as `s3://bucket/prefix`.
    S3Url,
    check_s3_url
);

fn check_s3_url(text: &str) -> Result<(), String> {
    let (bucket, prefix) = split_s3_url(text).unwrap_or_default();
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || ".-".contains(c);
    if bucket.is_empty() || !bucket.chars().all(is_allowed) {
        let message = "this is not an address such as s3://bucket/prefix; a bucket's name has \
                       only lower-case letters, digits, . and -";
        return Err(message.to_owned());
    }
    let is_invalid =
        |part: &str| ["", ".", ".."].contains(&part) || part.contains(char::is_control);
    if !prefix.is_empty() && prefix.split('/').any(is_invalid) {
        return Err(format!("the prefix {prefix:?} has a component that is empty, . or .."));
    }
    Ok(())
}

/// Splits an `s3://` URL into its bucket and its prefix.
fn split_s3_url(url: &str) -> Option<(&str, &str)> {
    let (_, rest) =
        url.split_once("://").filter(|(scheme, _)| scheme.eq_ignore_ascii_case("s3"))?;
    let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
    Some((bucket, prefix.trim_end_matches('/')))
}

impl S3Url {
    /// Returns the bucket, and the prefix without a slash at either end.
    pub fn bucket_and_prefix(&self) -> (&str, &str) {
        split_s3_url(&self.0).unwrap_or_default()
    }
}

/// The location of a repository's top directory.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Address {
    Web(RepositoryUrl),
    Bucket(S3Url),
    Directory(PathBuf),
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match url::Url::parse(text.trim()) {
            Ok(url) if url.scheme() == "s3" => text.parse().map(Self::Bucket),
            Ok(url) if url.scheme() == "file" => url
                .to_file_path()
                .map(Self::Directory)
                .map_err(|()| "write an absolute path, as in file:///srv/apt".into()),
            Err(_) => {
                Err("write a URL that begins with https://, http://, s3:// or file://".into())
            }
            Ok(_) => text.parse().map(Self::Web),
        }
    }
}
