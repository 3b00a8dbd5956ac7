//! The signed APT repository: a static tree that describes itself.
//!
//! A channel's `InRelease` names its indexes and its catalog by hash, so the one rename that
//! replaces it is the whole change. Reading takes no lock.

mod catalog;
mod change;
mod edit;
mod head;
mod keyring;
mod keys;
mod losses;
mod pool;
mod stanza;
mod suite;
mod verify;

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use nix::unistd::AccessFlags;
use serde::Serialize;

use crate::base::fs::{self, Lock};
use crate::base::stop::Stop;
use crate::config::Config;
use crate::config::apt::RepositoryUrl;
use crate::deb;
use crate::model::{Artifact, Channel, ProjectName};
use crate::sign::openpgp;
use crate::version::DebVersion;
use catalog::{Listed, Package};
use head::Head;
use suite::Suite;

const PUBLIC_KEY: &str = "key.asc";
/// By how many seconds apt lets a channel's date lie ahead.
const CLOCK_SKEW: i64 = 10;

pub struct Repository<'a> {
    config: &'a Config,
    on_wait: &'a (dyn Fn() + Sync),
}

#[derive(Debug, Clone, Serialize)]
pub struct Release {
    pub version: DebVersion,
    /// With their paths in the pool.
    pub packages: Vec<Artifact>,
}

/// A release and where it is offered.
#[derive(Debug, Serialize)]
pub struct Offer {
    pub channel: Channel,
    pub project: ProjectName,
    #[serde(flatten)]
    pub release: Release,
}

/// What a client needs.
#[derive(Debug, Serialize)]
pub struct ClientSetup {
    pub fingerprints: Vec<String>,
    /// The armoured public keys.
    pub key: String,
    /// A deb822 `.sources` text with the keys in it.
    pub sources: String,
    pub keyring_package: String,
    /// Where that package puts the keys.
    pub keyring_file: String,
}

impl<'a> Repository<'a> {
    /// Touches nothing.
    pub fn new(config: &'a Config) -> Self {
        Self { config, on_wait: &|| tracing::info!("waiting for another change to the repository") }
    }

    /// Calls `on_wait` when a change has to wait for another one.
    pub fn on_wait(self, on_wait: &'a (dyn Fn() + Sync)) -> Self {
        Self { on_wait, ..self }
    }

    pub fn dir(&self) -> PathBuf {
        let configured = self.config.apt.dir.as_ref().map(|dir| dir.to_path_buf());
        configured.unwrap_or_else(|| self.config.state.path().join("apt"))
    }

    /// Whether any channel is published.
    pub fn exists(&self) -> Result<bool> {
        Ok(!suite::published(&self.dir())?.is_empty())
    }

    /// The channel that all projects release into, else `nightly`.
    pub fn default_channel(&self) -> Channel {
        let mut channels = self.config.projects.values().map(|project| &project.channel);
        let first = channels.next().filter(|first| channels.all(|other| other == *first));
        first.cloned().unwrap_or_default()
    }

    /// Fails if a publish could not work, and returns warnings. Writes nothing.
    pub fn preflight(&self, now: Timestamp) -> Result<Vec<String>> {
        let suites = self.suites()?;
        self.check_writable(&suites)?;
        losses::refuse(self.lost_files(&suites))?;
        let Some(keys) = self.unlock_keys(now)? else {
            return Ok(Vec::new());
        };
        losses::refuse(self.lost_trust(&suites, &keys))?;
        let mut warnings = keys.warnings(now);
        warnings.extend(self.date_warning(now));
        Ok(warnings)
    }

    /// The date of the newest channel, if apt would refuse it as not valid yet. Other calls report
    /// a repository that cannot be read.
    pub fn future_date(&self, now: Timestamp) -> Option<Timestamp> {
        let latest = self.heads().ok()?.iter().map(|(_, head)| head.contents.date).max()?;
        (latest.as_second() > now.as_second() + CLOCK_SKEW).then_some(latest)
    }

    pub fn date_warning(&self, now: Timestamp) -> Option<String> {
        self.future_date(now).map(|date| {
            format!(
                "the repository is dated {date}, which is in the future, so apt refuses it; check this \
                 machine's clock, and if that is right, run `debwright repo sign --force`"
            )
        })
    }

    fn check_writable(&self, suites: &[Suite]) -> Result<()> {
        let (root, dists) = (self.dir(), self.dir().join(suite::DISTS));
        let channels = suites.iter().map(|suite| dists.join(suite.channel.as_str()));
        for path in channels.chain([root.join(pool::FOLDER).join("main"), dists.clone(), root]) {
            let nearest = path.ancestors().find(|path| path.exists()).unwrap_or(&path);
            let context = || format!("cannot write the repository: {}", nearest.display());
            ensure!(nearest.is_dir(), "{} is no folder", context());
            nix::unistd::access(nearest, AccessFlags::W_OK | AccessFlags::X_OK)
                .map_err(std::io::Error::from)
                .with_context(context)?;
        }
        Ok(())
    }

    /// Fails if this version would not rise in the channel, or was withdrawn. Writes nothing.
    pub fn check_rises(
        &self,
        project: &ProjectName,
        channel: &Channel,
        version: &DebVersion,
    ) -> Result<()> {
        let catalog = self.suite(channel)?.catalog;
        catalog.check_rises(project, channel, version)?;
        let names = self.expected_names(project, catalog.releases(project).last());
        let architectures = ["all", deb::host_architecture()];
        catalog.check_not_outranked(channel, version, |old| {
            names.contains(&old.name) && architectures.contains(&old.architecture.as_str())
        })
    }

