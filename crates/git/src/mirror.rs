//! Our own bare copy of a remote. It is disposable: a damaged one is thrown away and fetched anew.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use debwright_model::config::values::Globs;
use git2::{ErrorCode, ObjectType, Oid, Repository, RepositoryInitOptions};

pub(super) const LOCAL_TAGS: &str = "refs/debwright/local/tags/";

/// Something in a mirror could not be read.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Damaged(pub String);

impl Damaged {
    /// Whether fresh mirrors may cure this error.
    pub fn caused(error: &anyhow::Error) -> bool {
        error.is::<Self>() || error.chain().any(|cause| cause.is::<git2::Error>())
    }
}

pub struct Mirror {
    pub(super) repo: Repository,
    pub(super) path: PathBuf,
}

impl Mirror {
    pub fn open(path: &Path) -> Result<Self> {
        let repo = Repository::open_bare(path).or_else(|_| {
            debwright_base::fs::remove_tree(path)?;
            debwright_base::fs::create_dir(path, 0o700)?;
            let mut options = RepositoryInitOptions::new();
            options.bare(true).external_template(false).initial_head("debwright");
            Repository::init_opts(path, &options)
                .with_context(|| format!("cannot create the mirror {}", path.display()))
        })?;
        Ok(Self { repo, path: path.to_owned() })
    }

    /// For a reader that holds no lock, so it repairs nothing.
    pub fn existing(path: &Path) -> Option<Self> {
        Some(Self { repo: Repository::open_bare(path).ok()?, path: path.to_owned() })
    }

    /// The one commit whose id starts so, with its author and its message's first line.
    pub fn commit_starting(&self, start: &str) -> Option<(Oid, Vec<u8>, Vec<u8>)> {
        let commit = self.repo.find_commit_by_prefix(start).ok()?;
        let summary = commit.summary_bytes().unwrap_or_default().to_vec();
        Some((commit.id(), commit.author().name_bytes().to_vec(), summary))
    }

    pub fn has(&self, commit: Oid) -> bool {
        self.repo.find_commit(commit).is_ok()
    }

    /// Whether `commit` is `tip` or one of its ancestors.
    pub fn reaches(&self, tip: Oid, commit: Oid) -> Result<bool> {
        Ok(tip == commit || (self.has(commit) && self.repo.graph_descendant_of(tip, commit)?))
    }

    /// The content of a regular file in a commit; `None` if there is nothing at that path.
    pub fn file(&self, commit: Oid, path: &Path, limit: u64) -> Result<Option<Vec<u8>>> {
        let Some(entry) = self.entry(commit, path)? else {
            return Ok(None);
        };
        anyhow::ensure!(
            entry.kind() == Some(ObjectType::Blob)
                && entry.filemode() != i32::from(git2::FileMode::Link),
            "{} is a directory, a link or a submodule; name the file itself",
            path.display()
        );
        let (size, _) = self.repo.odb()?.read_header(entry.id())?;
        anyhow::ensure!(
            size as u64 <= limit,
            "{} is larger than the limit of {} KiB",
            path.display(),
            limit >> 10
        );
        Ok(Some(self.repo.find_blob(entry.id())?.content().to_vec()))
    }

    /// Whether the commit has this path, or a link or submodule that it may lie in.
    pub fn may_have(&self, commit: Oid, path: &Path) -> bool {
        let nearest = path
            .ancestors()
            .take_while(|part| part.file_name().is_some())
            .find_map(|part| Some((part, self.entry(commit, part).ok()??)));
        nearest.is_some_and(|(part, entry)| part == path || entry.kind() != Some(ObjectType::Tree))
    }

    /// Whether any of the commit's files matches. It reads no more directories than it must.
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

    pub(super) fn entry(
        &self,
        commit: Oid,
        path: &Path,
    ) -> Result<Option<git2::TreeEntry<'static>>> {
        match self.repo.find_commit(commit)?.tree()?.get_path(path) {
            Ok(entry) => Ok(Some(entry)),
            Err(error) if error.code() == ErrorCode::NotFound => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// The server's tags whose names match a glob, with the objects that they name.
    pub fn tags(&self, glob: &str) -> Result<Vec<(String, Oid)>> {
        self.refs("refs/tags/", glob)
    }

    /// Likewise, those of the project's repository in the state directory.
    pub fn local_tags(&self, glob: &str) -> Result<Vec<(String, Oid)>> {
        self.refs(LOCAL_TAGS, glob)
    }

    /// The names lack the directory.
    pub(super) fn refs(&self, directory: &str, glob: &str) -> Result<Vec<(String, Oid)>> {
        let mut refs = Vec::new();
        for reference in self.repo.references_glob(&format!("{directory}{glob}"))? {
            let reference = reference?;
            let name = std::str::from_utf8(reference.name_bytes())
                .ok()
                .and_then(|name| name.strip_prefix(directory));
            refs.extend(name.map(str::to_owned).zip(reference.target()));
        }
        refs.sort();
        Ok(refs)
    }

    /// The object that the tag of this name names, on the server or else locally.
    pub fn tag(&self, name: &str) -> Option<Oid> {
        let find = |directory| self.repo.refname_to_id(&format!("{directory}{name}")).ok();
        find("refs/tags/").or_else(|| find(LOCAL_TAGS))
    }

    /// The commit that a tag names, and the tag's message if it has one.
    pub fn read_tag(&self, object: Oid) -> Result<(Option<Oid>, String)> {
        let object = self.repo.find_object(object, None)?;
        let message = object.as_tag().and_then(|tag| tag.message_bytes()).unwrap_or_default();
        Ok((
            object.peel_to_commit().ok().map(|commit| commit.id()),
            String::from_utf8_lossy(message).into_owned(),
        ))
    }

    pub fn time(&self, commit: Oid) -> Result<i64> {
        Ok(self.repo.find_commit(commit)?.time().seconds())
    }
}
