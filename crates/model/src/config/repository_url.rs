//! The web address of a repository, or of an S3 server.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use url::{Position, Url};

/// An http(s) URL without a query or fragment.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct RepositoryUrl(Url);

impl From<RepositoryUrl> for String {
    fn from(url: RepositoryUrl) -> Self {
        url.0.into()
    }
}

impl RepositoryUrl {
    /// The URL without a final slash.
    pub fn as_str(&self) -> &str {
        self.0.as_str().trim_end_matches('/')
    }

    /// The URL without its user name and password, for text that other people see.
    pub fn without_login(&self) -> String {
        let scheme = self.0.scheme();
        let rest = &self.0[Position::BeforeHost..];
        format!("{scheme}://{}", rest.trim_end_matches('/'))
    }
}

impl FromStr for RepositoryUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let url = Url::parse(text.trim()).ok().filter(|url| {
            matches!(url.scheme(), "http" | "https") && url.query().or(url.fragment()).is_none()
        });
        url.map(Self).ok_or_else(|| {
            "this is not a repository address: it must begin with http:// or https://, as in \
             https://apt.example.com/gpu"
                .to_owned()
        })
    }
}

impl TryFrom<String> for RepositoryUrl {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
