//! Git. The `git` program talks to servers and writes work trees, because it honours the operator's
//! SSH config, credential helpers and proxies; git2 reads and writes objects in our own mirrors.

mod checkout;
mod history;
mod mirror;
mod program;
mod remote;
mod rules;
mod submodules;
mod write;

pub use checkout::Snapshot;
pub use git2::Oid;
pub use history::{Since, trailer};
pub use mirror::{Damaged, Mirror};
pub use program::plain_git;
pub use remote::{Pushed, Remote};
pub use rules::Outlook;
pub use write::{Author, sign};

/// Which of `commit.gpgsign` and `tag.gpgsign` the operator's git config turns on in this folder.
pub fn signing_settings(folder: &std::path::Path, stop: &crate::stop::Stop) -> Vec<&'static str> {
    let is_on = |key: &&str| {
        let mut git = program::git();
        git.current_dir(folder).args(["config", "--type=bool", key]);
        crate::process::Job::new(git, stop).text().is_ok_and(|value| value.trim() == "true")
    };
    ["commit.gpgsign", "tag.gpgsign"].into_iter().filter(is_on).collect()
}

/// The top of the work tree that holds `folder`, and what `init` can learn from it.
pub struct WorkTree {
    pub top: std::path::PathBuf,
    pub origin: Option<String>,
    pub branch: Option<String>,
    /// `Name <address>` from the user's git config.
    pub user: Option<String>,
    pub files: Vec<std::path::PathBuf>,
}

impl WorkTree {
    pub fn find(folder: &std::path::Path, stop: &crate::stop::Stop) -> anyhow::Result<Self> {
        let ask = |arguments: &str| {
            let mut git = program::git();
            git.current_dir(folder).args(arguments.split(' '));
            crate::process::Job::new(git, stop).text().map(|text| text.trim().to_owned())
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
