//! Decides whether an earlier review's branch can be replaced without losing anyone's work.

use std::path::PathBuf;

use anyhow::{Result, bail};
use debwright_git::{CommitInfo, Mirror, Oid, Since, trailer};
use debwright_model::config::source::Header;

use crate::planning::numbering::differs_only_in_number;
use crate::planning::tags;

pub struct ReviewBranch<'a> {
    pub mirror: &'a Mirror,
    pub header: &'a Header,
    pub reference: &'a str,
    pub tip: Oid,
}

impl ReviewBranch<'_> {
    /// Fails if the branch has work that the branch at `target` lacks.
    pub fn check_replaceable(&self, target: Oid) -> Result<()> {
        let commits = self.mirror.commits(Since::Commit(target), self.tip)?;
        let commits = commits.collect::<Result<Vec<_>>>()?;
        // What the review was based on came from the target branch. If that lacks it now, someone
        // has removed it on purpose.
        let base = commits.iter().find_map(|commit| self.reservation(commit)?.first_parent());
        for commit in &commits {
            if base.map_or(Ok(false), |base| self.mirror.reaches(base, commit.id()))? {
                continue;
            }
            if let Some(reason) = self.work_in(commit, target)? {
                bail!(
                    "{} has the commit {:.10}, which {reason} and would be lost; merge or delete that branch, or name another in commit.review_ref",
                    self.reference,
                    commit.id().to_string()
                );
            }
        }
        Ok(())
    }

    /// The commit on the aside branch that has reserved this bump's number.
    fn reservation(&self, bump: &CommitInfo) -> Option<CommitInfo<'_>> {
        self.mirror.find(trailer(bump.message(), tags::RESERVED)?.parse().ok()?)
    }

    /// Describes what a person has put into the commit, if anything would be lost.
    fn work_in(&self, commit: &CommitInfo, target: Oid) -> Result<Option<&'static str>> {
        if !commit.is_merge() && tags::bumped_number(commit.message()).is_none() {
            return Ok(Some("is no bump"));
        }
        let mut has_own_changes = true;
        for parent in commit.parents() {
            has_own_changes &= !self.paths_only_here(parent, commit.id(), target)?.is_empty();
        }
        let is_reworded = self.reservation(commit).is_some_and(|reserved| {
            text_without_trailers(reserved.message()) != text_without_trailers(commit.message())
        });
        let build_at =
            |commit| crate::planning::numbering::build_at(self.mirror, commit, self.header);
        let has_landed = build_at(target) >= build_at(commit.id());
        Ok((has_own_changes || (is_reworded && !has_landed)).then_some("someone has changed"))
    }

    /// The paths that `commit` changes, apart from build numbers and from changes that a squash or
    /// a rebase has brought to the target branch.
    fn paths_only_here(&self, parent: Oid, commit: Oid, target: Oid) -> Result<Vec<PathBuf>> {
        let Self { mirror, header, .. } = *self;
        let mut paths = mirror.changed_paths(Some(parent), commit)?;
        paths.retain(|path| !differs_only_in_number(mirror, header, path, parent, commit));
        if paths.is_empty() {
            return Ok(paths);
        }
        for landed in mirror.first_parents(commit, target)? {
            paths.retain(|path| {
                mirror.identity(landed, path).ok() != mirror.identity(commit, path).ok()
            });
        }
        Ok(paths)
    }
}

/// A server may add trailers such as `Reviewed-by`, which are no one's work.
fn text_without_trailers(message: &[u8]) -> String {
    let message = String::from_utf8_lossy(message);
    message.trim_end().rsplit_once("\n\n").map_or(&*message, |(text, _)| text).to_owned()
}
