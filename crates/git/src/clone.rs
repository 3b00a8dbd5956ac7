//! Inspects a user's own clone and git config, for `debwright init` and `debwright check`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use debwright_base::fs::read_limited;
use debwright_base::process::Supervised;
use debwright_base::stop::Stop;
use debwright_model::config::source::{Branch, is_path, local_path};
use debwright_model::version::header::MAX_SIZE;
use itertools::Itertools;
use nix::unistd::{AccessFlags, access};

use crate::login::pass_login;
use crate::program;

/// How long a server may stay silent during an interactive command.
const SILENCE_LIMIT: Duration = Duration::from_secs(30);

/// Returns those of `commit.gpgsign` and `tag.gpgsign` that the operator's git config enables in
/// this directory.
pub fn signing_settings(directory: &Path, stop: &Stop) -> Vec<&'static str> {
    let is_on = |key: &&str| {
        let mut git = program::git();
        git.current_dir(directory).args(["config", "--type=bool", key]);
        Supervised::new(git, stop).text().is_ok_and(|value| value.trim() == "true")
    };
    ["commit.gpgsign", "tag.gpgsign"].into_iter().filter(is_on).collect()
}

/// The facts that `debwright init` reads from a user's work tree.
pub struct LocalClone {
    /// The top directory of the work tree.
    pub top: PathBuf,
    /// The URL of the remote `origin`.
    pub origin: Option<String>,
    /// The checked-out branch, or its upstream if the branch was never pushed. A branch that the
    /// origin lacks could not be released.
    pub branch: Option<String>,
    /// The user's `Name <address>`, as git would write it into a commit.
    pub user: Option<String>,
    /// The tracked files, relative to `top`.
    pub files: BTreeSet<PathBuf>,
    /// The tags that are reachable from HEAD, newest first.
    pub tags: Vec<String>,
    pub is_shallow: bool,
}

fn run(mut git: Command, directory: &Path, arguments: &[&str], stop: &Stop) -> Result<String> {
    git.current_dir(directory).args(arguments);
    Supervised::new(git, stop)
        .silence_limit(SILENCE_LIMIT)
        .text()
        .map(|text| text.trim().to_owned())
}

impl LocalClone {
    /// Inspects the work tree that contains `directory`.
    pub fn find(directory: &Path, stop: &Stop) -> Result<Self> {
        let git = |arguments: &str| {
            run(program::git(), directory, &arguments.split(' ').collect_vec(), stop)
        };
        let top: PathBuf = git("rev-parse --show-toplevel")?.into();
        let origin = git("config remote.origin.url")
            .ok()
            .map(|url| if is_path(&url) { top.join(url).display().to_string() } else { url });
        let upstream = git("rev-parse --symbolic-full-name @{upstream}")
            .ok()
            .and_then(|name| name.strip_prefix("refs/remotes/origin/").map(str::to_owned));
        let is_pushed = |branch: &String| {
            origin.is_none() || git(&format!("rev-parse refs/remotes/origin/{branch} --")).is_ok()
        };

        // The identity ends with a timestamp, which follows the address.
        let user = git("var GIT_AUTHOR_IDENT")
            .ok()
            .and_then(|identity| Some(identity[..=identity.rfind('>')?].to_owned()));
        let files = git("ls-files -z --full-name :/")?;
        // This fails in a clone without commits, which has neither a HEAD nor tags.
        let tags = git("tag --merged HEAD --sort=-version:refname --sort=-creatordate")
            .unwrap_or_default();

        Ok(Self {
            branch: git("symbolic-ref --short HEAD").ok().filter(is_pushed).or(upstream),
            user,
            files: files.split_terminator('\0').map(Into::into).collect(),
            tags: tags.lines().map(str::to_owned).collect(),
            is_shallow: git("rev-parse --is-shallow-repository")? == "true",
            top,
            origin,
        })
    }

    /// Clones the newest commit of the default branch into an empty directory.
    pub fn download(url: &str, directory: &Path, stop: &Stop) -> Result<Self> {
        let mut git = program::git();
        let public_url = pass_login(&mut git, url);
        run(
            git,
            directory,
            &["clone", "--progress", "--depth=1", "--no-local", "--", &public_url, "."],
            stop,
        )?;
        Ok(Self { origin: Some(url.to_owned()), ..Self::find(directory, stop)? })
    }

    /// Returns whether this user may write to the origin at all. The origin is not changed.
    pub fn can_push(&self, branch: &Branch, stop: &Stop) -> bool {
        let Some(origin) = &self.origin else { return false };
        // A dry run writes nothing, so it does not notice that a local repository is read-only.
        let is_writable =
            local_path(origin).is_none_or(|path| access(&path, AccessFlags::W_OK).is_ok());
        let refspec = format!("+HEAD:refs/heads/{branch}");
        let mut git = program::git();
        let url = pass_login(&mut git, origin);
        is_writable
            && run(git, &self.top, &["push", "--dry-run", "--", &url, &refspec], stop).is_ok()
    }

    /// Returns the text of a file, or an empty string where [`Self::bytes`] returns `None`.
    pub fn text(&self, file: &Path) -> String {
        let bytes = self.bytes(file).unwrap_or_default();
        encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n")
    }

    /// Returns the content of a tracked file, or `None` if it is missing, a link or very large.
    pub fn bytes(&self, file: &Path) -> Option<Vec<u8>> {
        let path = self.top.join(file);
        if !self.has(file) || !path.symlink_metadata().ok()?.is_file() {
            return None;
        }
        read_limited(&path, MAX_SIZE).ok()
    }

    /// Returns whether git tracks the file.
    pub fn has(&self, file: &Path) -> bool {
        self.files.contains(file)
    }
}
