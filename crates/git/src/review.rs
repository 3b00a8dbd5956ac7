//! Pushing a commit for review.

use anyhow::{Result, bail};
use debwright_base::error::Diagnostic;
use git2::Oid;

use crate::remote::{self, Pushed, Remote};

impl Remote<'_> {
    /// Deletes the branch only if it is still at `tip`.
    pub fn delete_review_branch(&self, reference: &str, tip: Oid) -> Result<()> {
        match self.push(&[&remote::lease(reference, Some(tip))], &format!(":{reference}"))? {
            Pushed::Yes => Ok(()),
            Pushed::Refused(why) => {
                bail!("{self} refused to delete {reference}; delete it there:{why}")
            }
            Pushed::Unknown(why) => {
                bail!(Diagnostic::transient(format!("cannot push to {self}:{why}")))
            }
        }
    }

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
