//! `diff`: compares two releases or channels of a project.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use debwright_base::error::Diagnostic;
use debwright_base::text;
use debwright_model::config::Config;
use debwright_model::version::Version;
use debwright_model::{Acceptance, Channel, Contents, ProjectName, Run, RunId};
use debwright_repository::Repositories;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::differences::Differences;
use super::releases::{self, Channels};
use crate::history::equivalents::Equivalents;
use crate::history::{contents, mentions};
use crate::journal::{Journal, ReleasedChange};
use crate::planning::remotes::source_and_header_mirrors;

/// The most changes to list in each direction.
const MAX_CHANGES: u32 = 1000;
/// The most accepted ABI breaks to list for each project.
const MAX_BREAKS: usize = 100;

/// The comparison of two releases.
#[derive(Serialize, Deserialize)]
pub struct Diff {
    pub project: ProjectName,
    pub from: Side,
    pub to: Side,
    /// The changes that only `to` contains.
    pub gained: ReleaseRange,
    /// The changes that only `from` contains. There are some if `to` is the older release, if
    /// `from` has a hotfix, or if `from` was withdrawn and its commits were removed from the
    /// branch.
    pub lost: ReleaseRange,
    /// The dependencies whose releases differ. `gained` and `lost` include their changes.
    pub needs: Vec<DependencyChange>,
    #[serde(flatten)]
    pub differences: Differences,
    /// Notes on the data that was missing and could not be compared.
    pub warnings: Vec<String>,
}

/// A dependency's release on each side. It is `None` on a side that lacks the dependency.
#[derive(Serialize, Deserialize)]
pub struct DependencyChange {
    pub project: ProjectName,
    pub from: Option<Version>,
    pub to: Option<Version>,
}

/// One of the two releases that are compared.
#[derive(Serialize, Deserialize)]
pub struct Side {
    pub version: Version,
    /// The channel, if the user named a channel and not a version.
    pub channel: Option<Channel>,
    /// The run that made the release, if the journal has it.
    pub run: Option<RunId>,
}

/// The changes in a range of releases.
#[derive(Default, Serialize, Deserialize)]
pub struct ReleaseRange {
    /// The number of releases in the range.
    pub releases: u32,
    /// The changes, newest first and grouped by their first ticket. Changes without a ticket come
    /// last.
    pub changes: Vec<ReleasedChange>,
    /// Whether the list is incomplete, because it was truncated or some commits were only counted.
    pub more: bool,
    pub accepted_breaks: Vec<AcceptedBreak>,
}

/// An ABI break that someone accepted for a release.
#[derive(Serialize, Deserialize)]
pub struct AcceptedBreak {
    pub project: ProjectName,
    pub release: Version,
    #[serde(flatten)]
    pub acceptance: Acceptance,
}

impl Diff {
    /// Compares two releases. Each is named by a channel or by a version in any of its forms.
    pub fn read(
        config: &Config,
        journal: &Journal,
        project: Option<&str>,
        (from, to): (&str, &str),
    ) -> Result<Self> {
        let project = releases::pick_project(config, journal, project)?;
        let side = |wanted| Side::pick(config, journal, &project, wanted);
        let from = side(from)?;
        let to = side(to)?;
        let (mut gained, mut lost) =
            ReleaseRange::between(config, journal, &project, (&from.version, &to.version))?;

        let mut needs = Vec::new();
        let mut warnings = Vec::new();
        let old = from.dependencies(config, journal, &project)?;
        let new = to.dependencies(config, journal, &project)?;
        let names: BTreeSet<_> = old.keys().chain(new.keys()).collect();
        for name in names.into_iter().filter(|name| old.get(*name) != new.get(*name)) {
            let from = old.get(name);
            let to = new.get(name);
            if let Some((from, to)) = from.zip(to) {
                let (more_gained, more_lost) =
                    ReleaseRange::between(config, journal, name, (from, to))?;
                gained.merge(more_gained);
                lost.merge(more_lost);
                for version in [from, to] {
                    if journal.release_run(name, version)?.is_none() {
                        warnings.push(not_compared(&format!("{name} {version}"), "changes"));
                    }
                }
            }
            needs.push(DependencyChange {
                project: name.clone(),
                from: from.cloned(),
                to: to.cloned(),
            });
        }

        let mut contents = |side: &Side| {
            let contents = side.contents(config, journal, &project)?;
            if let Some(warning) = side.missing_data_warning(&contents) {
                warnings.push(warning);
            }
            anyhow::Ok(contents)
        };
        let differences = Differences::between(&contents(&from)?, &contents(&to)?);
        warnings.dedup();
        Ok(Self { project, from, to, gained, lost, needs, differences, warnings })
    }

    /// Whether both sides are the same release, with the same releases of its dependencies.
    pub fn is_same_release(&self) -> bool {
        self.from.version == self.to.version && self.needs.is_empty()
    }
}

