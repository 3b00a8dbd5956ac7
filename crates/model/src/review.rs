//! The review that a bump goes through on its way to the branch.

use std::fmt;

use debwright_base::choice;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Review {
    pub state: ReviewState,
    /// Where the commit was pushed to, or where the server has put it.
    #[serde(rename = "ref")]
    pub reference: String,
    pub commit: String,
    /// As the server or `review_command` has printed it.
    pub url: Option<String>,
    /// When the commit was first pushed.
    #[schemars(with = "String")]
    pub since: Timestamp,
}

choice!(ReviewState {
    /// The push or `review_command` is under way, or was cut short.
    Opening = "opening",
    /// The commit is pushed, and the server or `review_command` has failed to open the review.
    Failed = "failed",
    Open = "open",
    Landed = "landed",
});

impl Review {
    pub fn is_pending(&self) -> bool {
        self.state != ReviewState::Landed
    }
}

/// How a person finds it.
impl fmt::Display for Review {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.url {
            Some(url) => f.write_str(url),
            None => write!(f, "{} (commit {:.10})", self.reference, self.commit),
        }
    }
}
