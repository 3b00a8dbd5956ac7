//! A web address of a repository, or of the server that holds one.

use serde::{Deserialize, Serialize};

/// The address of a repository's top directory, without a final slash.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct RepositoryUrl(url::Url);

impl From<RepositoryUrl> for String {
    fn from(url: RepositoryUrl) -> Self {
        url.0.into()
    }
}

impl RepositoryUrl {
    pub fn as_str(&self) -> &str {
        self.0.as_str().trim_end_matches('/')
    }

    /// For text that others get to see.
    pub fn without_login(&self) -> String {
        let (scheme, rest) = (self.0.scheme(), &self.0[url::Position::BeforeHost..]);
        format!("{scheme}://{}", rest.trim_end_matches('/'))
    }
}

impl std::str::FromStr for RepositoryUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let url = url::Url::parse(text.trim()).ok().filter(|url| {
            matches!(url.scheme(), "http" | "https") && url.query().or(url.fragment()).is_none()
        });
        url.map(Self).ok_or_else(|| {
            "this is no repository address: it begins with http:// or https://, as in https://apt.example.com/gpu".to_owned()
        })
    }
}

impl TryFrom<String> for RepositoryUrl {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
