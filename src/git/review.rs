//! Pushing a commit for review.

use anyhow::Result;
use git2::Oid;

use super::remote::{self, Pushed, Remote};

impl Remote<'_> {
    /// Also returns what the server said. With a lease, the ref is replaced if it still is there,
    /// or else made if it still is missing.
    pub fn push_for_review(
        &self,
        commit: Oid,
        reference: &str,
        options: &[String],
        lease: Option<Option<Oid>>,
    ) -> Result<(Pushed, String)> {
        let mut arguments = Vec::from_iter(options.iter().map(|it| format!("--push-option={it}")));
        arguments.extend(lease.map(|tip| remote::lease(reference, tip)));
        let arguments = Vec::from_iter(arguments.iter().map(String::as_str));
        self.push_and_listen(&arguments, &format!("{commit}:{reference}"))
    }
}
