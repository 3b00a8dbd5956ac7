//! Looks up a single release: resolves its version, and finds its channels and its history.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, bail};
use debwright_base::error::{Diagnostic, ErrorExt};
use debwright_base::{choice, text};
use debwright_model::config::Config;
use debwright_model::notes::Notes;
use debwright_model::version::Version;
use debwright_model::{Artifact, Channel, Kind, Outcome, ProjectName, ReleaseId, Report, RunId};
use debwright_repository::{Listing, Repositories};
use jiff::Timestamp;
use serde::Serialize;

use crate::channels::downgrade::Downgrade;
use crate::journal::{Document, Journal};
use crate::lookup;

/// Resolves a project's name.
///
/// The project may be in the config, may have been removed from it, or may come from `repo add`.
pub fn pick_project(config: &Config, journal: &Journal, name: Option<&str>) -> Result<ProjectName> {
    if let Ok(project) = config.project(name) {
        return Ok(project.name.clone());
    }
    if let Some(name) = name.and_then(|name| name.parse().ok())
        && journal.has_runs(&name)?
    {
        return Ok(name);
    }
    lookup::pick_project(config, &Repositories::new(config), name).map_err(|error| match name {
        Some(name) if error.kind().is_usage() => {
            Diagnostic::not_found(format!("there is no project {:?}", text::line(name, 100))).into()
        }
        _ => error,
    })
}

/// The project's current release in each channel. This is fast, because it reads no catalog.
pub fn current(config: &Config, project: &ProjectName) -> Result<BTreeMap<Channel, Version>> {
    let mut versions = Vec::new();
    for repository in Repositories::new(config).all() {
        versions.extend(repository.current_versions(project)?);
    }
    // If the distributions differ, sorting makes the highest version overwrite the others.
    versions.sort();
    Ok(versions.into_iter().collect())
}

/// The error for a version that a run has used but that was never published.
#[derive(Debug, thiserror::Error)]
#[error("{project} {version} has not been released")]
pub struct Unreleased {
    project: ProjectName,
    version: Version,
    pub run: RunId,
}

/// Resolves a Debian version, its semver form or a build number to a release of the project.
pub fn pick(
    config: &Config,
    journal: &Journal,
    project: &ProjectName,
    wanted: &str,
) -> Result<Version> {
    let repositories = Repositories::new(config);
    let wanted = &lookup::final_version_or(config, project, wanted.trim())?;
    let mut released: Vec<_> =
        journal.final_releases(project)?.into_iter().map(|(version, _)| version).collect();
    let mut unreleased = BTreeMap::new();
    if let Some(build) = build_number_in(wanted) {
        for (run, version) in journal.numbered(project, build)? {
            if journal.is_release(run)? {
                released.push(version);
            } else {
                unreleased.insert(version, run);
            }
        }
    }
    if let Some(version) = lookup::pick_version(&repositories, wanted, released.iter())? {
        return Ok(version);
    }

    // The repository may have releases that the journal lacks, after `repo add` or after the
    // journal was lost.
    let names = repositories.suite_names()?;
    let listings: Vec<_> =
        names.iter().map(|name| repositories.listing(name)).collect::<Result<_>>()?;
    let listed = listings.iter().flat_map(|listing| {
        listing.releases(project).map(|release| &release.version).chain(listing.withdrawn(project))
    });
    if let Some(version) = lookup::pick_version(&repositories, wanted, listed)? {
        return Ok(version);
    }

    if let Some(version) = lookup::pick_version(&repositories, wanted, unreleased.keys())? {
        let run = unreleased[&version];
        let error = anyhow!(Unreleased { project: project.clone(), run, version });
        return Err(error.hint(format!("`debwright show {run}` shows why")));
    }
    let message = format!("the project {project} has no release {:?}", text::line(wanted, 100));
    bail!(
        Diagnostic::not_found(message)
            .hint(format!("`debwright history {project}` lists its releases"))
    )
}

/// Extracts the build number from a version in any form, such as 41 from `1.2.0+41-1`.
fn build_number_in(version: &str) -> Option<u64> {
    let after_base =
        version.rsplit_once('+').or(version.split_once('~')).map_or(version, |(_, rest)| rest);
    after_base.split(['.', '-']).next()?.parse().ok()
}

choice!(ChannelState {
    /// The release that apt installs.
    Current = "current",
    /// An earlier release, which can still be installed.
    Published = "offered",
    Withdrawn = "withdrawn",
});

/// The state of a release in one channel.
#[derive(Serialize)]
pub struct ChannelMembership {
    pub name: Channel,
    pub state: ChannelState,
    /// How clients get rid of the release, if it was withdrawn.
    #[serde(flatten)]
    pub downgrade: Option<Downgrade>,
}

/// The listings of all channels at one moment.
#[derive(Default)]
pub struct Channels(pub BTreeMap<Channel, Listing>);

impl Channels {
    pub fn read(config: &Config) -> Result<Self> {
        let repositories = Repositories::new(config);
        let mut listings = BTreeMap::new();
        for name in repositories.channel_names()? {
            let listing = repositories.listing(&name)?;
            listings.insert(name, listing);
        }
        Ok(Self(listings))
    }

    /// The release's packages with their paths in the pool, or `None` if no channel has it.
    pub fn packages(&self, project: &ProjectName, version: &Version) -> Option<&[Artifact]> {
        self.0
            .values()
            .flat_map(|listing| listing.releases(project))
            .filter(|release| release.version == *version)
            .map(|release| &release.packages[..])
            .max_by_key(|packages| packages.len())
    }

