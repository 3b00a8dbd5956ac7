//! Finds out whether a branch has a commit's change, perhaps as a different commit.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::Result;
use debwright_git::{CommitInfo, Mirror, Oid, Since};
use debwright_model::notes::{ChangeIdentity, Settings};

/// The commits that one tip has and another lacks, prepared for finding equivalents among them.
pub(crate) struct Equivalents<'a> {
    mirror: &'a Mirror,
    settings: &'a Settings,
    tip: Oid,
    commits: Vec<(CommitInfo<'a>, ChangeIdentity)>,
    /// The indexes into `commits`, by the paths that each commit changes. Patch ids are slow, and
    /// can be equal only if the paths are.
    by_paths: Option<HashMap<Vec<PathBuf>, Vec<usize>>>,
}

impl<'a> Equivalents<'a> {
    /// Reads the commits of `tip` that are not ancestors of `other`.
    pub(crate) fn new(
        mirror: &'a Mirror,
        settings: &'a Settings,
        tip: Oid,
        other: Oid,
    ) -> Result<Self> {
        let mut commits = Vec::new();
        for commit in mirror.commits(Since::Commit(other), tip)? {
            let commit = commit?;
            if !commit.is_merge() {
                let identity = identity_of(&commit, settings);
                commits.push((commit, identity));
            }
        }
        Ok(Self { mirror, settings, tip, commits, by_paths: None })
    }

    /// Whether the tip has an equivalent of the commit: by its message, or by its patch id.
    pub(crate) fn contain(&mut self, commit: &CommitInfo) -> Result<bool> {
        let mirror = self.mirror;
        let identity = identity_of(commit, self.settings);
        if self.commits.iter().any(|(_, other)| other.is_same_change(&identity)) {
            return Ok(true);
        }
        for (original, ..) in identity.copied_from.iter().filter_map(|id| mirror.find_by_prefix(id))
        {
            if mirror.reaches(self.tip, original)? {
                return Ok(true);
            }
        }

        let paths_of =
            |commit: &CommitInfo| mirror.changed_paths(commit.first_parent(), commit.id());
        let by_paths = match &mut self.by_paths {
            Some(known) => known,
            None => {
                let mut by_paths = HashMap::<_, Vec<_>>::new();
                for (index, (other, _)) in self.commits.iter().enumerate() {
                    by_paths.entry(paths_of(other)?).or_default().push(index);
                }
                self.by_paths.insert(by_paths)
            }
        };
        let paths = paths_of(commit)?;
        let Some(indexes) = by_paths.get(&paths) else { return Ok(false) };
        let patch_id = mirror.patch_id(commit)?;
        for &index in indexes {
            if !paths.is_empty() && mirror.patch_id(&self.commits[index].0)? == patch_id {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn identity_of(commit: &CommitInfo, settings: &Settings) -> ChangeIdentity {
    ChangeIdentity::new(commit.id().to_string(), commit.message(), settings)
}
