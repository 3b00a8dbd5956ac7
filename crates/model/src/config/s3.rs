//! The `[apt.s3]` table, and the addresses that a repository can be read from.

use std::path::PathBuf;

use debwright_base::checked_string;
use serde::{Deserialize, Serialize};

use super::repository_url::RepositoryUrl;
use crate::config::SecretSource;
use crate::plain_name;

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
pub struct S3 {
    pub url: S3Url,
    /// Default: that of AWS for the region.
    pub endpoint: Option<RepositoryUrl>,
    #[serde(default)]
    pub region: Region,
    pub access_key: SecretSource,
    pub secret_key: SecretSource,
    /// For temporary credentials.
    pub session_token: Option<SecretSource>,
}

checked_string!(Region, |text| plain_name("region", text));

impl Default for Region {
    fn default() -> Self {
        Self("us-east-1".to_owned())
    }
}

checked_string!(
    /// `s3://bucket/prefix`.
    S3Url,
    |text| {
        let (bucket, prefix) = parts(text).unwrap_or_default();
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || ".-".contains(c);
        let is_odd = |part: &str| ["", ".", ".."].contains(&part) || part.contains(char::is_control);
        if bucket.is_empty() || !bucket.chars().all(is_plain) {
            Err("this is no address such as s3://bucket/prefix; a bucket's name has small letters, digits, . and -".to_owned())
        } else if !prefix.is_empty() && prefix.split('/').any(is_odd) {
            Err(format!("the prefix {prefix:?} has an empty part, or . or .."))
        } else {
            Ok(())
        }
    }
);

fn parts(url: &str) -> Option<(&str, &str)> {
    let (_, rest) =
        url.split_once("://").filter(|(scheme, _)| scheme.eq_ignore_ascii_case("s3"))?;
    let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
    Some((bucket, prefix.trim_end_matches('/')))
}

impl S3Url {
    /// The prefix has no slash at either end.
    pub fn bucket_and_prefix(&self) -> (&str, &str) {
        parts(&self.0).unwrap_or_default()
    }
}

/// Of a repository's top.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Address {
    Web(RepositoryUrl),
    Bucket(S3Url),
    Directory(PathBuf),
}

impl std::str::FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match url::Url::parse(text.trim()) {
            Ok(url) if url.scheme() == "s3" => text.parse().map(Self::Bucket),
            Ok(url) if url.scheme() == "file" => url
                .to_file_path()
                .map(Self::Directory)
                .map_err(|()| "write file:///whole/path".into()),
            _ => text.parse().map(Self::Web),
        }
    }
}
