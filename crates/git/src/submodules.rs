//! Fetches the content that a commit refers to but does not contain: submodules and LFS files.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use debwright_base::error::Diagnostic;
use debwright_base::fs::remove_tree;
use debwright_base::process::{self, Supervised};
use debwright_base::secret::{Secret, redact};
use debwright_model::config::source::is_path;
use git2::{ObjectType, Oid};
use sha2::{Digest, Sha256};

use crate::program::format_stderr;
use crate::remote::Remote;

/// The maximum nesting depth of submodules.
const MAX_DEPTH: u32 = 8;

/// The fetched content that a checkout needs in addition to the commit's own objects.
pub(super) struct ExternalContent<'a> {
    pub uses_lfs: bool,
    pub submodules: Vec<Submodule<'a>>,
}

pub(super) struct Submodule<'a> {
    /// The submodule's section in the git config, such as `submodule.NAME`.
    pub name: String,
    pub path: PathBuf,
    pub commit: Oid,
    pub remote: Remote<'a>,
    pub external: ExternalContent<'a>,
}

/// The references to external content in a commit's tree.
struct TreeScan {
    /// The path and commit of each submodule.
    gitlinks: Vec<(PathBuf, Oid)>,
    uses_lfs: bool,
}

impl<'a> Remote<'a> {
    /// Fetches everything that a checkout of the commit will need.
    pub fn prefetch(&self, commit: Oid) -> Result<()> {
        self.fetch_external(commit, 0).map(drop)
    }

    /// Fails if an unreviewed `commit` has a submodule URL that the branch at `tip` does not have.
    ///
    /// Submodules are fetched with debwright's credentials. Such a commit could otherwise read any
    /// repository that debwright can read.
    pub fn check_submodules(&self, commit: Oid, tip: Oid) -> Result<()> {
        if self.mirror.reaches(tip, commit)? {
            return Ok(());
        }
        let known = self.submodule_urls(tip)?;
        for url in self.submodule_urls(commit)? {
            ensure!(
                known.contains(&url),
                "{commit} has a submodule from {:?} that the branch does not have, and unreviewed \
                 code may not name a repository to fetch",
                redact(&url)
            );
        }
        Ok(())
    }

    fn submodule_urls(&self, commit: Oid) -> Result<Vec<String>> {
        if self.scan(commit)?.gitlinks.is_empty() {
            return Ok(Vec::new());
        }
        let settings = self.gitmodules(commit)?;
        Ok(settings
            .into_iter()
            .filter(|(key, _)| key.ends_with(".url"))
            .map(|(_, url)| url)
            .collect())
    }

    /// Fetches the commit's LFS content and, recursively, its submodules. `depth` is the number of
    /// superprojects above this repository.
    pub(super) fn fetch_external(&self, commit: Oid, depth: u32) -> Result<ExternalContent<'a>> {
        let TreeScan { gitlinks, uses_lfs } = self.scan(commit)?;
        if uses_lfs {
            self.fetch_lfs(commit)?;
        }

