//! Reading the repository. It takes no lock.

use std::path::Path;

use anyhow::{Context, Result};
use debwright_deb::format::Deb;
use debwright_model::version::Version;
use debwright_model::{Architecture, Artifact, Channel, DistributionName, ProjectName, TargetName};
use serde::{Deserialize, Serialize};

use crate::listing::{Listing, Publication, PublicationStatus, Release};
use crate::pool::{self, Refused};
use crate::settings::Settings;
use crate::suite::{self, Suite};
use crate::{keyring, keys, losses};

/// What a client needs.
#[derive(Debug, Serialize, Deserialize)]
pub struct ClientSetup {
    pub fingerprints: Vec<String>,
    /// The armoured public keys.
    pub key: String,
    /// A deb822 `.sources` text with the keys in it.
    pub sources: String,
    pub keyring_package: String,
    /// Where that package puts the keys.
    pub keyring_file: String,
    /// For a private repository: the line for `auth.conf`, with a name and a secret to fill in.
    pub auth_conf: Option<String>,
}

pub struct Repository {
    pub(super) settings: Settings,
}

impl Repository {
    /// Touches nothing.
    pub fn new(settings: impl Into<Settings>) -> Self {
        Self { settings: settings.into() }
    }

    /// That of a distribution, or the one at the top.
    pub fn of(&self, distribution: Option<&DistributionName>) -> Self {
        Self { settings: self.settings.of(distribution) }
    }

    pub fn distribution(&self) -> Option<&DistributionName> {
        self.settings.distribution.as_ref()
    }

    pub fn dir(&self) -> &Path {
        &self.settings.dir
    }

    /// The names of the published channels.
    pub fn channel_names(&self) -> Result<Vec<Channel>> {
        losses::refuse(losses::lost_channels(&self.settings)?)?;
        suite::published(self.dir())
    }

    /// The project's current version in each channel. Reads one small file for each.
    pub fn current_versions(&self, project: &ProjectName) -> Result<Vec<(Channel, Version)>> {
        let heads = suite::read_heads(self.dir())?.into_iter();
        Ok(heads
            .filter_map(|(channel, head)| Some((channel, head.contents.version_of(project)?)))
            .collect())
    }

    /// Every release in every channel, by channel, project and rising version.
    pub fn publications(&self) -> Result<Vec<Publication>> {
        Ok(self.suites()?.iter().flat_map(|suite| self.offers_in(suite)).collect())
    }

    /// An empty one if the channel is not published.
    pub fn listing(&self, channel: &Channel) -> Result<Listing> {
        let suite = self.suite(channel)?;
        let publications = self.offers_in(&suite);
        let withdrawn =
            suite.catalog.withdrawn.into_iter().map(|gone| (gone.project, gone.version));
        Ok(Listing { publications, withdrawn: withdrawn.collect() })
    }

    /// Fails if a release that is yet to be built, with packages of these names, would not rise in
    /// the channel.
    pub fn check_version_increases(
        &self,
        project: &ProjectName,
        channel: &Channel,
        version: &Version,
        target: &TargetName,
        names: &[String],
    ) -> Result<()> {
        let catalog = self.suite(channel)?.catalog;
        catalog.check_version_increases(project, channel, version)?;
        let architectures = ["all", target.architecture().unwrap_or(Architecture::host()).name];
        catalog.check_not_outranked(channel, &target.version(version), |old| {
            names.contains(&old.name) && architectures.contains(&old.architecture.as_str())
        })
    }

    /// Tries the publish in memory, with as many of the packages as can be read.
    pub fn standing(
        &self,
        project: &ProjectName,
        channel: &Channel,
        version: &Version,
        packages: &[Artifact],
    ) -> Result<PublicationStatus> {
        let suites = self.suites()?;
        let hashes = suite::hashes(&suites);
        let ours = suites.into_iter().find(|suite| suite.channel == *channel);
        let mut catalog = ours.map(|suite| suite.catalog).unwrap_or_default();
        if catalog.has_withdrawn(project, version) {
            return Ok(PublicationStatus::Withdrawn);
        }
        if let Some(listed) = catalog.release(project, version) {
            let is_listed =
                |ours: &Artifact| listed.packages.iter().any(|it| it.sha256 == ours.sha256);
            return Ok(if !packages.is_empty() && packages.iter().all(is_listed) {
                PublicationStatus::Published
            } else {
                PublicationStatus::Refused(format!(
                    "the channel {channel} already has {project} {version}, from another build"
                ))
            });
        }
        let mut try_out = || {
            catalog.check_version_increases(project, channel, version)?;
            for artifact in packages {
                let Ok(deb) = Deb::open(&artifact.path) else { continue };
                let package = pool::describe(&deb, artifact.sha256.clone(), artifact.size);
                pool::needs(self.dir(), &package, hashes.get(&package.file).map(String::as_str))?;
                catalog.add(project, channel, version, &package)?;
            }
            anyhow::Ok(PublicationStatus::Absent)
        };
        try_out()
            .or_else(|error| error.downcast().map(|Refused(why)| PublicationStatus::Refused(why)))
    }

    /// `None` before the first publish.
    pub fn client_setup(&self, channel: &Channel) -> Result<Option<ClientSetup>> {
        let Some((key, certificates)) = keys::published_keys(&self.settings)? else {
            return Ok(None);
        };
        let url = self
            .settings
            .url
            .as_ref()
            .map(|url| self.settings.address_under(url))
            .or_else(|| Some(url::Url::from_file_path(self.dir()).ok()?.into()))
            .context("the repository has no address; set [apt] url")?;
        let mut sources =
            format!("Types: deb\nURIs: {url}\nSuites: {channel}\nComponents: main\nSigned-By:\n");
        sources.extend(
            key.lines().map(|line| format!(" {}\n", if line.is_empty() { "." } else { line })),
        );
        Ok(Some(ClientSetup {
            fingerprints: certificates
                .iter()
                .map(debwright_openpgp::Certificate::fingerprint)
                .collect(),
            key,
            sources,
            keyring_package: keyring::package_name(&self.settings.name),
            keyring_file: keyring::installed_file(&self.settings.name),
            auth_conf: (self.settings.url.as_ref().filter(|_| self.settings.is_private))
                .map(|top| format!("machine {top} login NAME password SECRET")),
        }))
    }

    pub(super) fn offers_in(&self, suite: &Suite) -> Vec<Publication> {
        let mut publications = Vec::new();
        for (project, releases) in &suite.catalog.projects {
            for listed in releases {
                let packages = listed
                    .packages
                    .iter()
                    .map(|package| package.artifact(&self.settings))
                    .collect();
                publications.push(Publication {
                    channel: suite.channel.clone(),
                    distribution: self.settings.distribution.clone(),
                    project: project.clone(),
                    release: Release {
                        version: listed.version.clone(),
                        packages,
                        needs: listed.needs.clone(),
                    },
                });
            }
        }
        publications
    }

    fn suite(&self, channel: &Channel) -> Result<Suite> {
        if self.channel_names()?.contains(channel) {
            Suite::read(self.dir(), channel)
        } else {
            Ok(Suite::new(self.dir(), channel))
        }
    }

    /// All channels; fails if one has vanished.
    pub(super) fn suites(&self) -> Result<Vec<Suite>> {
        losses::refuse(losses::lost_channels(&self.settings)?)?;
        suite::read_all(self.dir())
    }
}
