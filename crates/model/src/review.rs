//! The review that a bump commit goes through before it lands on the branch.

use std::fmt;

use debwright_base::choice;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The review of a bump commit.
#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Review {
    /// The state of the review:
    ///
    /// - `opening`: the push or `review_command` is in progress, or was interrupted.
    /// - `failed`: the commit is pushed, but the server or `review_command` could not open the
    ///   review.
    /// - `open`: the review waits to be merged.
    /// - `landed`: the change is on the branch.
    pub state: ReviewState,
    /// The ref that the commit was pushed to, or the ref under which the server has stored it.
    #[serde(rename = "ref")]
    pub reference: String,
    /// The id of the commit under review.
    pub commit: String,
    /// The link to the review that the server or `review_command` printed, or `null` if there was
    /// none.
    pub url: Option<String>,
    /// When the commit was first pushed, in RFC 3339.
    #[schemars(with = "String")]
    pub since: Timestamp,
}

choice!(ReviewState {
    /// The push or `review_command` is in progress, or was interrupted.
    Opening = "opening",
    /// The commit is pushed, but the server or `review_command` could not open the review.
    Failed = "failed",
    Open = "open",
    Landed = "landed",
});

impl Review {
    pub fn is_pending(&self) -> bool {
        self.state != ReviewState::Landed
    }
}

/// Shows where to find the review: its link, or else its ref and commit.
impl fmt::Display for Review {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.url {
            Some(url) => f.write_str(url),
            None => write!(f, "{} (commit {:.10})", self.reference, self.commit),
        }
    }
}
