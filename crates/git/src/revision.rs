//! Fetching whatever a person names: a commit, a tag, a branch or a review's ref.

use anyhow::{Context, Result, bail, ensure};
use debwright_base::checked_string;
use debwright_base::error::Diagnostic;
use git2::Oid;

use crate::program::said;
use crate::remote::Remote;

const WANTED: &str = "refs/debwright/wanted";

checked_string!(Revision, |text| {
    let valid = !text.starts_with(['-', '+'])
        && !text.contains('\0')
        && git2::Reference::is_valid_name(&format!("refs/{text}"));
    valid.then_some(()).ok_or_else(|| {
        format!("{text:?} is no commit id, tag, branch or ref such as refs/pull/7/head")
    })
});

impl Remote<'_> {
    /// Call it after a fetch, since only the mirror can complete a short commit id.
    pub fn fetch_revision(&self, revision: &Revision) -> Result<Oid> {
        let repo = &self.mirror.repo;
        // Pruning would delete the last wanted ref under the fetch, which then fails.
        let output =
            self.fetch_refs(&["--no-auto-gc", "--no-prune", &format!("+{revision}:{WANTED}")])?;
        if output.status.success() {
            let commit = repo.find_reference(WANTED)?.peel_to_commit().ok();
            return commit.map(|it| it.id()).with_context(|| format!("{revision} names no commit"));
        }
        let is_id = revision.as_str().len() >= 7;
        if let Some(commit) = repo.find_commit_by_prefix(revision.as_str()).ok().filter(|_| is_id) {
            return Ok(commit.id());
        }
        // This fails, as a transient error, if the server is to blame.
        ensure!(
            self.list_refs(&[])?.iter().all(|(_, name)| name != revision.as_str()),
            "cannot fetch {revision} from {self}:{}",
            said(&output)
        );
        bail!(Diagnostic::usage(format!(
            "{self} has no {revision}; name a branch, a tag, a whole commit id, or a ref such as refs/pull/7/head"
        )))
    }
}
