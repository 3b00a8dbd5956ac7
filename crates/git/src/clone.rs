//! What a person's own clone and git config tell `init` and `check`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use debwright_base::process::Supervised;
use debwright_base::stop::Stop;
use debwright_model::config::source::{Branch, is_path, local_path};
use debwright_model::version::header::MAX_SIZE;
use nix::unistd::{AccessFlags, access};

use crate::login::pass_login;
use crate::program;

/// How long a server may stay silent while a person waits.
const PATIENCE: Duration = Duration::from_secs(30);

/// Which of `commit.gpgsign` and `tag.gpgsign` the operator's git config turns on in this directory.
pub fn signing_settings(directory: &Path, stop: &Stop) -> Vec<&'static str> {
    let is_on = |key: &&str| {
        let mut git = program::git();
        git.current_dir(directory).args(["config", "--type=bool", key]);
        Supervised::new(git, stop).text().is_ok_and(|value| value.trim() == "true")
    };
    ["commit.gpgsign", "tag.gpgsign"].into_iter().filter(is_on).collect()
}

/// The work tree that holds a directory, and what `init` can learn from it.
pub struct LocalClone {
    pub top: PathBuf,
    pub origin: Option<String>,
    /// The origin's branch that is checked out. One that was never pushed would give no release.
    pub branch: Option<String>,
    /// `Name <address>`, as git would write it into a commit.
    pub user: Option<String>,
    pub files: BTreeSet<PathBuf>,
    /// Those that HEAD holds, the newest first.
    pub tags: Vec<String>,
    pub is_shallow: bool,
}

fn ask(directory: &Path, arguments: &[&str], stop: &Stop) -> Result<String> {
    run(program::git(), directory, arguments, stop)
}

fn run(mut git: Command, directory: &Path, arguments: &[&str], stop: &Stop) -> Result<String> {
    git.current_dir(directory).args(arguments);
    Supervised::new(git, stop).silence(PATIENCE).text().map(|text| text.trim().to_owned())
}

impl LocalClone {
    pub fn find(directory: &Path, stop: &Stop) -> Result<Self> {
        let ask = |arguments: &str| ask(directory, &Vec::from_iter(arguments.split(' ')), stop);
        let top: PathBuf = ask("rev-parse --show-toplevel")?.into();
        let origin = ask("config remote.origin.url").ok();
        let origin =
            origin.map(|url| if is_path(&url) { top.join(url).display().to_string() } else { url });
        let upstream = ask("rev-parse --symbolic-full-name @{upstream}").ok();
        let upstream =
            upstream.and_then(|it| Some(it.strip_prefix("refs/remotes/origin/")?.to_owned()));
        let is_pushed = |branch: &String| {
            origin.is_none() || ask(&format!("rev-parse refs/remotes/origin/{branch} --")).is_ok()
        };
        let user = ask("var GIT_AUTHOR_IDENT").ok();
        let files = ask("ls-files -z --full-name :/")?;
        // A clone with no commit has no HEAD, and no tags.
        let tags = ask("tag --merged HEAD --sort=-version:refname --sort=-creatordate")
            .unwrap_or_default();
        Ok(Self {
            branch: ask("symbolic-ref --short HEAD").ok().filter(is_pushed).or(upstream),
            user: user.and_then(|it| Some(it[..=it.rfind('>')?].to_owned())),
            files: files.split_terminator('\0').map(Into::into).collect(),
            tags: tags.lines().map(str::to_owned).collect(),
            is_shallow: ask("rev-parse --is-shallow-repository")? == "true",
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

    /// Whether the origin lets this user write at all. It changes nothing there.
    pub fn can_push(&self, branch: &Branch, stop: &Stop) -> bool {
        let Some(origin) = &self.origin else { return false };
        // On this machine, a dry run writes nothing and so notices nothing.
        let is_writable =
            local_path(origin).is_none_or(|path| access(&path, AccessFlags::W_OK).is_ok());
        let refspec = format!("+HEAD:refs/heads/{branch}");
        let mut git = program::git();
        let url = pass_login(&mut git, origin);
        is_writable
            && run(git, &self.top, &["push", "--dry-run", "--", &url, &refspec], stop).is_ok()
    }

    /// The text of one of its files, or none if that is missing, a link or very large.
    pub fn text(&self, file: &Path) -> String {
        let bytes = self.bytes(file).unwrap_or_default();
        encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n")
    }

    pub fn bytes(&self, file: &Path) -> Option<Vec<u8>> {
        let path = self.top.join(file);
        let is_plain = self.has(file) && path.symlink_metadata().ok()?.is_file();
        is_plain.then(|| debwright_base::fs::read_limited(&path, MAX_SIZE).ok())?
    }

    pub fn has(&self, file: &Path) -> bool {
        self.files.contains(file)
    }
}
