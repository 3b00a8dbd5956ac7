//! Reads a single repository. Reading takes no lock.

use std::path::Path;

use anyhow::Result;
use debwright_base::error::Diagnostic;
use debwright_deb::format::Deb;
use debwright_model::version::Version;
use debwright_model::{Architecture, Artifact, Channel, DistributionName, ProjectName, TargetName};
use debwright_openpgp::Certificate;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::listing::{Listing, Publication, PublicationStatus, Release};
use crate::pool::{self, Refused};
use crate::settings::Settings;
use crate::snapshots::Snapshot;
use crate::suite::{self, Suite};
use crate::{keyring, keys, losses};

/// The information that a client needs to add the repository to apt.
#[derive(Debug, Serialize, Deserialize)]
pub struct ClientSetup {
    pub fingerprints: Vec<String>,
    /// The armoured public keys.
    pub key: String,
    /// The text of a deb822 `.sources` file with the keys embedded.
    pub sources: String,
    pub keyring_package: String,
    /// The path at which the keyring package installs the keys.
    pub keyring_file: String,
    /// The line for `auth.conf`, with placeholders for the login. Only a private repository has
    /// this line.
    pub auth_conf: Option<String>,
}

/// A read-only view of the top-level repository or of one distribution's repository.
pub struct Repository {
    pub(super) settings: Settings,
}

impl Repository {
    /// Creates the view without accessing the disk.
    pub fn new(settings: impl Into<Settings>) -> Self {
        Self { settings: settings.into() }
    }

    /// Returns the repository of a distribution, or the top-level repository for `None`.
    pub fn of(&self, distribution: Option<&DistributionName>) -> Self {
        Self { settings: self.settings.of(distribution) }
    }

    pub fn distribution(&self) -> Option<&DistributionName> {
        self.settings.distribution.as_ref()
    }

    pub fn dir(&self) -> &Path {
        &self.settings.dir
    }

    /// Returns the names of the published channels. Fails if a channel has vanished.
    pub fn channel_names(&self) -> Result<Vec<Channel>> {
        let mut names = self.suite_names()?;
        names.retain(|name| self.snapshot(name).is_none());
        Ok(names)
    }

    /// Returns the names of the channels and of the snapshots. Fails if one has vanished.
    pub fn suite_names(&self) -> Result<Vec<Channel>> {
        losses::refuse(losses::lost_channels(&self.settings)?)?;
        suite::published(self.dir())
    }

    /// Returns the snapshot with this name. Damage is reported when the suite itself is read.
    pub fn snapshot(&self, name: &Channel) -> Option<Snapshot> {
        suite::read_head(self.dir(), name).ok()?.contents.snapshot
    }

    /// Returns the project's current version in each channel. Reads only the channels' heads.
    pub fn current_versions(&self, project: &ProjectName) -> Result<Vec<(Channel, Version)>> {
        let heads = suite::read_heads(self.dir())?.into_iter();
        Ok(heads
            .filter(|(_, head)| head.contents.snapshot.is_none())
            .filter_map(|(channel, head)| Some((channel, head.contents.version_of(project)?)))
            .collect())
    }

    /// Returns every release in every channel, sorted by channel, project and ascending version.
    pub fn publications(&self) -> Result<Vec<Publication>> {
        let suites = self.suites()?;
        let channels = suites.iter().filter(|suite| suite.catalog.snapshot.is_none());
        Ok(channels.flat_map(|suite| self.publications_in(suite)).collect())
    }

    /// Returns the contents of a channel or a snapshot. The listing is empty if the channel is not
    /// published.
    pub fn listing(&self, channel: &Channel) -> Result<Listing> {
        let suite = self.suite(channel)?;
        let publications = self.publications_in(&suite);
        let withdrawals = suite.catalog.withdrawn.into_iter();
        let withdrawn =
            withdrawals.map(|withdrawal| (withdrawal.project, withdrawal.version)).collect();
        Ok(Listing { publications, withdrawn })
    }

