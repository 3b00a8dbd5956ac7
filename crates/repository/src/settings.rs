//! The repository's settings. It knows no more of the config than this.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use debwright_model::config::apt::{RepositoryName, SigningKey};
use debwright_model::config::repository_url::RepositoryUrl;
use debwright_model::config::s3::S3;
use debwright_model::config::{Config, StateDir};
use debwright_model::{ArchitectureName, Channel, DistributionName, Stack};

#[derive(Clone)]
pub struct Settings {
    /// `apt.dir`: the repository of projects without `distributions`, with the others in it.
    pub top: PathBuf,
    /// Which repository this is, and where.
    pub dir: PathBuf,
    pub distribution: Option<DistributionName>,
    /// Those that projects release into.
    pub distributions: BTreeMap<DistributionName, BTreeSet<ArchitectureName>>,
    /// Whether the repository at the top is meant to be used.
    pub uses_top: bool,
    pub name: RepositoryName,
    /// Where clients reach the top, if not as a directory.
    pub url: Option<String>,
    /// `apt.url` with its login, unless that is the daemon itself.
    pub mirror_url: Option<RepositoryUrl>,
    /// Whether clients need a login there.
    pub is_private: bool,
    pub keep: usize,
    pub grace: Duration,
    pub signing_keys: Vec<SigningKey>,
    pub after_publish: Option<String>,
    pub s3: Option<S3>,
    /// Of the keyring package.
    pub maintainer: String,
    /// Those that projects release into.
    pub channels: BTreeSet<Channel>,
    pub stack: Stack,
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
        let top =
            apt.dir.as_ref().map_or_else(|| config.state.path().join("apt"), |it| it.to_path_buf());
        let used = BTreeSet::from_iter(projects.clone().flat_map(|it| &it.distributions));
        let tables = config.distributions.iter().filter(|(name, _)| used.contains(name));
        let own_url = config.base_url().map(|base| base + "/apt");
        let url = apt.url.as_ref().map(RepositoryUrl::without_login).or(own_url.clone());
        let is_served = url.as_deref().map(|url| url.trim_end_matches('/')) == own_url.as_deref();
        Self {
            distribution: None,
            distributions: tables
                .map(|(name, it)| (name.clone(), it.architectures.clone()))
                .collect(),
            uses_top: used.is_empty() || projects.clone().any(|it| it.distributions.is_empty()),
            dir: top.clone(),
            top,
            name: apt.name.clone(),
            url,
            mirror_url: if is_served { None } else { apt.url.clone() },
            is_private: is_served
                && config.http.as_ref().is_some_and(|it| !it.apt_secrets.is_empty()),
            keep: apt.keep.get() as usize,
            grace: apt.grace.0,
            signing_keys: apt.signing_keys.clone(),
            after_publish: apt.after_publish.clone(),
            s3: apt.s3.clone(),
            maintainer: maintainer.unwrap_or("debwright <root@localhost>").to_owned(),
            channels: projects.map(|project| project.channel.clone()).collect(),
            stack: config.stack.clone(),
            state: config.state.clone(),
            config_file: config.path.clone(),
        }
    }
}

impl Settings {
    /// The note, kept outside the repository, that it exists.
    pub fn marker(&self) -> PathBuf {
        let end = self.distribution.as_ref().map(|name| format!("-{name}")).unwrap_or_default();
        self.state.path().join(format!("apt-channels{end}.json"))
    }

    /// The directories with the package lists of the distribution that this repository's clients run.
    pub fn distribution_lists(&self, architecture: &str) -> Vec<PathBuf> {
        match &self.distribution {
            Some(name) => debwright_deb::roots::list_directories(&self.state, name, architecture),
            None => vec![debwright_deb::HOST_LISTS.into()],
        }
    }

    /// Whether a change has to be copied elsewhere.
    pub fn syncs(&self) -> bool {
        self.after_publish.is_some() || self.s3.is_some()
    }

    /// This repository's directory from the top, with a final slash; nothing for the one at the top.
    pub fn directory(&self) -> String {
        self.distribution.as_ref().map(|name| format!("{name}/")).unwrap_or_default()
    }

    /// Those of another repository.
    pub fn of(&self, distribution: Option<&DistributionName>) -> Self {
        let dir = distribution.map_or_else(|| self.top.clone(), |it| self.top.join(it.as_str()));
        Self { dir, distribution: distribution.cloned(), ..self.clone() }
    }

    /// This repository's address, given that of the top.
    pub fn address_under(&self, top: &str) -> String {
        match &self.distribution {
            Some(name) => format!("{}/{name}", top.trim_end_matches('/')),
            None => top.to_owned(),
        }
    }

    /// The repositories that projects release into, whether they exist or not.
    pub fn in_use(&self) -> Vec<Self> {
        let top = self.uses_top.then_some(None);
        top.into_iter().chain(self.distributions.keys().map(Some)).map(|it| self.of(it)).collect()
    }

    /// The one at the top, those in use, and those that are left from earlier.
    pub fn all(&self) -> Vec<Self> {
        let directories = std::fs::read_dir(&self.top).into_iter().flatten().flatten();
        let found = directories.filter_map(|entry| {
            let name: DistributionName = entry.file_name().to_str()?.parse().ok()?;
            // The directory may be another tool's, or its repository may have been deleted on purpose.
            (entry.path().join("dists").exists() && self.of(Some(&name)).marker().exists())
                .then_some(name)
        });
        let names = BTreeSet::from_iter(found.chain(self.distributions.keys().cloned()));
        [None].into_iter().chain(names.iter().map(Some)).map(|it| self.of(it)).collect()
    }

    /// The channel that all projects release into, else `nightly`.
    pub fn default_channel(&self) -> Channel {
        self.channels.first().filter(|_| self.channels.len() == 1).cloned().unwrap_or_default()
    }
}
