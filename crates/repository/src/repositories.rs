//! Reads the repositories of all distributions as a whole.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use debwright_base::error::{Diagnostic, describe};
use debwright_base::stop::Stop;
use debwright_model::config::s3::Address;
use debwright_model::version::Version;
use debwright_model::{Artifact, Channel, DistributionName, ProjectName, TargetName};
use itertools::Itertools;

use crate::channel_list::{self, Channels};
use crate::head::{self, Head};
use crate::listing::{Listing, Publication, PublicationStatus};
use crate::location::Location;
use crate::repository::Repository;
use crate::settings::Settings;
use crate::snapshots::Snapshot;
use crate::suite::Suite;
use crate::verify::VerifyReport;
use crate::{installability, suite};

/// A read-only view of the top-level repository and of every distribution's repository.
pub struct Repositories {
    top: Repository,
}

impl Repositories {
    pub fn new(settings: impl Into<Settings>) -> Self {
        Self { top: Repository::new(settings) }
    }

    /// Returns all repositories, starting with the top-level repository. Some may not exist yet.
    pub fn all(&self) -> Vec<Repository> {
        self.top.settings.all().into_iter().map(Repository::new).collect()
    }

    /// Returns the repository of a distribution, or the top-level repository for `None`.
    pub fn of(&self, distribution: Option<&DistributionName>) -> Repository {
        self.top.of(distribution)
    }

    /// Returns the repository of a distribution that the user has named. An unknown name is a usage
    /// error.
    pub fn named(&self, name: &DistributionName) -> Result<Repository> {
        let all = self.all();
        let known = all.iter().filter_map(Repository::distribution).join(", ");
        if let Some(found) =
            all.into_iter().find(|repository| repository.distribution() == Some(name))
        {
            return Ok(found);
        }
        let error = Diagnostic::usage(format!("no project lists {name} in its `distributions`"));
        if known.is_empty() {
            bail!(error.hint("omit the distribution, because no project sets `distributions`"));
        }
        bail!(error.hint(format!("use one of: {known}")))
    }

    /// Returns the releases of all repositories. A release appears once for each of its
    /// distributions.
    pub fn publications(&self) -> Result<Vec<Publication>> {
        self.all().iter().map(Repository::publications).flatten_ok().collect()
    }

    /// Returns the channels that are published in any repository.
    pub fn channel_names(&self) -> Result<BTreeSet<Channel>> {
        self.all().iter().map(Repository::channel_names).flatten_ok().collect()
    }

    /// Returns the channels and the snapshots that are published in any repository.
    pub fn suite_names(&self) -> Result<BTreeSet<Channel>> {
        self.all().iter().map(Repository::suite_names).flatten_ok().collect()
    }

    /// Returns the snapshots, oldest first.
    pub fn snapshots(&self) -> Result<Vec<Snapshot>> {
        let mut snapshots: Vec<_> =
            self.suite_names()?.iter().filter_map(|name| self.snapshot(name)).collect();
        snapshots.sort_by_key(|snapshot| snapshot.created_at);
        Ok(snapshots)
    }

    pub fn snapshot(&self, name: &Channel) -> Option<Snapshot> {
        self.all().iter().find_map(|repository| repository.snapshot(name))
    }

    /// Returns the snapshots that have been deleted.
    pub fn deleted_snapshots(&self) -> Result<Vec<Snapshot>> {
        let mut deleted = Vec::new();
        for repository in self.all() {
            for channel in repository.channel_names()? {
                deleted.extend(Suite::read(repository.dir(), &channel)?.catalog.deleted_snapshots);
            }
        }
        Ok(deleted.into_iter().unique().collect())
    }

    /// Fails if the name belongs to a snapshot, which nothing may enter or leave.
    pub fn refuse_snapshot(&self, name: &Channel) -> Result<()> {
        match self.snapshot(name) {
            Some(snapshot) => bail!(Diagnostic::conflict(snapshot.read_only_message())),
            None => Ok(()),
        }
    }