    /// Fails unless `version` is higher than the project's releases in the channel, and at least as
    /// high as every package there with one of the given `names`. The release need not be built
    /// yet.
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

    /// Returns the status of a release in a channel. If the release is not published, this function
    /// simulates the publication in memory, with those packages that can be read.
    pub fn publication_status(
        &self,
        project: &ProjectName,
        channel: &Channel,
        version: &Version,
        packages: &[Artifact],
    ) -> Result<PublicationStatus> {
        let suites = self.suites()?;
        let hashes = suite::hashes(&suites);
        let suite = suites.into_iter().find(|suite| suite.channel == *channel);
        let mut catalog = suite.map(|suite| suite.catalog).unwrap_or_default();
        if catalog.has_withdrawn(project, version) {
            return Ok(PublicationStatus::Withdrawn);
        }
        if let Some(listed) = catalog.release(project, version) {
            let is_listed = |artifact: &Artifact| {
                listed.packages.iter().any(|package| package.sha256 == artifact.sha256)
            };
            return Ok(if !packages.is_empty() && packages.iter().all(is_listed) {
                PublicationStatus::Published
            } else {
                PublicationStatus::Refused(format!(
                    "the channel {channel} already has {project} {version}, from another build"
                ))
            });
        }

        let mut simulate = || {
            catalog.check_version_increases(project, channel, version)?;
            for artifact in packages {
                let Ok(deb) = Deb::open(&artifact.path) else { continue };
                let package = pool::describe(&deb, artifact.sha256.clone(), artifact.size);
                let recorded_hash = hashes.get(&package.file).map(String::as_str);
                pool::needs_copy(self.dir(), &package, recorded_hash)?;
                catalog.add(project, channel, version, &package)?;
            }
            anyhow::Ok(PublicationStatus::Absent)
        };
        simulate().or_else(|error| {
            error.downcast().map(|Refused(reason)| PublicationStatus::Refused(reason))
        })
    }

    /// Returns the client setup for a channel, or `None` before the first publication.
    pub fn client_setup(&self, channel: &Channel) -> Result<Option<ClientSetup>> {
        let Some((key, certificates)) = keys::published_keys(&self.settings)? else {
            return Ok(None);
        };
        let settings = &self.settings;
        let url = match &settings.url {
            Some(top_url) => settings.address_under(top_url),
            None => Url::from_file_path(self.dir())
                .map_err(|()| Diagnostic::new("the repository has no URL").hint("set apt.url"))?
                .into(),
        };

        let mut sources = format!(
            "Types: deb\nURIs: {url}\nSuites: {channel}\nComponents: {}\nSigned-By:\n",
            settings.component
        );
        for line in key.lines() {
            let line = if line.is_empty() { "." } else { line };
            sources += &format!(" {line}\n");
        }

        let auth_conf = match &settings.url {
            Some(top_url) if settings.is_private => {
                Some(format!("machine {top_url} login NAME password SECRET"))
            }
            _ => None,
        };
        Ok(Some(ClientSetup {
            fingerprints: certificates.iter().map(Certificate::fingerprint).collect(),
            key,
            sources,
            keyring_package: keyring::package_name(&settings.name),
            keyring_file: keyring::installed_file(&settings.name),
            auth_conf,
        }))
    }

    /// Returns the releases in a channel's catalog, sorted by project and ascending version.
    pub(super) fn publications_in(&self, suite: &Suite) -> Vec<Publication> {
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
                        published_at: listed.published_at,
                    },
                });
            }
        }
        publications
    }

    fn suite(&self, channel: &Channel) -> Result<Suite> {
        if self.suite_names()?.contains(channel) {
            Suite::read(self.dir(), channel)
        } else {
            Ok(Suite::new(self.dir(), channel))
        }
    }

    /// Reads all channels. Fails if a channel has vanished.
    pub(super) fn suites(&self) -> Result<Vec<Suite>> {
        losses::refuse(losses::lost_channels(&self.settings)?)?;
        suite::read_all(self.dir())
    }
}
