//! The repository's settings, which are the only part of the config that this crate sees.

use std::collections::{BTreeMap, BTreeSet};
use std::iter;
use std::path::PathBuf;
use std::time::Duration;

use debwright_model::config::apt::{Component, RepositoryName, SigningKey};
use debwright_model::config::channel::{ChannelTable, ReleaseField};
use debwright_model::config::repository_url::RepositoryUrl;
use debwright_model::config::s3::S3;
use debwright_model::config::{Config, StateDir};
use debwright_model::{ArchitectureName, Channel, DistributionName, Stack};
use itertools::Itertools;

use crate::head::Labels;

/// The settings of one repository. [`Settings::of`] switches to another repository.
#[derive(Clone)]
pub struct Settings {
    /// `apt.dir`, the directory of the top-level repository. Projects without `distributions`
    /// publish there, and each distribution's repository is a subdirectory.
    pub top_dir: PathBuf,
    /// The directory of this repository.
    pub dir: PathBuf,
    /// The distribution of this repository, or `None` for the top-level repository.
    pub distribution: Option<DistributionName>,
    /// The distributions that projects release into, with their architectures.
    pub distributions: BTreeMap<DistributionName, BTreeSet<ArchitectureName>>,
    /// Whether the config uses the top-level repository.
    pub uses_top: bool,
    pub name: RepositoryName,
    pub origin: String,
    pub component: Component,
    /// The `[channel.NAME]` tables.
    pub channel_tables: BTreeMap<Channel, ChannelTable>,
    /// Every channel that the config names.
    pub configured_channels: BTreeSet<Channel>,
    /// The URL at which clients reach the top-level repository, unless they read the directory.
    pub url: Option<String>,
    /// `apt.url` with its login, or `None` if the daemon itself serves that URL.
    pub mirror_url: Option<RepositoryUrl>,
    /// Whether clients need a login at `url`.
    pub is_private: bool,
    /// How many releases of each project a channel keeps, unless it has its own setting.
    pub keep: usize,
    /// How long a file stays in the pool after it has left the indexes.
    pub grace: Duration,
    pub signing_keys: Vec<SigningKey>,
    pub after_publish: Option<String>,
    pub s3: Option<S3>,
    /// The maintainer of the keyring package.
    pub maintainer: String,
    /// The channels that projects release into.
    pub channels: BTreeSet<Channel>,
    pub stack: Stack,
    /// The state directory, which contains the generated key and the marker files.
    pub state: StateDir,
    /// The config file. It must not be inside the repository, and `after_publish` runs in its
    /// directory.
    pub config_file: PathBuf,
}

impl From<&Config> for Settings {
    fn from(config: &Config) -> Self {
        let apt = &config.apt;
        let projects = || config.projects.values();
        let maintainer =
            projects().find_map(|project| Some(project.package.as_ref()?.maintainer.as_str()));
        let top_dir = match &apt.dir {
            Some(dir) => dir.to_path_buf(),
            None => config.state.path().join("apt"),
        };

        let used: BTreeSet<_> = projects().flat_map(|project| &project.distributions).collect();
        let distributions = config
            .distributions
            .iter()
            .filter(|(name, _)| used.contains(name))
            .map(|(name, distribution)| (name.clone(), distribution.architectures.clone()))
            .collect();
        let uses_top =
            used.is_empty() || projects().any(|project| project.distributions.is_empty());

        let daemon_url = config.base_url().map(|base| base + "/apt");
        let url = apt.url.as_ref().map(RepositoryUrl::without_login).or(daemon_url.clone());
        let is_served_by_daemon =
            url.as_deref().map(|url| url.trim_end_matches('/')) == daemon_url.as_deref();
        let has_secrets = config.http.as_ref().is_some_and(|http| !http.apt_secrets.is_empty());

        Self {
            distribution: None,
            distributions,
            uses_top,
            dir: top_dir.clone(),
            top_dir,
            name: apt.name.clone(),
            origin: apt.origin.as_ref().map_or(apt.name.to_string(), ToString::to_string),
            component: apt.component.clone(),
            channel_tables: config.channels.clone(),
            configured_channels: config.channel_names().into_iter().cloned().collect(),
            url,
            mirror_url: if is_served_by_daemon { None } else { apt.url.clone() },
            is_private: is_served_by_daemon && has_secrets,
            keep: apt.keep.get() as usize,
            grace: apt.grace.0,
            signing_keys: apt.signing_keys.clone(),
            after_publish: apt.after_publish.clone(),
            s3: apt.s3.clone(),
            maintainer: maintainer.unwrap_or("debwright <root@localhost>").to_owned(),
            channels: projects().map(|project| project.channel.clone()).collect(),
            stack: config.stack.clone(),
            state: config.state.clone(),
            config_file: config.path.clone(),
        }
    }
}

