//! What a commit needs beside its own objects: submodules and LFS content.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use debwright_base::error::Diagnostic;
use debwright_base::process::{self, Supervised};
use debwright_base::secret::Secret;
use debwright_model::config::source::is_path;
use git2::{ObjectType, Oid};
use sha2::{Digest, Sha256};

use crate::program::said;
use crate::remote::Remote;

const MAX_DEPTH: u32 = 8;

pub(super) struct Extras<'a> {
    pub lfs: bool,
    pub submodules: Vec<Submodule<'a>>,
}

pub(super) struct Submodule<'a> {
    pub name: String,
    pub path: PathBuf,
    pub commit: Oid,
    pub remote: Remote<'a>,
    pub extras: Extras<'a>,
}

impl<'a> Remote<'a> {
    /// Fetches all that a checkout of the commit will need.
    pub fn prefetch(&self, commit: Oid) -> Result<()> {
        self.extras(commit, 0).map(drop)
    }

    /// Submodules are fetched with our credentials, so a commit that the branch does not hold could
    /// use one to read any repository that we can.
    pub fn check_submodules(&self, commit: Oid, tip: Oid) -> Result<()> {
        if self.mirror.reaches(tip, commit)? {
            return Ok(());
        }
        let urls = |commit| {
            let has_any = !self.scan(commit)?.0.is_empty();
            let settings = if has_any { self.gitmodules(commit)? } else { Vec::new() };
            let urls = settings.into_iter().filter(|(key, _)| key.ends_with(".url"));
            anyhow::Ok(Vec::from_iter(urls.map(|(_, url)| url)))
        };
        let known = urls(tip)?;
        match urls(commit)?.into_iter().find(|url| !known.contains(url)) {
            Some(url) => bail!(
                "{commit} has a submodule from {:?}, which the branch does not have; unreviewed code may not name a repository to fetch",
                debwright_base::secret::redact(&url)
            ),
            None => Ok(()),
        }
    }