    /// The channels in which the release is published or from which it was withdrawn.
    pub fn containing(
        &self,
        journal: &Journal,
        project: &ProjectName,
        version: &Version,
    ) -> Result<Vec<ChannelMembership>> {
        let mut channels = Vec::new();
        for (name, listing) in &self.0 {
            let (state, downgrade) = if listing.has_withdrawn(project, version) {
                let rollback =
                    journal.operations_of(project, version)?.into_iter().rfind(|report| {
                        report.kind == Kind::Rollback
                            && report.channel == *name
                            && !report.packages.is_empty()
                    });
                let downgrade = rollback.map(|report| downgrade(journal, listing, &report));
                (ChannelState::Withdrawn, downgrade.transpose()?)
            } else {
                let mut newest_first = listing.releases(project).rev();
                match newest_first.position(|release| release.version == *version) {
                    Some(0) => (ChannelState::Current, None),
                    Some(_) => (ChannelState::Published, None),
                    None => continue,
                }
            };
            channels.push(ChannelMembership { name: name.clone(), state, downgrade });
        }
        Ok(channels)
    }
}

/// How clients downgrade after a rollback. This uses the channel's current listing, which may have
/// changed since the rollback.
fn downgrade(journal: &Journal, listing: &Listing, rollback: &Report) -> Result<Downgrade> {
    let others = journal.operations_in_group(&journal.load(rollback.run.unwrap_or_default())?)?;
    Ok(Downgrade::new(listing, rollback, &others))
}

/// Everything that is known about one release.
#[derive(Serialize)]
pub struct ReleaseDetail {
    pub project: ProjectName,
    pub version: Version,
    pub channels: Vec<ChannelMembership>,
    /// Whether every channel that ever had the release has withdrawn it.
    pub withdrawn: bool,
    pub packages: Vec<Artifact>,
    /// The run that made the release, if the journal has it.
    pub run: Option<Report>,
    pub notes: Option<Notes>,
    /// The release's promotions and rollbacks, oldest first.
    #[serde(rename = "moves")]
    pub operations: Vec<Report>,
}

impl ReleaseDetail {
    /// Reads a release whose project and version are given as a user typed them.
    pub fn named(config: &Config, journal: &Journal, project: &str, wanted: &str) -> Result<Self> {
        let project = pick_project(config, journal, Some(project))?;
        let version = pick(config, journal, &project, wanted)?;
        Self::read(journal, &Channels::read(config)?, project, version)
    }

    pub fn read(
        journal: &Journal,
        all_channels: &Channels,
        project: ProjectName,
        version: Version,
    ) -> Result<Self> {
        let channels = all_channels.containing(journal, &project, &version)?;
        let id = journal.release_run(&project, &version)?;
        let run = id.map(|id| journal.existing_run(id)).transpose()?;
        let built = run.as_ref().map(|run| &run.packages[..]);
        let packages = all_channels.packages(&project, &version).or(built).unwrap_or_default();
        Ok(Self {
            withdrawn: is_withdrawn(journal, &project, &version, &channels)?,
            packages: packages.to_vec(),
            notes: id.map(|id| journal.document(id, Document::Notes)).transpose()?.flatten(),
            operations: journal
                .operations_of(&project, &version)?
                .into_iter()
                .map(Report::brief)
                .collect(),
            project,
            version,
            channels,
            run,
        })
    }
}

/// The report of the run that released this version, if the journal has it.
fn release_report(
    journal: &Journal,
    project: &ProjectName,
    version: &Version,
) -> Result<Option<Report>> {
    journal.release_run(project, version)?.map(|run| journal.existing_run(run)).transpose()
}

/// Whether every channel that ever had the release has withdrawn it.
///
/// `channels` is the result of [`Channels::containing`]. That list omits a channel from which
/// retention has removed the release. Such a channel has not withdrawn it.
pub fn is_withdrawn(
    journal: &Journal,
    project: &ProjectName,
    version: &Version,
    channels: &[ChannelMembership],
) -> Result<bool> {
    if channels.is_empty()
        || channels.iter().any(|channel| channel.state != ChannelState::Withdrawn)
    {
        return Ok(false);
    }
    let release = release_report(journal, project, version)?;
    let operations = journal.operations_of(project, version)?;
    let promotions = operations.iter().filter(|run| run.outcome == Outcome::Promoted);
    let mut publications = release.iter().chain(promotions);
    Ok(publications.all(|run| channels.iter().any(|channel| channel.name == run.channel)))
}

/// When the release was published in the channel, if the journal has recorded it.
pub fn entered_at(
    journal: &Journal,
    project: &ProjectName,
    version: &Version,
    channel: &Channel,
) -> Result<Option<Timestamp>> {
    let release = release_report(journal, project, version)?;
    let entry = match release.filter(|run| run.channel == *channel) {
        Some(run) => Some(run),
        None => journal
            .operations_of(project, version)?
            .into_iter()
            .rfind(|run| run.kind == Kind::Promote && run.channel == *channel),
    };
    Ok(entry.map(|run| run.finished_at.unwrap_or(run.started_at)))
}

/// The run of the dependant's first release that was built against this release of a dependency,
/// or against a later one.
pub fn first_built_against(
    journal: &Journal,
    dependant: &ProjectName,
    dependency: &ReleaseId,
) -> Result<Option<RunId>> {
    let uses_dependency = |run: RunId| {
        let built_against = journal.load(run).map(|run| run.subject.needs).unwrap_or_default();
        built_against
            .iter()
            .any(|used| used.project == dependency.project && used.version >= dependency.version)
    };
    let runs = journal.release_runs(&dependant.main_line())?;
    Ok(runs.get(runs.partition_point(|run| !uses_dependency(*run))).copied())
}