    /// Verifies every repository at `address`. Without an address, verifies the local directory and
    /// the bucket.
    pub fn verify(
        &self,
        address: Option<&Address>,
        channel: Option<&Channel>,
        stop: &Stop,
    ) -> Result<VerifyReport> {
        let settings = &self.top.settings;
        let location = address.map(|address| Location::at(address, settings, stop)).transpose()?;
        let mut report = self.verify_at(location.as_ref(), channel, stop)?;
        if let (None, Some(s3)) = (address, &settings.s3) {
            let found = self.verify(Some(&Address::Bucket(s3.url.clone())), channel, stop);
            stop.check()?;
            let found = found.unwrap_or_else(|error| VerifyReport {
                problems: vec![describe(&error)],
                ..VerifyReport::default()
            });
            let in_bucket = |text: &String| format!("{}: {text}", s3.url);
            report.problems.extend(found.problems.iter().map(in_bucket));
            let new_warnings = found
                .warnings
                .iter()
                .filter(|warning| !report.warnings.contains(warning))
                .map(in_bucket)
                .collect_vec();
            report.warnings.extend(new_warnings);
        }
        Ok(report)
    }

    /// Returns the channel of the export at a location, for each of its distributions. Returns
    /// `None` if the location has anything else.
    fn export_at(&self, location: &Location) -> Option<Channels> {
        let listed =
            channel_list::parse(&location.read(channel_list::NAME, channel_list::MAX_SIZE).ok()?);
        let (distribution, channel) = listed.first()?;
        let path = format!("{}/{channel}/{}", suite::DISTS, head::NAME);
        let bytes = location
            .of(&self.of(distribution.as_ref()).settings)
            .read(&path, head::MAX_SIZE)
            .ok()?;
        Head::parse(&bytes, channel).ok()?.contents.is_export.then_some(listed)
    }

    /// Verifies the repositories at `location`, or the local repositories for `None`.
    fn verify_at(
        &self,
        location: Option<&Location>,
        channel: Option<&Channel>,
        stop: &Stop,
    ) -> Result<VerifyReport> {
        let single = location.and_then(|location| self.repository_named_by(location));
        let mut repositories = Vec::new();
        for repository in self.all() {
            let names = if location.is_some() {
                suite::published(repository.dir())?
            } else {
                repository.suite_names()?
            };
            if names.iter().any(|name| channel.is_none_or(|wanted| wanted == name)) {
                repositories.push(repository);
            }
        }
        if repositories.is_empty() {
            repositories.extend(self.top.settings.in_use().into_iter().map(Repository::new));
        }
        let exported = location.and_then(|location| self.export_at(location)).unwrap_or_default();
        let channel = channel.or(exported.first().map(|(_, channel)| channel));
        if !exported.is_empty() {
            repositories =
                exported.iter().map(|(distribution, _)| self.of(distribution.as_ref())).collect();
        }
        if let Some(single) = &single {
            repositories = vec![self.of(single.distribution())];
        }

        let mut report = VerifyReport::default();
        for repository in repositories {
            let copy = if single.is_some() {
                location.cloned()
            } else {
                location.map(|top| top.of(&repository.settings))
            };
            let mut found = repository.verify(copy.as_ref(), channel, stop)?;
            if found.problems.is_empty() {
                found.warnings.extend(installability::warnings(&repository, channel, stop)?);
            }

            let prefix =
                repository.distribution().map(|name| format!("{name}: ")).unwrap_or_default();
            let with_prefix = |text: &String| format!("{prefix}{text}");
            report.channels.extend(found.channels);
            report.packages += found.packages;
            report.problems.extend(found.problems.iter().map(with_prefix));
            report.warnings.extend(found.warnings.iter().map(with_prefix));
        }
        report.channels.sort();
        report.channels.dedup();
        Ok(report)
    }

    /// Returns a distribution's repository if the location ends in that distribution's name. Such a
    /// location contains only this repository. The configured bucket always contains all of them.
    fn repository_named_by(&self, location: &Location) -> Option<Repository> {
        let name = location.name();
        let s3 = self.top.settings.s3.as_ref();
        if s3.is_some_and(|s3| s3.url.as_str().trim_end_matches('/') == name) {
            return None;
        }
        let distribution = name.rsplit('/').next()?.parse().ok()?;
        self.named(&distribution).ok()
    }