impl Side {
    /// Resolves a channel's name to its current release, or a version to that release.
    pub(crate) fn pick(
        config: &Config,
        journal: &Journal,
        project: &ProjectName,
        wanted: &str,
    ) -> Result<Self> {
        let names = Repositories::new(config).suite_names()?;
        let channel = names.iter().find(|name| name.as_str() == wanted.trim()).cloned();
        let version = match &channel {
            Some(name) => current_in(config, project, name)?.ok_or_else(|| {
                Diagnostic::usage(format!("the channel {name} has no release of {project}"))
            })?,
            None if !wanted.contains(|c: char| c.is_ascii_digit()) => {
                let names = names.iter().join(", ");
                ensure!(!names.is_empty(), Diagnostic::usage("nothing is released yet"));
                bail!(Diagnostic::usage(format!(
                    "{wanted:?} is neither a version nor a channel; the channels are: {names}"
                )))
            }
            None => releases::pick(config, journal, project, wanted)?,
        };
        Ok(Self { run: journal.release_run(project, &version)?, version, channel })
    }

    /// The releases of the project's dependencies on this side.
    ///
    /// For a version, these are the releases that it was built against. For a channel, the
    /// channel's current releases take precedence, because those are what its clients get.
    fn dependencies(
        &self,
        config: &Config,
        journal: &Journal,
        project: &ProjectName,
    ) -> Result<BTreeMap<ProjectName, Version>> {
        let mut versions = BTreeMap::new();
        if let Some(run) = self.run {
            // The list is sorted, so the current release overwrites the release of an old SONAME.
            for dependency in journal.load(run)?.subject.needs {
                versions.insert(dependency.project, dependency.version);
            }
        }
        if let Some(channel) = &self.channel {
            let names: BTreeSet<_> =
                versions.keys().chain(config.stack.dependencies_of(project)).cloned().collect();
            for name in names {
                if let Some(version) = current_in(config, &name, channel)? {
                    versions.insert(name, version);
                }
            }
        }
        Ok(versions)
    }

    /// A label for the side, such as "stable (1.0+7-1)".
    pub fn title(&self) -> String {
        match &self.channel {
            Some(channel) => format!("{channel} ({})", self.version),
            None => self.version.to_string(),
        }
    }

    /// The contents of each target, from the journal if it has them, or else from the packages.
    fn contents(
        &self,
        config: &Config,
        journal: &Journal,
        project: &ProjectName,
    ) -> Result<Vec<Contents>> {
        let recorded = self.run.map(|run| journal.contents(run)).transpose()?.unwrap_or_default();
        if !recorded.is_empty() && recorded.iter().all(|target| target.exports.is_some()) {
            return Ok(recorded);
        }
        let packages = match (Channels::read(config)?.packages(project, &self.version), self.run) {
            (Some(published), _) => published.to_vec(),
            (None, Some(run)) => journal.load(run)?.packages(),
            (None, None) => Vec::new(),
        };
        Ok(contents::read(&config.state, self.run, &packages))
    }

    /// Returns a warning that names the data that is missing for this side, if any is.
    fn missing_data_warning(&self, contents: &[Contents]) -> Option<String> {
        let mut missing = Vec::new();
        if self.run.is_none() {
            missing.push("changes");
        }
        if contents.is_empty() {
            missing.push("packages");
        }
        if contents.is_empty() || contents.iter().any(|target| target.exports.is_none()) {
            missing.push("exports, Depends");
        }
        if contents.is_empty() || contents.iter().any(|target| target.toolchain.is_none()) {
            missing.push("toolchain");
        }
        (!missing.is_empty()).then(|| not_compared(&self.version.to_string(), &missing.join(", ")))
    }
}

/// Returns the project's current version in a channel or a snapshot.
fn current_in(config: &Config, project: &ProjectName, suite: &Channel) -> Result<Option<Version>> {
    let repositories = Repositories::new(config);
    if repositories.snapshot(suite).is_none() {
        return Ok(releases::current(config, project)?.remove(suite));
    }
    Ok(repositories.listing(suite)?.current(project).map(|release| release.version.clone()))
}

fn not_compared(release: &str, missing: &str) -> String {
    format!("cannot compare what is not recorded for {release}: {missing}")
}