        let settings = if gitlinks.is_empty() { Vec::new() } else { self.gitmodules(commit)? };
        let mut submodules = Vec::new();
        for (path, commit) in gitlinks {
            ensure!(depth < MAX_DEPTH, "submodules are nested more than {MAX_DEPTH} deep");
            let name = settings
                .iter()
                .filter(|(_, value)| Path::new(value) == path)
                .find_map(|(key, _)| key.strip_suffix(".path"));
            let setting = |field: &str| {
                let full_key = format!("{}.{field}", name?);
                settings.iter().find(|(key, _)| *key == full_key).map(|(_, value)| value)
            };
            let (Some(name), Some(url)) = (name, setting("url")) else {
                bail!("the submodule {} has no URL in .gitmodules", path.display());
            };
            if setting("update").is_some_and(|update| update == "none") {
                continue;
            }

            let context = || format!("cannot get the submodule {}", path.display());
            let remote = self.fetch_submodule(url, commit).with_context(context)?;
            let external = remote.fetch_external(commit, depth + 1).with_context(context)?;
            submodules.push(Submodule { name: name.to_owned(), path, commit, remote, external });
        }
        Ok(ExternalContent { uses_lfs, submodules })
    }

    fn fetch_lfs(&self, commit: Oid) -> Result<()> {
        ensure!(
            process::find("git-lfs").is_some(),
            Diagnostic::new(format!("{self} uses Git LFS, but git-lfs is not installed"))
                .hint("install git-lfs")
        );
        let commit = commit.to_string();
        let output =
            self.run_git(&["-c", "lfs.forceprogress=true", "lfs", "fetch", "origin", &commit])?;
        ensure!(
            output.status.success(),
            Diagnostic::transient(format!(
                "cannot fetch the LFS content of {self}:{}",
                format_stderr(&output)
            ))
        );
        Ok(())
    }

    /// Searches the commit's tree for submodules and for uses of LFS.
    fn scan(&self, commit: Oid) -> Result<TreeScan> {
        let repo = &self.mirror.repo;
        let mut gitlinks = Vec::new();
        let mut uses_lfs = false;
        let mut directories = vec![(PathBuf::new(), repo.find_commit(commit)?.tree_id())];
        while let Some((directory, tree)) = directories.pop() {
            for entry in &repo.find_tree(tree)? {
                let path = || directory.join(OsStr::from_bytes(entry.name_bytes()));
                match entry.kind() {
                    Some(ObjectType::Tree) => directories.push((path(), entry.id())),
                    Some(ObjectType::Commit) => gitlinks.push((path(), entry.id())),
                    _ if entry.name_bytes() == b".gitattributes" => {
                        let blob = repo.find_blob(entry.id())?;
                        uses_lfs |=
                            String::from_utf8_lossy(blob.content()).lines().any(enables_lfs);
                    }
                    _ => {}
                }
            }
        }
        Ok(TreeScan { gitlinks, uses_lfs })
    }

    /// Returns the keys and values in `.gitmodules`.
    fn gitmodules(&self, commit: Oid) -> Result<Vec<(String, String)>> {
        let Some((blob, _)) = self.mirror.id_and_mode(commit, Path::new(".gitmodules"))? else {
            return Ok(Vec::new());
        };
        let mut command = self.command();
        command.args(["config", "-z", "--list", "--no-includes", "--blob", &blob.to_string()]);
        let listing =
            Supervised::new(command, self.stop).text().context("cannot read .gitmodules")?;
        let pairs = listing.split('\0').filter_map(|entry| entry.split_once('\n'));
        Ok(pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect())
    }

    /// Opens the mirror of a submodule, and fetches `commit` into it if necessary.
    fn fetch_submodule(&self, url: &str, commit: Oid) -> Result<Remote<'a>> {
        ensure!(
            !url.starts_with('-') && !url.contains(char::is_control),
            "the URL {url:?} is malformed"
        );

        let url = resolve(self.url.expose(), url);
        let name = hex::encode(&Sha256::digest(redact(&url))[..8]);
        let directory = self.mirror.path.with_file_name(format!("submodule-{name}.git"));
        let is_local = is_path(self.url.expose()) || self.url.expose().starts_with("file://");
        let remote = Remote {
            is_trusted: self.is_trusted && is_local,
            ..Remote::open(&directory, Secret::new(url), self.silence_limit, self.stop)?
        };

        if !remote.mirror.has(commit) {
            let output =
                remote.fetch_refs(&["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"])?;
            if !output.status.success() {
                remove_tree(&directory)?;
                bail!(Diagnostic::transient(format!(
                    "cannot fetch {remote}:{}",
                    format_stderr(&output)
                )));
            }
        }
        if !remote.mirror.has(commit) {
            remote.fetch_refs(&[&format!("{commit}:refs/debwright/wanted")])?;
        }
        ensure!(
            remote.mirror.has(commit),
            Diagnostic::new(format!("{remote} does not have the commit {commit}"))
                .hint("push the commit to the submodule's repository")
        );
        Ok(remote)
    }
}

/// Returns whether a line of `.gitattributes` selects the LFS filter.
fn enables_lfs(line: &str) -> bool {
    !line.trim_start().starts_with('#') && line.split_whitespace().any(|word| word == "filter=lfs")
}

/// Resolves a submodule's URL. A URL that begins with `./` or `../` is relative to `parent`, the
/// superproject's URL.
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
            if !resolved.ends_with(':') {
                resolved.push('/');
            }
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
