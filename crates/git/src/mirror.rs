//! Mirrors: debwright's bare copies of upstream repositories.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use debwright_base::error::Diagnostic;
use debwright_base::fs::{create_dir, remove_tree};
use debwright_model::config::values::Globs;
use git2::{ErrorCode, FileMode, ObjectType, Oid, Repository, RepositoryInitOptions, TreeEntry};

/// The ref prefix under which a mirror keeps the tags of the project's local repository.
pub(super) const LOCAL_TAGS: &str = "refs/debwright/local/tags/";

/// The error for data in a mirror that cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Damaged(pub String);

impl Damaged {
    /// Returns whether fetching the mirrors from scratch may fix this error.
    pub fn caused(error: &anyhow::Error) -> bool {
        error.is::<Self>() || error.chain().any(|cause| cause.is::<git2::Error>())
    }
}

/// A bare copy of an upstream repository. It is disposable: a damaged mirror is deleted and fetched
/// again.
pub struct Mirror {
    pub(super) repo: Repository,
    pub(super) path: PathBuf,
}

impl Mirror {
    /// Opens the mirror at `path`. A missing or unusable mirror is replaced with an empty one.
    pub fn open(path: &Path) -> Result<Self> {
        let repo = Repository::open_bare(path).or_else(|_| {
            remove_tree(path)?;
            create_dir(path, 0o700)?;
            let mut options = RepositoryInitOptions::new();
            options.bare(true).external_template(false).initial_head("debwright");
            Repository::init_opts(path, &options)
                .with_context(|| format!("cannot create the mirror {}", path.display()))
        })?;
        Ok(Self { repo, path: path.to_owned() })
    }

    /// Opens a mirror without creating or repairing it, for callers that have not locked the
    /// project.
    pub fn existing(path: &Path) -> Option<Self> {
        Some(Self { repo: Repository::open_bare(path).ok()?, path: path.to_owned() })
    }

    /// Finds the only commit whose id starts with `id_prefix`. Returns its id, its author's name
    /// and its subject line.
    pub fn find_by_prefix(&self, id_prefix: &str) -> Option<(Oid, Vec<u8>, Vec<u8>)> {
        let commit = self.repo.find_commit_by_prefix(id_prefix).ok()?;
        let summary = commit.summary_bytes().unwrap_or_default().to_vec();
        Some((commit.id(), commit.author().name_bytes().to_vec(), summary))
    }

    /// Returns whether the mirror contains the commit.
    pub fn has(&self, commit: Oid) -> bool {
        self.repo.find_commit(commit).is_ok()
    }

    /// Returns whether `commit` is `tip` or one of its ancestors.
    pub fn reaches(&self, tip: Oid, commit: Oid) -> Result<bool> {
        Ok(tip == commit || (self.has(commit) && self.repo.graph_descendant_of(tip, commit)?))
    }

    /// Returns the content of a regular file in a commit, or `None` if the path does not exist.
    /// Fails if the file is larger than `limit` bytes.
    pub fn file(&self, commit: Oid, path: &Path, limit: u64) -> Result<Option<Vec<u8>>> {
        let Some(entry) = self.entry(commit, path)? else {
            return Ok(None);
        };
        ensure!(
            entry.kind() == Some(ObjectType::Blob) && entry.filemode() != i32::from(FileMode::Link),
            Diagnostic::new(format!("{} is a directory, a link or a submodule", path.display()))
                .hint("give the path of the file itself")
        );
        let (size, _) = self.repo.odb()?.read_header(entry.id())?;
        ensure!(
            size as u64 <= limit,
            "{} is larger than the limit of {} KiB",
            path.display(),
            limit >> 10
        );
        Ok(Some(self.repo.find_blob(entry.id())?.content().to_vec()))
    }

    /// Returns whether the commit has this path, or a link or submodule that may contain the path.
    pub fn may_have(&self, commit: Oid, path: &Path) -> bool {
        let nearest = path
            .ancestors()
            .take_while(|ancestor| ancestor.file_name().is_some())
            .find_map(|ancestor| Some((ancestor, self.entry(commit, ancestor).ok()??)));
        nearest.is_some_and(|(ancestor, entry)| {
            ancestor == path || entry.kind() != Some(ObjectType::Tree)
        })
    }

    /// Returns whether any of the commit's files matches. Directories that cannot contain a match
    /// are not read.
    pub fn has_match(&self, commit: Oid, globs: &Globs) -> Result<bool> {
        let mut directories = vec![(PathBuf::new(), self.repo.find_commit(commit)?.tree_id())];
        while let Some((directory, id)) = directories.pop() {
            for entry in &self.repo.find_tree(id)? {
                let path = directory.join(OsStr::from_bytes(entry.name_bytes()));
                match entry.kind() {
                    Some(ObjectType::Tree) if globs.may_match_in(&path) => {
                        directories.push((path, entry.id()));
                    }
                    Some(ObjectType::Tree) => {}
                    _ if globs.matches(&path) => return Ok(true),
                    _ => {}
                }
            }
        }
        Ok(false)
    }

    pub(super) fn entry(&self, commit: Oid, path: &Path) -> Result<Option<TreeEntry<'static>>> {
        match self.repo.find_commit(commit)?.tree()?.get_path(path) {
            Ok(entry) => Ok(Some(entry)),
            Err(error) if error.code() == ErrorCode::NotFound => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Returns the name and object id of each of the server's tags that matches a glob.
    pub fn tags(&self, glob: &str) -> Result<Vec<(String, Oid)>> {
        self.refs("refs/tags/", glob)
    }

    /// Returns the name and object id of each tag in the project's local repository that matches a
    /// glob.
    pub fn local_tags(&self, glob: &str) -> Result<Vec<(String, Oid)>> {
        self.refs(LOCAL_TAGS, glob)
    }

    /// Returns the refs under `prefix` that match a glob, sorted by name. The names omit the
    /// prefix.
    pub(super) fn refs(&self, prefix: &str, glob: &str) -> Result<Vec<(String, Oid)>> {
        let mut refs = Vec::new();
        for reference in self.repo.references_glob(&format!("{prefix}{glob}"))? {
            let reference = reference?;
            let name = std::str::from_utf8(reference.name_bytes())
                .ok()
                .and_then(|name| name.strip_prefix(prefix));
            if let (Some(name), Some(target)) = (name, reference.target()) {
                refs.push((name.to_owned(), target));
            }
        }
        refs.sort();
        Ok(refs)
    }

    /// Returns the object id of a tag. The server's tag has priority over a local tag.
    pub fn tag(&self, name: &str) -> Option<Oid> {
        let find = |prefix| self.repo.refname_to_id(&format!("{prefix}{name}")).ok();
        find("refs/tags/").or_else(|| find(LOCAL_TAGS))
    }

    /// Returns the commit that a tag object points to, and the tag's message. The message of a
    /// lightweight tag is empty.
    pub fn read_tag(&self, object: Oid) -> Result<(Option<Oid>, String)> {
        let object = self.repo.find_object(object, None)?;
        let message = object.as_tag().and_then(|tag| tag.message_bytes()).unwrap_or_default();
        Ok((
            object.peel_to_commit().ok().map(|commit| commit.id()),
            String::from_utf8_lossy(message).into_owned(),
        ))
    }

    /// Returns the commit time, in seconds since 1970.
    pub fn time(&self, commit: Oid) -> Result<i64> {
        Ok(self.repo.find_commit(commit)?.time().seconds())
    }
}
