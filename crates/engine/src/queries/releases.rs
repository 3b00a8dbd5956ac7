//! One release: which one a text names, where it stands, and how it came there.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use debwright_base::error::{Diagnostic, ErrorExt};
use debwright_base::{choice, text};
use debwright_model::config::Config;
use debwright_model::notes::Notes;
use debwright_model::version::{Number, Version};
use debwright_model::{Artifact, Channel, Kind, Outcome, ProjectName, ReleaseId, Report, RunId};
use debwright_repository::{Listing, Repositories};
use jiff::Timestamp;
use serde::Serialize;

use crate::channels::downgrade::Downgrade;
use crate::journal::{Document, Journal};
use crate::lookup;

/// A project of the config, one that has left it, or one that came in through `repo add`.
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

/// The project's current release in each channel. It reads no catalog, so it is quick.
pub fn current(config: &Config, project: &ProjectName) -> Result<BTreeMap<Channel, Version>> {
    let mut all = Vec::new();
    for repository in Repositories::new(config).all() {
        all.extend(repository.current_versions(project)?);
    }
    // Where distributions differ, the highest is the last, and stays.
    all.sort();
    Ok(all.into_iter().collect())
}

/// The run that has released this very version, if the journal has it.
pub fn run_of(
    journal: &Journal,
    project: &ProjectName,
    version: &Version,
) -> Result<Option<RunId>> {
    let Some(number) = Number::of(version) else { return Ok(None) };
    for (run, its) in journal.numbered(project, number.build)? {
        if its == *version && journal.is_release(run)? {
            return Ok(Some(run));
        }
    }
    Ok(None)
}

/// A number that was taken, and that no channel has ever had.
#[derive(Debug, thiserror::Error)]
#[error("{project} {version} has not been released; `debwright show {run}` says why")]
pub struct Unreleased {
    project: ProjectName,
    version: Version,
    pub run: RunId,
}

/// The release that a version in any of its forms names.
pub fn pick(
    config: &Config,
    journal: &Journal,
    project: &ProjectName,
    wanted: &str,
) -> Result<Version> {
    let (repositories, wanted) = (Repositories::new(config), wanted.trim());
    let build =
        wanted.rsplit('+').next().and_then(|end| end.split(['.', '-']).next()?.parse().ok());
    let numbered = build.map(|build| journal.numbered(project, build)).transpose()?;
    let (mut released, mut unreleased) = (Vec::new(), BTreeMap::new());
    for (run, version) in numbered.unwrap_or_default() {
        if journal.is_release(run)? {
            released.push(version)
        } else {
            unreleased.extend([(version, run)])
        }
    }
    if let Some(version) = lookup::pick_version(&repositories, wanted, released.iter())? {
        return Ok(version);
    }
    // The repository may know more: after `repo add`, or if the journal was lost.
    let Channels(listings) = Channels::read(config)?;
    let listed = listings.values().flat_map(|listing| {
        listing.releases(project).map(|it| &it.version).chain(listing.withdrawn(project))
    });
    if let Some(version) = lookup::pick_version(&repositories, wanted, listed)? {
        return Ok(version);
    }
    if let Some(version) = lookup::pick_version(&repositories, wanted, unreleased.keys())? {
        bail!(Unreleased { project: project.clone(), run: unreleased[&version], version });
    }
    bail!(Diagnostic::not_found(format!(
        "the project {project} has no release {:?}; `debwright history {project}` lists them",
        text::line(wanted, 100)
    )))
}

choice!(ChannelState {
    /// What apt picks.
    Current = "current",
    /// An earlier one, which can still be installed.
    Offered = "offered",
    Withdrawn = "withdrawn",
});

#[derive(Serialize)]
pub struct InChannel {
    pub name: Channel,
    pub state: ChannelState,
    #[serde(flatten)]
    pub downgrade: Option<Downgrade>,
}

/// All channels, as they were when they were read.
#[derive(Default)]
pub struct Channels(pub BTreeMap<Channel, Listing>);

impl Channels {
    pub fn read(config: &Config) -> Result<Self> {
        let (repositories, mut all) = (Repositories::new(config), BTreeMap::new());
        for name in repositories.channel_names()? {
            let listing = repositories.listing(&name)?;
            all.insert(name, listing);
        }
        Ok(Self(all))
    }

    /// With their paths in the pool, if any channel offers the release.
    pub fn packages(&self, project: &ProjectName, version: &Version) -> Option<&[Artifact]> {
        let releases = self.0.values().flat_map(|listing| listing.releases(project));
        let its = releases.filter(|release| release.version == *version);
        its.map(|release| &release.packages[..]).max_by_key(|packages| packages.len())
    }

