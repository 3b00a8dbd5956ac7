//! What a person's own clone and git config tell `init` and `check`.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::program;
use crate::base::process::Supervised;
use crate::base::stop::Stop;

/// Which of `commit.gpgsign` and `tag.gpgsign` the operator's git config turns on in this folder.
pub fn signing_settings(folder: &Path, stop: &Stop) -> Vec<&'static str> {
    let is_on = |key: &&str| {
        let mut git = program::git();
        git.current_dir(folder).args(["config", "--type=bool", key]);
        Supervised::new(git, stop).text().is_ok_and(|value| value.trim() == "true")
    };
    ["commit.gpgsign", "tag.gpgsign"].into_iter().filter(is_on).collect()
}

/// The top of the work tree that holds `folder`, and what `init` can learn from it.
pub struct LocalClone {
    pub top: PathBuf,
    pub origin: Option<String>,
    pub branch: Option<String>,
    /// `Name <address>` from the user's git config.
    pub user: Option<String>,
    pub files: Vec<PathBuf>,
}

impl LocalClone {
    pub fn find(folder: &Path, stop: &Stop) -> Result<Self> {
        let ask = |arguments: &str| {
            let mut git = program::git();
            git.current_dir(folder).args(arguments.split(' '));
            Supervised::new(git, stop).text().map(|text| text.trim().to_owned())
        };
        let top = ask("rev-parse --show-toplevel")?.into();
        let branch = ask("symbolic-ref --short HEAD").ok();
        let user = ask("config user.name")
            .and_then(|name| Ok(format!("{name} <{}>", ask("config user.email")?)));
        let files =
            ask("ls-files -z --full-name :/")?.split_terminator('\0').map(Into::into).collect();
        Ok(Self {
            top,
            origin: ask("config remote.origin.url").ok(),
            branch,
            user: user.ok(),
            files,
        })
    }
}
