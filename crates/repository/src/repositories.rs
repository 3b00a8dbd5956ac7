//! The repositories of all distributions, read as one.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use debwright_base::error::{Diagnostic, describe};
use debwright_base::stop::Stop;
use debwright_model::config::s3::Address;
use debwright_model::version::Version;
use debwright_model::{Artifact, Channel, DistributionName, ProjectName, TargetName};

use crate::listing::{Listing, Publication, PublicationStatus};
use crate::location::Place;
use crate::repository::Repository;
use crate::settings::Settings;
use crate::verify::Verdict;
use crate::{installs, suite};

pub struct Repositories {
    top: Repository,
}

impl Repositories {
    pub fn new(settings: impl Into<Settings>) -> Self {
        Self { top: Repository::new(settings) }
    }

    /// The one at the top first. Some may not exist.
    pub fn all(&self) -> Vec<Repository> {
        self.top.settings.all().into_iter().map(Repository::new).collect()
    }

    /// That of a distribution, or the one at the top.
    pub fn of(&self, distribution: Option<&DistributionName>) -> Repository {
        self.top.of(distribution)
    }

    /// The one that a user has named.
    pub fn named(&self, name: &DistributionName) -> Result<Repository> {
        let all = self.all();
        let names =
            Vec::from_iter(all.iter().filter_map(|it| Some(it.distribution()?.to_string())));
        all.into_iter().find(|it| it.distribution() == Some(name)).ok_or_else(|| {
            Diagnostic::usage(if names.is_empty() {
                format!("no project has {name} or any other in its `distributions`")
            } else {
                format!(
                    "no project has {name} in its `distributions`; there is: {}",
                    names.join(", ")
                )
            })
            .into()
        })
    }

    /// Each distribution's releases apart.
    pub fn publications(&self) -> Result<Vec<Publication>> {
        Ok(self.all().iter().map(Repository::publications).collect::<Result<Vec<_>>>()?.concat())
    }

    pub fn channel_names(&self) -> Result<BTreeSet<Channel>> {
        let names = self.all().iter().map(Repository::channel_names).collect::<Result<Vec<_>>>()?;
        Ok(names.into_iter().flatten().collect())
    }

    /// Checks every repository that exists at the address, or else in its directory and in the bucket.
    pub fn verify(
        &self,
        address: Option<&Address>,
        channel: Option<&Channel>,
        stop: &Stop,
    ) -> Result<Verdict> {
        let settings = &self.top.settings;
        let place = address.map(|address| Place::at(address, settings, stop)).transpose()?;
        let mut verdict = self.verify_at(place.as_ref(), channel, stop)?;
        if let (None, Some(s3)) = (address, &settings.s3) {
            let found = self.verify(Some(&Address::Bucket(s3.url.clone())), channel, stop);
            stop.check()?;
            let found = found.unwrap_or_else(|error| Verdict {
                problems: vec![describe(&error)],
                ..Verdict::default()
            });
            let in_bucket = |text: &String| format!("{}: {text}", s3.url);
            verdict.problems.extend(found.problems.iter().map(in_bucket));
            let new = found.warnings.iter().filter(|it| !verdict.warnings.contains(it));
            verdict.warnings.extend(Vec::from_iter(new.map(in_bucket)));
        }
        Ok(verdict)
    }

