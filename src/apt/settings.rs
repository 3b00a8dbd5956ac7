//! The repository's settings. It knows no more of the config than this.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use crate::config::apt::{RepositoryName, RepositoryUrl, SigningKey};
use crate::config::{Config, StateDir};
use crate::model::Channel;

#[derive(Clone)]
pub struct Settings {
    pub dir: PathBuf,
    pub name: RepositoryName,
    /// Where clients reach it, if not as a folder.
    pub url: Option<String>,
    pub keep: usize,
    pub grace: Duration,
    pub signing_keys: Vec<SigningKey>,
    pub after_publish: Option<String>,
    /// Of the keyring package.
    pub maintainer: String,
    /// Those that projects release into.
    pub channels: BTreeSet<Channel>,
    /// Holds the generated key, and the note that the repository exists.
    pub state: StateDir,
    /// It must not be served, and `after_publish` runs beside it.
    pub config_file: PathBuf,
}

impl From<&Config> for Settings {
    fn from(config: &Config) -> Self {
        let (apt, projects) = (&config.apt, config.projects.values());
        let maintainer = projects
            .clone()
            .find_map(|project| Some(project.package.as_ref()?.maintainer.as_str()));
        Self {
            dir: apt
                .dir
                .as_ref()
                .map_or_else(|| config.state.path().join("apt"), |dir| dir.to_path_buf()),
            name: apt.name.clone(),
            url: apt
                .url
                .as_ref()
                .map(RepositoryUrl::without_login)
                .or_else(|| Some(config.base_url()? + "/apt")),
            keep: apt.keep.get() as usize,
            grace: apt.grace.0,
            signing_keys: apt.signing_keys.clone(),
            after_publish: apt.after_publish.clone(),
            maintainer: maintainer.unwrap_or("debwright <root@localhost>").to_owned(),
            channels: projects.map(|project| project.channel.clone()).collect(),
            state: config.state.clone(),
            config_file: config.path.clone(),
        }
    }
}

impl Settings {
    /// The channel that all projects release into, else `nightly`.
    pub fn default_channel(&self) -> Channel {
        self.channels.first().filter(|_| self.channels.len() == 1).cloned().unwrap_or_default()
    }
}
