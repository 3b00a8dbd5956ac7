//! Fetches a revision that a user has named: a commit, a tag, a branch or a review's ref.

use anyhow::{Context, Result, bail, ensure};
use debwright_base::checked_string;
use debwright_base::error::Diagnostic;
use git2::Oid;

use crate::program::format_stderr;
use crate::remote::Remote;

/// The mirror's ref for the most recently requested revision.
const REQUESTED_REF: &str = "refs/debwright/wanted";

checked_string!(Revision, |text| {
    let is_valid = !text.starts_with(['-', '+'])
        && !text.contains('\0')
        && git2::Reference::is_valid_name(&format!("refs/{text}"));
    if is_valid {
        Ok(())
    } else {
        Err(format!("{text:?} is not a commit id, tag, branch or ref such as refs/pull/7/head"))
    }
});

impl Remote<'_> {
    /// Fetches a revision and returns its commit. Call this after [`Self::fetch`], because only the
    /// mirror can expand a short commit id.
    pub fn fetch_revision(&self, revision: &Revision) -> Result<Oid> {
        let repo = &self.mirror.repo;
        // Pruning would delete the previously requested ref during the fetch, which would then
        // fail.
        let output = self.fetch_refs(&[
            "--no-auto-gc",
            "--no-prune",
            &format!("+{revision}:{REQUESTED_REF}"),
        ])?;
        if output.status.success() {
            let commit = repo.find_reference(REQUESTED_REF)?.peel_to_commit().ok();
            return commit
                .map(|commit| commit.id())
                .with_context(|| format!("{revision} does not refer to a commit"));
        }

        let may_be_id = revision.as_str().len() >= 7;
        if may_be_id && let Ok(commit) = repo.find_commit_by_prefix(revision.as_str()) {
            return Ok(commit.id());
        }

        // If the server is at fault, listing its refs fails with a transient error.
        ensure!(
            self.list_refs(&[])?.iter().all(|(_, name)| name != revision.as_str()),
            "cannot fetch {revision} from {self}:{}",
            format_stderr(&output)
        );
        bail!(
            Diagnostic::usage(format!("{self} has no revision {revision}"))
                .hint("name a branch, a tag, a full commit id, or a ref such as refs/pull/7/head")
        )
    }
}