    /// A place whose name ends with a distribution's means that one alone.
    fn verify_at(
        &self,
        place: Option<&Place>,
        channel: Option<&Channel>,
        stop: &Stop,
    ) -> Result<Verdict> {
        let own_bucket =
            self.top.settings.s3.as_ref().map(|s3| s3.url.as_str().trim_end_matches('/'));
        let name = place.map(Place::name).filter(|name| Some(name.as_str()) != own_bucket);
        let only = name.and_then(|name| self.named(&name.rsplit('/').next()?.parse().ok()?).ok());
        let mut all = Vec::new();
        for repository in self.all() {
            let names = if place.is_some() {
                suite::published(repository.dir())?
            } else {
                repository.channel_names()?
            };
            if names.iter().any(|name| channel.is_none_or(|wanted| wanted == name)) {
                all.push(repository);
            }
        }
        if all.is_empty() {
            all.extend(self.top.settings.in_use().into_iter().map(Repository::new));
        }
        if let Some(only) = &only {
            all = vec![self.of(only.distribution())];
        }
        let mut verdict = Verdict::default();
        for repository in all {
            let place = place
                .map(|it| if only.is_some() { it.clone() } else { it.of(&repository.settings) });
            let mut found = repository.verify(place.as_ref(), channel, stop)?;
            if found.problems.is_empty() {
                found.warnings.extend(installs::warnings(&repository, channel, stop)?);
            }
            let start =
                repository.distribution().map(|name| format!("{name}: ")).unwrap_or_default();
            verdict.channels.extend(found.channels);
            verdict.packages += found.packages;
            verdict.problems.extend(found.problems.iter().map(|it| format!("{start}{it}")));
            verdict.warnings.extend(found.warnings.iter().map(|it| format!("{start}{it}")));
        }
        verdict.channels.sort();
        verdict.channels.dedup();
        Ok(verdict)
    }

    /// With each release once, and its packages from every distribution.
    pub fn listing(&self, channel: &Channel) -> Result<Listing> {
        let (mut merged, mut withdrawn) = (BTreeMap::<_, Publication>::new(), Vec::new());
        let all = self.all();
        if let [only] = &all[..] {
            return only.listing(channel);
        }
        for repository in all {
            let listing = repository.listing(channel)?;
            withdrawn.extend(listing.withdrawn);
            for publication in listing.publications {
                merged
                    .entry((publication.project.clone(), publication.release.version.clone()))
                    .and_modify(|known| {
                        known.release.packages.extend(publication.release.packages.clone());
                        known.release.needs.extend(publication.release.needs.clone());
                    })
                    .or_insert(Publication { distribution: None, ..publication });
            }
        }
        Ok(Listing { publications: merged.into_values().collect(), withdrawn })
    }

    /// What a distribution's clients have. Where the project is new, and comes from the repository
    /// at the top, they have that one's release.
    pub fn with_clients_of(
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

    /// The same for one architecture.
    pub fn with_target(
        &self,
        target: &TargetName,
        project: &ProjectName,
        channel: &Channel,
    ) -> Result<Vec<Publication>> {
        let mut publications = self.with_clients_of(target.distribution(), project, channel)?;
        if let Some(architecture) = target.architecture() {
            publications.retain(|publication| publication.is_for(architecture.name));
        }
        Ok(publications)
    }

    /// The project's release in the repository at the top, if no distribution has a later one.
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
        let newest = self.listing(channel)?.current(project).map(|it| it.version.clone());
        Ok(Some(last).filter(|last| Some(&last.release.version) == newest.as_ref()))
    }

    /// Where a release stands in all its distributions together. Some may have no packages yet.
    pub fn standing(
        &self,
        project: &ProjectName,
        channel: &Channel,
        version: &Version,
        distributions: &BTreeSet<Option<&DistributionName>>,
        packages: &[Artifact],
    ) -> Result<PublicationStatus> {
        let mut all = Vec::new();
        for &distribution in distributions {
            let its = packages.iter().filter(|it| it.distribution.as_ref() == distribution);
            let its = Vec::from_iter(its.cloned());
            all.push(self.top.of(distribution).standing(project, channel, version, &its)?);
        }
        let refusal = all.iter().find(|it| matches!(it, PublicationStatus::Refused(_)));
        Ok(
            match (
                refusal,
                all.contains(&PublicationStatus::Published),
                all.contains(&PublicationStatus::Absent),
            ) {
                _ if all.contains(&PublicationStatus::Withdrawn) => PublicationStatus::Withdrawn,
                (Some(refusal), ..) => refusal.clone(),
                (None, true, true) => PublicationStatus::Partly,
                (None, true, false) => PublicationStatus::Published,
                (None, false, _) => PublicationStatus::Absent,
            },
        )
    }
}