    /// The packages that the project's next release will have under its own version, as far as
    /// that is known before the build.
    fn expected_names(&self, project: &ProjectName, last: Option<&Listed>) -> Vec<String> {
        let Some(table) = self.config.projects.get(project).and_then(|p| p.package.as_ref()) else {
            return Vec::new();
        };
        let Some(last) = last.filter(|_| table.split) else {
            return deb::likely_names(project, table);
        };
        let next_name = |package: &Package| {
            let settings = table.settings(&package.name, false);
            let same_version = package.version == last.version && settings.epoch.is_none();
            same_version
                .then(|| settings.name.map_or(package.name.clone(), |name| name.to_string()))
        };
        last.packages.iter().filter_map(next_name).collect()
    }

    pub fn is_withdrawn(
        &self,
        project: &ProjectName,
        channel: &Channel,
        version: &DebVersion,
    ) -> Result<bool> {
        Ok(self.suite(channel)?.catalog.has_withdrawn(project, version))
    }

    /// The project's highest release in the channel.
    pub fn current(&self, project: &ProjectName, channel: &Channel) -> Result<Option<Release>> {
        Ok(self.suite(channel)?.catalog.releases(project).last().map(|listed| self.release(listed)))
    }

    /// The project's current version in each channel. Reads one small file for each.
    pub fn channels(&self, project: &ProjectName) -> Result<Vec<(Channel, DebVersion)>> {
        let heads = self.heads()?.into_iter();
        Ok(heads
            .filter_map(|(channel, head)| Some((channel, head.contents.version_of(project)?)))
            .collect())
    }

    /// Every release in every channel, by channel, project and rising version.
    pub fn offers(&self) -> Result<Vec<Offer>> {
        let mut offers = Vec::new();
        for Suite { channel, catalog, .. } in self.suites()? {
            for (project, releases) in &catalog.projects {
                offers.extend(releases.iter().map(|listed| Offer {
                    channel: channel.clone(),
                    project: project.clone(),
                    release: self.release(listed),
                }));
            }
        }
        Ok(offers)
    }

    /// The names of the published channels.
    pub fn channel_names(&self) -> Result<Vec<Channel>> {
        losses::refuse(self.lost_channels()?)?;
        suite::published(&self.dir())
    }

    /// A deb822 `.sources` text with the key in it; `None` before the first publish.
    pub fn sources(&self, channel: &Channel) -> Result<Option<String>> {
        Ok(self.client_setup(channel)?.map(|setup| setup.sources))
    }

    /// `None` before the first publish.
    pub fn client_setup(&self, channel: &Channel) -> Result<Option<ClientSetup>> {
        let Some((key, certificates)) = self.published_keys()? else {
            return Ok(None);
        };
        let url = (self.config.apt.url.as_ref().map(RepositoryUrl::without_login))
            .or_else(|| Some(self.config.base_url()? + "/apt"))
            .or_else(|| Some(url::Url::from_file_path(self.dir()).ok()?.into()))
            .context("the repository has no address; set [apt] url")?;
        let mut sources =
            format!("Types: deb\nURIs: {url}\nSuites: {channel}\nComponents: main\nSigned-By:\n");
        sources.extend(
            key.lines().map(|line| format!(" {}\n", if line.is_empty() { "." } else { line })),
        );
        Ok(Some(ClientSetup {
            fingerprints: certificates.iter().map(openpgp::Certificate::fingerprint).collect(),
            key,
            sources,
            keyring_package: keyring::package_name(&self.config.apt.name),
            keyring_file: keyring::installed_file(&self.config.apt.name),
        }))
    }

    fn release(&self, listed: &Listed) -> Release {
        let packages = listed.packages.iter().map(|package| self.artifact(package)).collect();
        Release { version: listed.version.clone(), packages }
    }

    fn artifact(&self, package: &Package) -> Artifact {
        Artifact {
            name: package.name.clone(),
            architecture: package.architecture.clone(),
            path: self.dir().join(&package.file),
            sha256: package.sha256.clone(),
            size: package.size,
        }
    }

    fn heads(&self) -> Result<Vec<(Channel, Head)>> {
        let root = self.dir();
        let read = |channel| suite::read_head(&root, &channel).map(|head| (channel, head));
        suite::published(&root)?.into_iter().map(read).collect()
    }

    /// An empty one if the channel is not published.
    fn suite(&self, channel: &Channel) -> Result<Suite> {
        match self.channel_names()?.contains(channel) {
            true => Suite::read(&self.dir(), channel),
            false => Ok(Suite::new(&self.dir(), channel)),
        }
    }

    /// All channels; fails if one has vanished.
    fn suites(&self) -> Result<Vec<Suite>> {
        losses::refuse(self.lost_channels()?)?;
        self.read_suites()
    }

    fn read_suites(&self) -> Result<Vec<Suite>> {
        let root = self.dir();
        suite::published(&root)?.iter().map(|channel| Suite::read(&root, channel)).collect()
    }

    /// The lock lies in the repository, so that configs with different state folders share it.
    fn lock(&self, stop: &Stop) -> Result<Lock> {
        let path = self.dir().join(".lock");
        fs::create_dir(&self.dir(), 0o755)?;
        let lock = Lock::acquire(&path, stop, self.on_wait)?;
        // Whoever copies the tree should not stumble over it. Only its owner can see to that.
        let _ = std::fs::set_permissions(&path, PermissionsExt::from_mode(0o644));
        Ok(lock)
    }
}
