//! Reads a mirror's history: its commits, and the paths that they changed.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use debwright_base::process::Supervised;
use debwright_base::text;
use git2::{DiffOptions, Oid, Sort};

use crate::mirror::Mirror;
use crate::program::plain_git;
use crate::remote::Remote;

/// How many of the newest tags are candidates for the nearest tag, as in `git describe`.
const MAX_CANDIDATES: usize = 10;

/// The start of a range of history.
#[derive(Debug, Clone, Copy)]
pub enum Since {
    Start,
    Commit(Oid),
    /// A commit time, in seconds since 1970.
    Time(i64),
}

/// A read-only view of a commit.
pub struct CommitInfo<'a>(git2::Commit<'a>);

impl CommitInfo<'_> {
    pub fn id(&self) -> Oid {
        self.0.id()
    }

    pub fn first_parent(&self) -> Option<Oid> {
        self.0.parent_ids().next()
    }

    pub fn parents(&self) -> impl Iterator<Item = Oid> {
        self.0.parent_ids()
    }

    pub fn author_name(&self) -> Vec<u8> {
        self.0.author().name_bytes().to_vec()
    }

    pub fn is_merge(&self) -> bool {
        self.0.parent_count() > 1
    }

    pub fn message(&self) -> &[u8] {
        self.0.message_bytes()
    }
}

impl Remote<'_> {
    /// Returns the author's name and the message, converted from the commit's declared encoding as
    /// `git log` would convert them.
    pub fn author_and_message<'a>(
        &self,
        commit: &'a CommitInfo,
    ) -> Result<(String, Cow<'a, [u8]>)> {
        let encoding = commit.0.header_field_bytes("encoding");
        if encoding.is_ok_and(|name| !name.eq_ignore_ascii_case(b"UTF-8")) {
            // git converts with iconv, which knows many more encodings than a Rust library does.
            let mut git = plain_git();
            git.current_dir(&self.mirror.path).arg("--git-dir=.");
            git.args(["log", "-1", "--encoding=UTF-8"]);
            git.arg("--format=%an%n%B").arg(commit.id().to_string());
            let output = Supervised::new(git, self.stop).capture()?;
            if let Some(newline) = output.stdout.iter().position(|byte| *byte == b'\n') {
                let (author, message) = output.stdout.split_at(newline);
                return Ok((text::decode(author), message[1..].to_vec().into()));
            }
        }
        Ok((text::decode(commit.0.author().name_bytes()), commit.message().into()))
    }
}

impl Mirror {
    /// Looks up a commit by its id.
    pub fn find(&self, commit: Oid) -> Option<CommitInfo<'_>> {
        self.repo.find_commit(commit).ok().map(CommitInfo)
    }

    /// Returns the commits from `tip` back to `since`, roughly newest first. They are read lazily.
    pub fn commits(
        &self,
        since: Since,
        tip: Oid,
    ) -> Result<impl Iterator<Item = Result<CommitInfo<'_>>>> {
        let mut walk = self.repo.revwalk()?;
        walk.set_sorting(Sort::NONE)?;
        walk.push(tip)?;
        if let Since::Commit(commit) = since {
            walk.hide(commit)?;
        }
        let commits = walk.map(|id| Ok(CommitInfo(self.repo.find_commit(id?)?)));
        Ok(commits.take_while(move |commit: &Result<CommitInfo>| match (since, commit) {
            (Since::Time(time), Ok(commit)) => commit.0.time().seconds() > time,
            _ => true,
        }))
    }

    /// Returns the first-parent history of `tip` that is not reachable from `since`, oldest first.
    pub fn first_parents(&self, since: Oid, tip: Oid) -> Result<Vec<Oid>> {
        let mut walk = self.repo.revwalk()?;
        walk.simplify_first_parent()?;
        walk.push(tip)?;
        walk.hide(since)?;
        let mut commits = walk.collect::<Result<Vec<_>, _>>()?;
        commits.reverse();
        Ok(commits)
    }

    /// Finds the tag with the fewest commits between it and `tip`, among the tags whose names
    /// `parse` accepts, and returns its parsed value. The greatest value wins a tie.
    pub fn nearest_tag<T: Ord>(
        &self,
        tip: Oid,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let mut tagged = HashMap::<Oid, Vec<T>>::new();
        for (name, object) in self.tags("*")? {
            if let Some(value) = parse(&name)
                && let (Some(commit), _) = self.read_tag(object)?
            {
                tagged.entry(commit).or_default().push(value);
            }
        }

        let mut candidates = Vec::new();
        for commit in self.commits(Since::Start, tip)? {
            let commit = commit?.id();
            if let Some(values) = tagged.remove(&commit) {
                let (distance, _) = self.repo.graph_ahead_behind(tip, commit)?;
                candidates.push((Reverse(distance), values.into_iter().max()));
            }
            if candidates.len() == MAX_CANDIDATES || tagged.is_empty() {
                break;
            }
        }
        Ok(candidates.into_iter().max().and_then(|(_, value)| value))
    }

    /// Returns the paths that differ between two commits. A submodule counts as one path.
    pub fn changed_paths(&self, old: Option<Oid>, new: Oid) -> Result<Vec<PathBuf>> {
        let tree = |commit| self.repo.find_commit(commit)?.tree();
        let mut options = DiffOptions::new();
        options.include_typechange(true).skip_binary_check(true);
        let diff = self.repo.diff_tree_to_tree(
            old.map(tree).transpose()?.as_ref(),
            Some(&tree(new)?),
            Some(&mut options),
        )?;
        Ok(diff.deltas().filter_map(|delta| delta.new_file().path().map(Path::to_owned)).collect())
    }

    /// Returns the id of a commit's patch, which ignores line numbers and white space.
    pub fn patch_id(&self, commit: &CommitInfo) -> Result<Oid> {
        let old = commit.0.parents().next().map(|parent| parent.tree()).transpose()?;
        let diff = self.repo.diff_tree_to_tree(old.as_ref(), Some(&commit.0.tree()?), None)?;
        Ok(diff.patchid(None)?)
    }

    /// Returns the object id and the file mode of the entry at `path`.
    pub fn id_and_mode(&self, commit: Oid, path: &Path) -> Result<Option<(Oid, i32)>> {
        Ok(self.entry(commit, path)?.map(|entry| (entry.id(), entry.filemode())))
    }
}

/// Returns the value of a `Key: value` line in a message. The last such line counts, because
/// trailers follow any quoted text.
pub fn trailer<'a>(message: &'a [u8], key: &str) -> Option<&'a str> {
    let value = message
        .rsplit(|&byte| byte == b'\n')
        .find_map(|line| line.strip_prefix(key.as_bytes())?.strip_prefix(b":"))?;
    Some(std::str::from_utf8(value).ok()?.trim())
}