    /// The channels that offer the release or have withdrawn it.
    pub fn with(
        &self,
        journal: &Journal,
        project: &ProjectName,
        version: &Version,
    ) -> Result<Vec<InChannel>> {
        let mut found = Vec::new();
        for (name, listing) in &self.0 {
            let mut newest_first = listing.releases(project).rev();
            let (state, downgrade) = match newest_first.position(|it| it.version == *version) {
                _ if listing.has_withdrawn(project, version) => {
                    let moves = journal.moves_of(project, version)?.into_iter();
                    let rollback = moves.rev().find(|it| {
                        it.kind == Kind::Rollback && it.channel == *name && !it.packages.is_empty()
                    });
                    let downgrade = rollback.map(|report| downgrade(journal, listing, &report));
                    (ChannelState::Withdrawn, downgrade.transpose()?)
                }
                Some(0) => (ChannelState::Current, None),
                Some(_) => (ChannelState::Offered, None),
                None => continue,
            };
            found.push(InChannel { name: name.clone(), state, downgrade });
        }
        Ok(found)
    }
}

/// As things stand now, which need not be as they stood after that rollback.
fn downgrade(journal: &Journal, listing: &Listing, rollback: &Report) -> Result<Downgrade> {
    let others = journal.moved_with(&journal.load(rollback.run.unwrap_or_default())?)?;
    Ok(Downgrade::new(listing, rollback, &others))
}

#[derive(Serialize)]
pub struct ReleaseDetail {
    pub project: ProjectName,
    pub version: Version,
    pub channels: Vec<InChannel>,
    /// Every channel that had it has withdrawn it.
    pub withdrawn: bool,
    pub packages: Vec<Artifact>,
    /// The one that has made it, if the journal has that.
    pub run: Option<Report>,
    pub notes: Option<Notes>,
    /// Its promotions and rollbacks, the oldest first.
    pub moves: Vec<Report>,
}

impl ReleaseDetail {
    pub fn named(config: &Config, journal: &Journal, project: &str, wanted: &str) -> Result<Self> {
        let project = pick_project(config, journal, Some(project))?;
        let version = pick(config, journal, &project, wanted)?;
        Self::read(journal, &Channels::read(config)?, project, version)
    }

    pub fn read(
        journal: &Journal,
        all: &Channels,
        project: ProjectName,
        version: Version,
    ) -> Result<Self> {
        let channels = all.with(journal, &project, &version)?;
        let id = run_of(journal, &project, &version)?;
        let run = id.map(|id| journal.existing_run(id)).transpose()?;
        let made = run.as_ref().map(|run| &run.packages[..]);
        Ok(Self {
            withdrawn: is_withdrawn(journal, &project, &version, &channels)?,
            packages: all.packages(&project, &version).or(made).unwrap_or_default().to_vec(),
            notes: id.map(|id| journal.document(id, Document::Notes)).transpose()?.flatten(),
            moves: journal.moves_of(&project, &version)?.into_iter().map(Report::brief).collect(),
            project,
            version,
            channels,
            run,
        })
    }
}

/// `channels` are those that offer the release or have withdrawn it. One from which only retention
/// has removed it is not among them, and has not withdrawn it.
pub fn is_withdrawn(
    journal: &Journal,
    project: &ProjectName,
    version: &Version,
    channels: &[InChannel],
) -> Result<bool> {
    if channels.is_empty()
        || channels.iter().any(|channel| channel.state != ChannelState::Withdrawn)
    {
        return Ok(false);
    }
    let made =
        run_of(journal, project, version)?.map(|run| journal.existing_run(run)).transpose()?;
    let moves = journal.moves_of(project, version)?;
    let mut entries =
        made.iter().chain(moves.iter().filter(|run| run.outcome == Outcome::Promoted));
    Ok(entries.all(|run| channels.iter().any(|channel| channel.name == run.channel)))
}

/// When the channel got this release, if the journal knows that.
pub fn entered_at(
    journal: &Journal,
    project: &ProjectName,
    version: &Version,
    channel: &Channel,
) -> Result<Option<Timestamp>> {
    let made =
        run_of(journal, project, version)?.map(|run| journal.existing_run(run)).transpose()?;
    let entry = match made.filter(|run| run.channel == *channel) {
        Some(run) => Some(run),
        None => journal
            .moves_of(project, version)?
            .into_iter()
            .rfind(|run| run.kind == Kind::Promote && run.channel == *channel),
    };
    Ok(entry.map(|run| run.finished_at.unwrap_or(run.started_at)))
}

/// The run of the dependant's first release that was built against `need` or a later release.
pub fn first_built_against(
    journal: &Journal,
    dependant: &ProjectName,
    need: &ReleaseId,
) -> Result<Option<RunId>> {
    let has_it = |run: RunId| {
        let needs = journal.load(run).map(|run| run.subject.needs).unwrap_or_default();
        needs.iter().any(|other| other.project == need.project && other.version >= need.version)
    };
    let runs = journal.release_runs(dependant)?;
    Ok(runs.get(runs.partition_point(|run| !has_it(*run))).copied())
}