    pub(super) fn extras(&self, commit: Oid, depth: u32) -> Result<Extras<'a>> {
        let (links, lfs) = self.scan(commit)?;
        if lfs {
            ensure!(process::find("git-lfs").is_some(), "{self} uses Git LFS; install git-lfs");
            let output = self.talk(&[
                "-c",
                "lfs.forceprogress=true",
                "lfs",
                "fetch",
                "origin",
                &commit.to_string(),
            ])?;
            ensure!(
                output.status.success(),
                Diagnostic::transient(format!(
                    "cannot fetch the LFS content of {self}:{}",
                    said(&output)
                ))
            );
        }
        let settings = if links.is_empty() { Vec::new() } else { self.gitmodules(commit)? };
        let mut submodules = Vec::new();
        for (path, commit) in links {
            ensure!(depth < MAX_DEPTH, "submodules are nested more than {MAX_DEPTH} deep");
            let name = settings.iter().find_map(|(key, value)| {
                key.strip_suffix(".path").filter(|_| Path::new(value) == path)
            });
            let setting = |key| {
                settings
                    .iter()
                    .find(|(known, _)| {
                        Some(known) == name.map(|name| format!("{name}.{key}")).as_ref()
                    })
                    .map(|(_, value)| value)
            };
            let (Some(name), Some(url)) = (name, setting("url")) else {
                bail!("the submodule {} has no URL in .gitmodules", path.display());
            };
            if setting("update").is_some_and(|update| update == "none") {
                continue;
            }
            let context = || format!("cannot get the submodule {}", path.display());
            let remote = self.submodule(url, commit).with_context(context)?;
            let extras = remote.extras(commit, depth + 1).with_context(context)?;
            submodules.push(Submodule { name: name.to_owned(), path, commit, remote, extras });
        }
        Ok(Extras { lfs, submodules })
    }

    /// The commit's submodule pointers, and whether any of its files are in LFS.
    fn scan(&self, commit: Oid) -> Result<(Vec<(PathBuf, Oid)>, bool)> {
        let repo = &self.mirror.repo;
        let (mut links, mut lfs) = (Vec::new(), false);
        let mut directories = vec![(PathBuf::new(), repo.find_commit(commit)?.tree_id())];
        while let Some((directory, tree)) = directories.pop() {
            for entry in &repo.find_tree(tree)? {
                let path = || directory.join(OsStr::from_bytes(entry.name_bytes()));
                match entry.kind() {
                    Some(ObjectType::Tree) => directories.push((path(), entry.id())),
                    Some(ObjectType::Commit) => links.push((path(), entry.id())),
                    _ if entry.name_bytes() == b".gitattributes" => {
                        let blob = repo.find_blob(entry.id())?;
                        let uses_lfs = |line: &str| {
                            !line.trim_start().starts_with('#')
                                && line.split_whitespace().any(|word| word == "filter=lfs")
                        };
                        lfs |= String::from_utf8_lossy(blob.content()).lines().any(uses_lfs);
                    }
                    _ => {}
                }
            }
        }
        Ok((links, lfs))
    }

    /// The keys and values of `.gitmodules`.
    fn gitmodules(&self, commit: Oid) -> Result<Vec<(String, String)>> {
        let Some((blob, _)) = self.mirror.identity(commit, Path::new(".gitmodules"))? else {
            return Ok(Vec::new());
        };
        let mut command = self.command();
        command.args(["config", "-z", "--list", "--no-includes", "--blob", &blob.to_string()]);
        let listing =
            Supervised::new(command, self.stop).text().context("cannot read .gitmodules")?;
        let pairs = listing.split('\0').filter_map(|entry| entry.split_once('\n'));
        Ok(pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect())
    }

    fn submodule(&self, url: &str, commit: Oid) -> Result<Remote<'a>> {
        ensure!(
            !url.starts_with('-') && !url.contains(char::is_control),
            "its URL {url:?} is malformed"
        );
        let url = resolve(self.url.expose(), url);
        let name = hex::encode(&Sha256::digest(debwright_base::secret::redact(&url))[..8]);
        let directory = self.mirror.path.with_file_name(format!("submodule-{name}.git"));
        let local = is_path(self.url.expose()) || self.url.expose().starts_with("file://");
        let remote = Remote {
            trusted: self.trusted && local,
            ..Remote::open(&directory, Secret::new(url), self.silence, self.stop)?
        };
        if !remote.mirror.has(commit) {
            let output =
                remote.fetch_refs(&["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"])?;
            if !output.status.success() {
                debwright_base::fs::remove_tree(&directory)?;
                bail!(Diagnostic::transient(format!("cannot fetch {remote}:{}", said(&output))));
            }
        }
        if !remote.mirror.has(commit) {
            remote.fetch_refs(&[&format!("{commit}:refs/debwright/wanted")])?;
        }
        ensure!(
            remote.mirror.has(commit),
            "{remote} does not have the commit {commit}; push it there"
        );
        Ok(remote)
    }
}

/// A URL that begins with `./` or `../` starts at the superproject's.
fn resolve(parent: &str, url: &str) -> String {
    if !url.starts_with("./") && !url.starts_with("../") {
        return url.to_owned();
    }
    let mut resolved = parent.trim_end_matches('/').to_owned();
    for part in url.split('/').filter(|part| !["", "."].contains(part)) {
        if part == ".." {
            let cut = resolved.rfind('/').or_else(|| resolved.rfind(':').map(|colon| colon + 1));
            resolved.truncate(cut.unwrap_or(0));
        } else {
            resolved += if resolved.ends_with(':') { "" } else { "/" };
            resolved += part;
        }
    }
    resolved
}

#[test]
fn relative_urls_start_at_the_superproject() {
    for (parent, url, expected) in [
        ("https://example.com/a/top.git/", "../sub.git", "https://example.com/a/sub.git"),
        ("git@example.com:a/top.git", "../../b/sub.git", "git@example.com:b/sub.git"),
        ("/srv/top.git", "./sub", "/srv/top.git/sub"),
        ("/srv/top.git", "https://example.com/sub", "https://example.com/sub"),
    ] {
        assert_eq!(resolve(parent, url), expected);
    }
}