impl Settings {
    /// Returns the path of the file that records this repository's channels. The file is outside
    /// the repository, so that it reveals a repository that has vanished.
    pub fn marker(&self) -> PathBuf {
        let suffix = self.distribution.as_ref().map(|name| format!("-{name}")).unwrap_or_default();
        self.state.path().join(format!("apt-channels{suffix}.json"))
    }

    /// Returns the directories with the package lists of the distribution that this repository's
    /// clients run.
    pub(crate) fn distribution_lists(&self, architecture: &str) -> Vec<PathBuf> {
        match &self.distribution {
            Some(name) => debwright_deb::roots::list_directories(&self.state, name, architecture),
            None => vec![debwright_deb::HOST_LISTS.into()],
        }
    }

    /// Returns how many releases of each project the channel keeps.
    pub(crate) fn keep_in(&self, channel: &Channel) -> usize {
        let own = self.channel_tables.get(channel).and_then(|table| table.keep);
        own.map_or(self.keep, |keep| keep.get() as usize)
    }

    /// Returns the fields by which clients recognise the channel.
    pub(crate) fn labels(&self, channel: &Channel) -> Labels {
        let field = |select: fn(&ChannelTable) -> &Option<ReleaseField>, default: &str| {
            let own = self.channel_tables.get(channel).and_then(|table| select(table).as_ref());
            own.map_or(default, ReleaseField::as_str).to_owned()
        };
        Labels {
            origin: field(|table| &table.origin, &self.origin),
            label: field(|table| &table.label, &self.origin),
            suite: field(|table| &table.suite, channel.as_str()),
            component: self.component.to_string(),
        }
    }

    /// Whether each change has to be copied to a bucket or a mirror.
    pub fn syncs(&self) -> bool {
        self.after_publish.is_some() || self.s3.is_some()
    }

    /// Returns this repository's path relative to `top_dir`, with a trailing slash. The path of the
    /// top-level repository is empty.
    pub fn directory(&self) -> String {
        self.distribution.as_ref().map(|name| format!("{name}/")).unwrap_or_default()
    }

    /// Returns the settings of a distribution's repository, or of the top-level repository for
    /// `None`.
    pub fn of(&self, distribution: Option<&DistributionName>) -> Self {
        let dir = match distribution {
            Some(name) => self.top_dir.join(name.as_str()),
            None => self.top_dir.clone(),
        };
        Self { dir, distribution: distribution.cloned(), ..self.clone() }
    }

    /// Returns this repository's URL, given the URL of the top-level repository.
    pub(crate) fn address_under(&self, top_url: &str) -> String {
        match &self.distribution {
            Some(name) => format!("{}/{name}", top_url.trim_end_matches('/')),
            None => top_url.to_owned(),
        }
    }

    /// Returns the repositories that projects release into, whether or not they exist yet.
    pub(crate) fn in_use(&self) -> Vec<Self> {
        let mut repositories = Vec::new();
        if self.uses_top {
            repositories.push(self.of(None));
        }
        repositories.extend(self.distributions.keys().map(|name| self.of(Some(name))));
        repositories
    }

    /// Returns the top-level repository, the repositories in use, and those that remain from
    /// distributions that are no longer configured.
    pub fn all(&self) -> Vec<Self> {
        let directories = std::fs::read_dir(&self.top_dir).into_iter().flatten().flatten();
        let found = directories.filter_map(|entry| {
            let name: DistributionName = entry.file_name().to_str()?.parse().ok()?;
            // The directory may belong to another tool, or its repository may have been deleted on
            // purpose.
            let is_repository =
                entry.path().join("dists").exists() && self.of(Some(&name)).marker().exists();
            is_repository.then_some(name)
        });
        let names: BTreeSet<_> = found.chain(self.distributions.keys().cloned()).collect();
        iter::once(None).chain(names.iter().map(Some)).map(|name| self.of(name)).collect()
    }

    /// Returns the channel that all projects release into, or `nightly` if there is no such
    /// channel.
    pub fn default_channel(&self) -> Channel {
        self.channels.iter().exactly_one().cloned().unwrap_or_default()
    }
}