impl ReleaseRange {
    /// Returns the changes that only `to` contains, and the changes that only `from` contains.
    ///
    /// Both are empty if the journal lacks the run of either release.
    pub fn between(
        config: &Config,
        journal: &Journal,
        project: &ProjectName,
        (from, to): (&Version, &Version),
    ) -> Result<(Self, Self)> {
        mentions::index(config, journal, project)?;
        let runs = journal.release_run(project, from)?.zip(journal.release_run(project, to)?);
        let Some((old, new)) = runs else { return Ok((Self::default(), Self::default())) };
        let mut gained = Self::read(journal, project, (new, old))?;
        let mut lost = Self::read(journal, project, (old, new))?;
        if !gained.changes.is_empty() && !lost.changes.is_empty() {
            let old = journal.load(old)?;
            let new = journal.load(new)?;
            gained.remove_equivalents(config, &new, &old)?;
            lost.remove_equivalents(config, &old, &new)?;
        }
        Ok((gained, lost))
    }

    /// Removes the changes of the release `own` that the release `other` has as different commits,
    /// such as a cherry-picked hotfix.
    fn remove_equivalents(&mut self, config: &Config, own: &Run, other: &Run) -> Result<()> {
        let [Some(mirror), _] = source_and_header_mirrors(&config.state, &own.project) else {
            return Ok(());
        };
        let tip = |run: &Run| {
            run.subject.source_commit.as_ref()?.parse().ok().filter(|&tip| mirror.has(tip))
        };
        let Some((own_tip, other_tip)) = tip(own).zip(tip(other)) else { return Ok(()) };
        let settings = config.notes_settings(&own.project);
        let mut equivalents = Equivalents::new(&mirror, settings, other_tip, own_tip)?;

        for change in std::mem::take(&mut self.changes) {
            let commit = change.commit.parse().ok().and_then(|id| mirror.find(id));
            if !commit.map_or(Ok(false), |commit| equivalents.contain(&commit))? {
                self.changes.push(change);
            }
        }
        Ok(())
    }

    /// Returns all recorded changes that a release contains.
    pub fn up_to(journal: &Journal, project: &ProjectName, version: &Version) -> Result<Self> {
        match journal.release_run(project, version)? {
            Some(run) => Self::read(journal, project, (run, 0)),
            None => Ok(Self::default()),
        }
    }

    /// Adds the changes of a dependency.
    fn merge(&mut self, other: Self) {
        self.releases += other.releases;
        self.changes.extend(other.changes);
        self.more |= other.more || self.changes.len() > MAX_CHANGES as usize;
        self.changes.truncate(MAX_CHANGES as usize);
        group_by_ticket(&mut self.changes);
        self.accepted_breaks.extend(other.accepted_breaks);
    }

    /// Reads the changes that the release of the first run contains and that of the second lacks.
    fn read(journal: &Journal, project: &ProjectName, runs: (RunId, RunId)) -> Result<Self> {
        let (run, other) = runs;
        let (releases, unread) = journal.count_beyond(project, runs)?;
        if releases == 0 {
            return Ok(Self::default());
        }
        let mut changes = journal.changes_beyond(project, runs, MAX_CHANGES + 1)?;
        // This release was withdrawn, and the later release contains all of its changes again.
        if changes.is_empty() && run < other {
            return Ok(Self::default());
        }

        let more = unread > 0 || changes.len() > MAX_CHANGES as usize;
        changes.truncate(MAX_CHANGES as usize);
        let mut seen = BTreeSet::new();
        changes.retain(|change| seen.insert(change.commit.clone()));
        group_by_ticket(&mut changes);

        let mut accepted_breaks = Vec::new();
        for id in journal.accepted_beyond(project, runs)?.into_iter().take(MAX_BREAKS) {
            let run = journal.load(id)?;
            if let Some(acceptance) = run.findings().acceptance
                && let Some(release) = run.subject.version
            {
                accepted_breaks.push(AcceptedBreak { project: run.project, release, acceptance });
            }
        }
        Ok(Self { releases, changes, more, accepted_breaks })
    }

    /// A short description, such as "3 changes in 2 releases".
    pub fn summary(&self) -> String {
        let changes = text::counted(self.changes.len(), "change");
        let releases = text::counted(self.releases as usize, "release");
        if self.more {
            format!("{releases}, with more than these {changes}")
        } else {
            format!("{changes} in {releases}")
        }
    }

    /// Splits the changes into groups that have the same first ticket.
    pub fn by_ticket(&self) -> impl Iterator<Item = &[ReleasedChange]> {
        let ticket =
            |change: &ReleasedChange| change.tickets.first().map(|ticket| ticket.id.clone());
        self.changes.chunk_by(move |a, b| ticket(a) == ticket(b))
    }
}

/// Groups the changes by their first ticket, in the order in which the tickets first appear.
/// Changes without a ticket come last.
fn group_by_ticket(changes: &mut [ReleasedChange]) {
    let ticket = |change: &ReleasedChange| change.tickets.first().map(|ticket| ticket.id.clone());
    let order: Vec<_> = changes.iter().map(ticket).collect();
    changes.sort_by_cached_key(|change| {
        let ticket = ticket(change);
        (ticket.is_none(), order.iter().position(|other| *other == ticket))
    });
}