    /// Returns the contents of a channel in all repositories. Each release appears once, with its
    /// packages from every distribution.
    pub fn listing(&self, channel: &Channel) -> Result<Listing> {
        let all = self.all();
        if let [only] = &all[..] {
            return only.listing(channel);
        }

        let mut merged = BTreeMap::<_, Publication>::new();
        let mut withdrawn = Vec::new();
        for repository in all {
            let listing = repository.listing(channel)?;
            withdrawn.extend(listing.withdrawn);
            for publication in listing.publications {
                merged
                    .entry((publication.project.clone(), publication.release.version.clone()))
                    .and_modify(|known| {
                        known.release.packages.extend(publication.release.packages.clone());
                        known.release.needs.extend(publication.release.needs.clone());
                        known.release.published_at =
                            known.release.published_at.max(publication.release.published_at);
                    })
                    .or_insert(Publication { distribution: None, ..publication });
            }
        }
        Ok(Listing { publications: merged.into_values().collect(), withdrawn })
    }

    /// Returns the releases that a distribution's clients may have installed. If the project is new
    /// to the distribution and was published in the top-level repository before, the result
    /// includes its release from there.
    pub fn publications_for_distribution(
        &self,
        distribution: Option<&DistributionName>,
        project: &ProjectName,
        channel: &Channel,
    ) -> Result<Vec<Publication>> {
        let listing = self.top.of(distribution).listing(channel)?;
        let is_new = distribution.is_some() && listing.current(project).is_none();
        let mut publications = listing.publications;
        if is_new {
            publications.extend(self.stranded_at_top_level(project, channel)?);
        }
        Ok(publications)
    }

    /// Returns those releases of [`Self::publications_for_distribution`] that exist for the
    /// target's architecture.
    pub fn publications_for_target(
        &self,
        target: &TargetName,
        project: &ProjectName,
        channel: &Channel,
    ) -> Result<Vec<Publication>> {
        let mut publications =
            self.publications_for_distribution(target.distribution(), project, channel)?;
        if let Some(architecture) = target.architecture() {
            publications.retain(|publication| publication.is_for(architecture.name));
        }
        Ok(publications)
    }

    /// Returns the project's newest release in the top-level repository, unless a distribution has
    /// a later release.
    pub fn stranded_at_top_level(
        &self,
        project: &ProjectName,
        channel: &Channel,
    ) -> Result<Option<Publication>> {
        let publications = self.top.listing(channel)?.publications;
        let Some(last) =
            publications.into_iter().rfind(|publication| publication.project == *project)
        else {
            return Ok(None);
        };
        let newest = self.listing(channel)?.current(project).map(|release| release.version.clone());
        let is_newest = newest.as_ref() == Some(&last.release.version);
        Ok(is_newest.then_some(last))
    }

    /// Returns the combined status of a release in all of its distributions. Some distributions may
    /// have no packages yet.
    pub fn publication_status(
        &self,
        project: &ProjectName,
        channel: &Channel,
        version: &Version,
        distributions: &BTreeSet<Option<&DistributionName>>,
        packages: &[Artifact],
    ) -> Result<PublicationStatus> {
        let mut statuses = Vec::new();
        for &distribution in distributions {
            let own_packages = packages
                .iter()
                .filter(|package| package.distribution.as_ref() == distribution)
                .cloned()
                .collect_vec();
            let repository = self.top.of(distribution);
            statuses.push(repository.publication_status(
                project,
                channel,
                version,
                &own_packages,
            )?);
        }

        let refusal =
            statuses.iter().find(|status| matches!(status, PublicationStatus::Refused(_)));
        Ok(if statuses.contains(&PublicationStatus::Withdrawn) {
            PublicationStatus::Withdrawn
        } else if let Some(refusal) = refusal {
            refusal.clone()
        } else if !statuses.contains(&PublicationStatus::Published) {
            PublicationStatus::Absent
        } else if statuses.contains(&PublicationStatus::Absent) {
            PublicationStatus::PartlyPublished
        } else {
            PublicationStatus::Published
        })
    }
}
