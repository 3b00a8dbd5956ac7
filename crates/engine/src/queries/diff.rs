//! `diff`: what one release has over another.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use debwright_base::error::Diagnostic;
use debwright_base::text;
use debwright_model::config::Config;
use debwright_model::version::Version;
use debwright_model::{Acceptance, Channel, Contents, ProjectName, RunId};
use debwright_repository::Repositories;
use serde::{Deserialize, Serialize};

use super::differences::Differences;
use super::releases::{self, Channels};
use crate::history::{contents, mentions};
use crate::journal::{Journal, Released};

const CHANGES: u32 = 1000;
const BREAKS: usize = 100;

#[derive(Serialize, Deserialize)]
pub struct Diff {
    pub project: ProjectName,
    pub from: Side,
    pub to: Side,
    /// What `to` has, and `from` lacks.
    pub gained: Stretch,
    /// The other way round: if `to` is the older one, or `from` was withdrawn and its commits too.
    pub lost: Stretch,
    /// The dependencies whose releases differ. `gained` and `lost` include their changes.
    pub needs: Vec<NeedChange>,
    #[serde(flatten)]
    pub differences: Differences,
    /// What could not be compared.
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct NeedChange {
    pub project: ProjectName,
    pub from: Option<Version>,
    pub to: Option<Version>,
}

#[derive(Serialize, Deserialize)]
pub struct Side {
    pub version: Version,
    /// The one that it was named by.
    pub channel: Option<Channel>,
    pub run: Option<RunId>,
}

/// Some releases' changes.
#[derive(Default, Serialize, Deserialize)]
pub struct Stretch {
    pub releases: u32,
    /// Those with the same first ticket are together, the newest first; those without one are last.
    pub changes: Vec<Released>,
    /// Whether there are older changes than these, or some that were only counted.
    pub more: bool,
    pub accepted_breaks: Vec<AcceptedBreak>,
}

#[derive(Serialize, Deserialize)]
pub struct AcceptedBreak {
    pub project: ProjectName,
    pub release: Version,
    #[serde(flatten)]
    pub acceptance: Acceptance,
}

impl Diff {
    pub fn read(
        config: &Config,
        journal: &Journal,
        project: Option<&str>,
        (from, to): (&str, &str),
    ) -> Result<Self> {
        let project = releases::pick_project(config, journal, project)?;
        let side = |wanted| Side::pick(config, journal, &project, wanted);
        let (from, to) = (side(from)?, side(to)?);
        let (mut gained, mut lost) =
            Stretch::between(config, journal, &project, (&from.version, &to.version))?;

        let (mut needs, mut warnings) = (Vec::new(), Vec::new());
        let old = from.dependencies(config, journal, &project)?;
        let new = to.dependencies(config, journal, &project)?;
        let names: BTreeSet<_> = old.keys().chain(new.keys()).collect();
        for name in names.into_iter().filter(|name| old.get(*name) != new.get(*name)) {
            let (from, to) = (old.get(name), new.get(name));
            if let Some((from, to)) = from.zip(to) {
                let (more_gained, more_lost) = Stretch::between(config, journal, name, (from, to))?;
                gained.merge(more_gained);
                lost.merge(more_lost);
                for version in [from, to] {
                    if releases::run_of(journal, name, version)?.is_none() {
                        warnings.push(format!(
                            "not on record for {name} {version}, and so not compared: changes"
                        ));
                    }
                }
            }
            needs.push(NeedChange { project: name.clone(), from: from.cloned(), to: to.cloned() });
        }
        let mut contents = |side: &Side| {
            let contents = side.contents(config, journal, &project)?;
            warnings.extend(side.gaps(&contents));
            anyhow::Ok(contents)
        };
        let differences = Differences::between(&contents(&from)?, &contents(&to)?);
        warnings.dedup();
        Ok(Self { project, from, to, gained, lost, needs, differences, warnings })
    }

    pub fn is_same_release(&self) -> bool {
        self.from.version == self.to.version && self.needs.is_empty()
    }
}

impl Side {
    fn pick(
        config: &Config,
        journal: &Journal,
        project: &ProjectName,
        wanted: &str,
    ) -> Result<Self> {
        let names = Repositories::new(config).channel_names()?;
        let channel = names.iter().find(|name| name.as_str() == wanted.trim()).cloned();
        let version = match &channel {
            Some(name) => releases::current(config, project)?.remove(name).ok_or_else(|| {
                Diagnostic::usage(format!("the channel {name} offers no release of {project}"))
            })?,
            None if !wanted.contains(|c: char| c.is_ascii_digit()) => {
                let names = Vec::from_iter(names.iter().map(Channel::as_str)).join(", ");
                ensure!(!names.is_empty(), Diagnostic::usage("nothing is released yet"));
                bail!(Diagnostic::usage(format!(
                    "{wanted:?} is neither a version nor a channel; the channels are: {names}"
                )))
            }
            None => releases::pick(config, journal, project, wanted)?,
        };
        Ok(Self { run: releases::run_of(journal, project, &version)?, version, channel })
    }

    /// The releases that the project was built against. A channel's clients get that channel's own.
    fn dependencies(
        &self,
        config: &Config,
        journal: &Journal,
        project: &ProjectName,
    ) -> Result<BTreeMap<ProjectName, Version>> {
        let built_against =
            self.run.map(|run| journal.load(run)).transpose()?.map(|run| run.subject.needs);
        // They are sorted, so of an old SONAME's release and the current one, the current one stays.
        let mut found: BTreeMap<_, _> =
            built_against.into_iter().flatten().map(|need| (need.project, need.version)).collect();
        if let Some(channel) = &self.channel {
            let names: BTreeSet<_> =
                found.keys().chain(config.stack.dependencies_of(project)).cloned().collect();
            for name in names {
                found.extend(
                    releases::current(config, &name)?
                        .remove(channel)
                        .map(|version| (name, version)),
                );
            }
        }
        Ok(found)
    }

