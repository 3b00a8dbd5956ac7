//! Decides whether an earlier review's branch can be replaced without losing anyone's work.

use std::path::PathBuf;

use anyhow::{Result, bail};
use debwright_base::error::Diagnostic;
use debwright_git::{CommitInfo, Mirror, Oid, Since, trailer};
use debwright_model::config::source::VersionTable;

use crate::planning::numbering::{build_at, differs_only_in_number};
use crate::planning::tags;

/// The branch of an earlier review, as it is on the server.
pub(crate) struct ReviewBranch<'a> {
    pub mirror: &'a Mirror,
    pub header: &'a VersionTable,
    pub reference: &'a str,
    pub tip: Oid,
}

impl ReviewBranch<'_> {
    /// Fails if the review branch contains work that is missing from `target`, the tip of the
    /// target branch.
    pub(crate) fn check_replaceable(&self, target: Oid) -> Result<()> {
        let commits = self.mirror.commits(Since::Commit(target), self.tip)?;
        let commits = commits.collect::<Result<Vec<_>>>()?;
        // The base of the review came from the target branch. If those commits are missing there,
        // someone has removed them on purpose.
        let base = commits.iter().find_map(|commit| self.reservation(commit)?.first_parent());
        for commit in &commits {
            if let Some(base) = base
                && self.mirror.reaches(base, commit.id())?
            {
                continue;
            }
            if let Some(reason) = self.work_in(commit, target)? {
                bail!(
                    Diagnostic::new(format!(
                        "{} has the commit {:.10}, which {reason} and would be lost",
                        self.reference,
                        commit.id().to_string()
                    ))
                    .hint(
                        "merge or delete that branch, or name another branch in commit.review_ref"
                    )
                );
            }
        }
        Ok(())
    }

    /// Returns the commit on the aside branch that has reserved this bump's number.
    fn reservation(&self, bump: &CommitInfo) -> Option<CommitInfo<'_>> {
        self.mirror.find(trailer(bump.message(), tags::RESERVED)?.parse().ok()?)
    }

    /// Returns the reason why the commit counts as a person's work, if it does.
    fn work_in(&self, commit: &CommitInfo, target: Oid) -> Result<Option<&'static str>> {
        if !commit.is_merge() && tags::bumped_number(commit.message()).is_none() {
            return Ok(Some("is not a bump commit"));
        }
        let mut has_own_changes = true;
        for parent in commit.parents() {
            has_own_changes &= !self.paths_only_here(parent, commit.id(), target)?.is_empty();
        }
        let is_reworded = self.reservation(commit).is_some_and(|reserved| {
            text_without_trailers(reserved.message()) != text_without_trailers(commit.message())
        });
        let build_number = |commit| build_at(self.mirror, commit, self.header);
        let has_landed = build_number(target) >= build_number(commit.id());
        Ok((has_own_changes || (is_reworded && !has_landed)).then_some("someone has changed"))
    }

    /// Returns the paths that `commit` changes. Changes of build numbers do not count, and neither
    /// do changes that a squash or a rebase has brought to the target branch.
    fn paths_only_here(&self, parent: Oid, commit: Oid, target: Oid) -> Result<Vec<PathBuf>> {
        let Self { mirror, header, .. } = *self;
        let mut paths = mirror.changed_paths(Some(parent), commit)?;
        paths.retain(|path| !differs_only_in_number(mirror, header, path, parent, commit));
        if paths.is_empty() {
            return Ok(paths);
        }
        for landed in mirror.first_parents(commit, target)? {
            paths.retain(|path| {
                mirror.id_and_mode(landed, path).ok() != mirror.id_and_mode(commit, path).ok()
            });
        }
        Ok(paths)
    }
}

/// Strips the trailers from a message. A server may add trailers such as `Reviewed-by`, which do
/// not count as a person's work.
fn text_without_trailers(message: &[u8]) -> String {
    let message = String::from_utf8_lossy(message);
    message.trim_end().rsplit_once("\n\n").map_or(&*message, |(text, _)| text).to_owned()
}
