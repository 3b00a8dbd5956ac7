//! Pushes commits for review, and deletes review branches.

use anyhow::{Result, bail};
use debwright_base::error::Diagnostic;
use git2::Oid;

use crate::remote::{self, Pushed, Remote};

impl Remote<'_> {
    /// Deletes the branch only if it is still at `tip`.
    pub fn delete_review_branch(&self, reference: &str, tip: Oid) -> Result<()> {
        match self.push(&[&remote::lease(reference, Some(tip))], &format!(":{reference}"))? {
            Pushed::Accepted => Ok(()),
            Pushed::Refused(reason) => {
                bail!(
                    Diagnostic::new(format!("{self} refused to delete {reference}:{reason}"))
                        .hint("delete the branch on the server")
                )
            }
            Pushed::Unknown(reason) => {
                bail!(Diagnostic::transient(format!("cannot push to {self}:{reason}")))
            }
        }
    }

    /// Pushes `commit` to `reference`, and returns the outcome together with the server's messages.
    ///
    /// With a `lease` of `Some(Some(tip))`, the ref is replaced only if it is still at `tip`. With
    /// `Some(None)`, the ref is created only if it does not exist.
    pub fn push_for_review(
        &self,
        commit: Oid,
        reference: &str,
        options: &[String],
        lease: Option<Option<Oid>>,
    ) -> Result<(Pushed, String)> {
        let mut arguments: Vec<String> =
            options.iter().map(|option| format!("--push-option={option}")).collect();
        if let Some(expected) = lease {
            arguments.push(remote::lease(reference, expected));
        }
        let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
        self.push_with_messages(&arguments, &format!("{commit}:{reference}"))
    }
}