    /// Such as "stable (1.0+7-1)".
    pub fn title(&self) -> String {
        match &self.channel {
            Some(channel) => format!("{channel} ({})", self.version),
            None => self.version.to_string(),
        }
    }

    fn contents(
        &self,
        config: &Config,
        journal: &Journal,
        project: &ProjectName,
    ) -> Result<Vec<Contents>> {
        let recorded = self.run.map(|run| journal.contents(run)).transpose()?.unwrap_or_default();
        if !recorded.is_empty() && recorded.iter().all(|it| it.exports.is_some()) {
            return Ok(recorded);
        }
        let packages = match (Channels::read(config)?.packages(project, &self.version), self.run) {
            (Some(offered), _) => offered.to_vec(),
            (None, Some(run)) => journal.load(run)?.packages(),
            (None, None) => Vec::new(),
        };
        Ok(contents::read(&config.state, self.run, &packages))
    }

    fn gaps(&self, contents: &[Contents]) -> Option<String> {
        let lacks =
            |is_gone: fn(&Contents) -> bool| contents.is_empty() || contents.iter().any(is_gone);
        let gaps = [
            (self.run.is_none(), "changes"),
            (contents.is_empty(), "packages"),
            (lacks(|it| it.exports.is_none()), "exports, Depends"),
            (lacks(|it| it.toolchain.is_none()), "toolchain"),
        ];
        let gaps = Vec::from_iter(gaps.into_iter().filter_map(|(is, what)| is.then_some(what)));
        (!gaps.is_empty()).then(|| {
            format!("not on record for {}, and so not compared: {}", self.version, gaps.join(", "))
        })
    }
}

impl Stretch {
    /// What a project's release `to` has over `from`, and the other way round.
    pub fn between(
        config: &Config,
        journal: &Journal,
        project: &ProjectName,
        (from, to): (&Version, &Version),
    ) -> Result<(Self, Self)> {
        mentions::index(config, journal, project)?;
        let runs =
            releases::run_of(journal, project, from)?.zip(releases::run_of(journal, project, to)?);
        let Some((old, new)) = runs else { return Ok(Default::default()) };
        Ok((Self::read(journal, project, (new, old))?, Self::read(journal, project, (old, new))?))
    }

    /// All that a release holds.
    pub fn up_to(journal: &Journal, project: &ProjectName, version: &Version) -> Result<Self> {
        let run = releases::run_of(journal, project, version)?;
        run.map_or(Ok(Self::default()), |run| Self::read(journal, project, (run, 0)))
    }

    fn merge(&mut self, other: Self) {
        self.releases += other.releases;
        self.changes.extend(other.changes);
        self.more |= other.more || self.changes.len() > CHANGES as usize;
        self.changes.truncate(CHANGES as usize);
        group_by_ticket(&mut self.changes);
        self.accepted_breaks.extend(other.accepted_breaks);
    }

    fn read(journal: &Journal, project: &ProjectName, runs: (RunId, RunId)) -> Result<Self> {
        let (releases, unread) = journal.count_beyond(project, runs)?;
        if releases == 0 {
            return Ok(Self::default());
        }
        let mut changes = journal.changes_beyond(project, runs, CHANGES + 1)?;
        // A later release has listed all of this withdrawn one's changes anew.
        if changes.is_empty() && runs.0 < runs.1 {
            return Ok(Self::default());
        }
        let more = unread > 0 || changes.len() > CHANGES as usize;
        changes.truncate(CHANGES as usize);
        let mut seen = BTreeSet::new();
        changes.retain(|change| seen.insert(change.commit.clone()));
        group_by_ticket(&mut changes);
        let mut accepted_breaks = Vec::new();
        for id in journal.accepted_beyond(project, runs)?.into_iter().take(BREAKS) {
            let run = journal.load(id)?;
            let found = run.findings().acceptance.zip(run.subject.version);
            if let Some((acceptance, release)) = found {
                accepted_breaks.push(AcceptedBreak { project: run.project, release, acceptance });
            }
        }
        Ok(Self { releases, changes, more, accepted_breaks })
    }

    /// Such as "3 changes in 2 releases".
    pub fn summary(&self) -> String {
        let changes = text::counted(self.changes.len(), "change");
        let releases = text::counted(self.releases as usize, "release");
        if self.more {
            format!("{releases}, with more than these {changes}")
        } else {
            format!("{changes} in {releases}")
        }
    }

    /// Each first ticket's changes.
    pub fn by_ticket(&self) -> impl Iterator<Item = &[Released]> {
        let ticket = |change: &Released| change.tickets.first().map(|it| it.id.clone());
        self.changes.chunk_by(move |a, b| ticket(a) == ticket(b))
    }
}

/// Keeps the order in which the first tickets appear, and puts the changes without one last.
fn group_by_ticket(changes: &mut [Released]) {
    let ticket = |change: &Released| change.tickets.first().map(|ticket| ticket.id.clone());
    let order: Vec<_> = changes.iter().map(ticket).collect();
    changes.sort_by_cached_key(|change| {
        let ticket = ticket(change);
        (ticket.is_none(), order.iter().position(|other| *other == ticket))
    });
}
