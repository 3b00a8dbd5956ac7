//! Reading a mirror's history: which commits there are, and what they changed.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use debwright_base::process::Supervised;
use debwright_base::text;
use git2::{DiffOptions, Oid, Sort};

use crate::mirror::Mirror;
use crate::program::plain_git;
use crate::remote::Remote;

/// How many of the newest tags are measured, as in `git describe`.
const MAX_CANDIDATES: usize = 10;

/// Where a stretch of history begins.
#[derive(Debug, Clone, Copy)]
pub enum Since {
    Start,
    Commit(Oid),
    /// Seconds since 1970.
    Time(i64),
}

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
    /// The author's name and the message, as `git log` shows them.
    pub fn author_and_message<'a>(
        &self,
        commit: &'a CommitInfo,
    ) -> Result<(String, Cow<'a, [u8]>)> {
        let declared = commit.0.header_field_bytes("encoding");
        if declared.is_ok_and(|name| !name.eq_ignore_ascii_case(b"UTF-8")) {
            // The name is iconv's, which knows many more than a library here would.
            let mut git = plain_git();
            git.current_dir(&self.mirror.path).args([
                "--git-dir=.",
                "log",
                "-1",
                "--encoding=UTF-8",
            ]);
            git.arg("--format=%an%n%B").arg(commit.id().to_string());
            let output = Supervised::new(git, self.stop).capture()?;
            if let Some(end) = output.stdout.iter().position(|byte| *byte == b'\n') {
                let (author, message) = output.stdout.split_at(end);
                return Ok((text::decode(author), message[1..].to_vec().into()));
            }
        }
        Ok((text::decode(commit.0.author().name_bytes()), commit.message().into()))
    }
}

impl Mirror {
    pub fn find(&self, commit: Oid) -> Option<CommitInfo<'_>> {
        self.repo.find_commit(commit).ok().map(CommitInfo)
    }

    /// The commits up to `tip`, about newest first. They are read as they are asked for.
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

    /// From `tip` along first parents, as far as `since` does not hold them; the oldest first.
    pub fn first_parents(&self, since: Oid, tip: Oid) -> Result<Vec<Oid>> {
        let mut walk = self.repo.revwalk()?;
        walk.simplify_first_parent()?;
        walk.push(tip)?;
        walk.hide(since)?;
        let mut commits = walk.collect::<Result<Vec<_>, _>>()?;
        commits.reverse();
        Ok(commits)
    }

    /// What `read` makes of the tag with the fewest commits between it and `tip`, among those that
    /// it makes anything of. Of equally near ones, the greatest.
    pub fn nearest_tag<T: Ord>(
        &self,
        tip: Oid,
        read: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let mut tagged = HashMap::<Oid, Vec<T>>::new();
        for (name, object) in self.tags("*")? {
            if let Some(value) = read(&name)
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
                candidates.push((std::cmp::Reverse(distance), values.into_iter().max()));
            }
            if candidates.len() == MAX_CANDIDATES || tagged.is_empty() {
                break;
            }
        }
        Ok(candidates.into_iter().max().and_then(|(_, value)| value))
    }

    /// The paths that differ between two commits. A submodule counts as one path.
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

    /// The id and the mode of what is at a path.
    pub fn identity(&self, commit: Oid, path: &Path) -> Result<Option<(Oid, i32)>> {
        Ok(self.entry(commit, path)?.map(|entry| (entry.id(), entry.filemode())))
    }
}

/// The value of a `Key: value` line. The last one counts, since trailers follow any quoted text.
pub fn trailer<'a>(message: &'a [u8], key: &str) -> Option<&'a str> {
    let value = message
        .rsplit(|&byte| byte == b'\n')
        .find_map(|line| line.strip_prefix(key.as_bytes())?.strip_prefix(b":"))?;
    Some(std::str::from_utf8(value).ok()?.trim())
}
