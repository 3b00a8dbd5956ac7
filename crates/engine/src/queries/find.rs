//! `find`: the first release that held a ticket, a commit or some words, and who has it now.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use debwright_base::error::Diagnostic;
use debwright_base::text;
use debwright_git::{Mirror, Oid};
use debwright_model::config::Config;
use debwright_model::notes::Ticket;
use debwright_model::version::Version;
use debwright_model::{Channel, Kind, Outcome, ProjectName, ReleaseId, RunId};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::releases;
use crate::history::mentions;
use crate::journal::{Journal, Released, Sought};
use crate::planning::remotes;

const MATCHES: u32 = 50;
const LONGEST: usize = 200;
/// As git shortens ids.
const SHORTEST_COMMIT: usize = 7;

#[derive(Serialize, Deserialize)]
pub struct Found {
    pub text: String,
    /// The oldest first.
    pub matches: Vec<Match>,
    /// Whether later changes match too.
    pub more: bool,
    /// How many commits of very large releases are on record by their number only.
    pub unsearched: u32,
}

#[derive(Serialize, Deserialize)]
pub struct Match {
    pub project: ProjectName,
    pub commit: String,
    pub author: String,
    pub summary: String,
    pub tickets: Vec<Ticket>,
    /// `None` for a commit that has been fetched, and that no release holds.
    pub release: Option<FirstRelease>,
    /// Those whose current release holds it.
    pub channels: Vec<Holder>,
    /// For a change in a dependency of the project that was named: that project's first release
    /// that was built against it.
    pub first_built_against: Option<ReleaseId>,
}

#[derive(Serialize, Deserialize)]
pub struct FirstRelease {
    pub version: Version,
    pub run: RunId,
    pub at: Timestamp,
    pub withdrawn_from: Vec<Channel>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Holder {
    pub name: Channel,
    pub version: Version,
}

impl Found {
    pub fn read(
        config: &Config,
        journal: &Journal,
        project: Option<&str>,
        text: &str,
    ) -> Result<Self> {
        ensure!(
            text.len() <= LONGEST,
            Diagnostic::usage(format!("search for at most {LONGEST} bytes"))
        );
        let text = text::line(text, LONGEST);
        let words = Vec::from_iter(text.split(' ').filter(|it| it.contains(char::is_alphanumeric)));
        ensure!(!words.is_empty(), Diagnostic::usage("name a ticket, a commit or some words"));
        let project = project.map(|it| releases::pick_project(config, journal, Some(it)));
        let project = project.transpose()?;
        mentions::index_all(config, journal)?;
        // A project's clients also get what has changed in its dependencies.
        let searched: Option<Vec<_>> =
            project.as_ref().map(|name| config.stack.dependencies_of(name).chain([name]).collect());
        let look_for = |sought| journal.find_changes(sought, searched.as_deref(), MATCHES + 1);
        let mut search = Search { config, journal, current: BTreeMap::new() };

        let (mut changes, mut matches) = (look_for(Sought::Ticket(&text))?, Vec::new());
        let id = text.to_ascii_lowercase();
        if id.len() >= SHORTEST_COMMIT && id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            changes.extend(look_for(Sought::Commit(&id))?);
            let names = config
                .projects
                .keys()
                .filter(|name| searched.as_ref().is_none_or(|only| only.contains(name)));
            for name in names.filter(|name| changes.iter().all(|it| it.project != **name)) {
                matches.extend(search.in_git(name, &id)?);
            }
        }
        if changes.is_empty() && matches.is_empty() {
            changes = look_for(Sought::Words(&words))?;
        }
        let more = changes.len() > MATCHES as usize;
        changes.truncate(MATCHES as usize);
        let mut seen = BTreeSet::new();
        changes.retain(|change| seen.insert((change.project.clone(), change.commit.clone())));
        for change in changes {
            matches.push(search.in_notes(change)?);
        }
        if let Some(dependant) = &project {
            for found in matches.iter_mut().filter(|found| found.project != *dependant) {
                found.first_built_against = search.first_built_against(dependant, found)?;
            }
        }
        Ok(Self { matches, more, unsearched: journal.unread_commits(project.as_ref())?, text })
    }

    /// Sentences on what the matches leave out.
    pub fn remarks(&self) -> Vec<String> {
        let unsearched = text::counted(self.unsearched as usize, "commit");
        let remarks = [
            (
                self.matches.is_empty(),
                format!(
                    "No release holds a change that matches {:?}. A commit takes 7 digits, and one that is not released is known only by its id, once a run has fetched it.",
                    self.text
                ),
            ),
            (self.more, "Later changes match too; add a word, or name the project.".to_owned()),
            (
                self.unsearched > 0,
                format!("Very large releases have {unsearched} that only an id finds."),
            ),
        ];
        remarks.into_iter().filter_map(|(applies, text)| applies.then_some(text)).collect()
    }
}

struct Search<'a> {
    config: &'a Config,
    journal: &'a Journal,
    /// Each project's channels, with the run of the current release if the journal has it.
    current: BTreeMap<ProjectName, Vec<(Holder, Option<RunId>)>>,
}

impl Search<'_> {
    fn in_notes(&mut self, change: Released) -> Result<Match> {
        let Released { project, run, commit, author, summary, tickets, .. } = change;
        let journal = self.journal;
        let holds = |run| journal.holds_commit(&project, run, &commit);
        let release = self.first_release(run)?;
        let channels = self.holders(&project, release.as_ref(), &holds)?;
        Ok(Match {
            project,
            commit,
            author,
            summary,
            tickets,
            release,
            channels,
            first_built_against: None,
        })
    }

    /// Notes leave out merges, bumps and commits outside `paths`, but git knows where they are.
    fn in_git(&mut self, project: &ProjectName, start: &str) -> Result<Option<Match>> {
        let mirrors = remotes::mirrors(&self.config.state, project);
        let found = mirrors.iter().find_map(|it| Some((it, it.commit_starting(start)?)));
        let Some((mirror, (commit, author, summary))) = found else { return Ok(None) };
        let journal = self.journal;
        let holds = |run| descends(journal, mirror, run, commit);
        let runs = journal.release_runs(project)?;
        let first = runs.get(runs.partition_point(|&run| !holds(run).unwrap_or(false)));
        let release = first.map(|&run| self.first_release(run)).transpose()?.flatten();
        Ok(Some(Match {
            project: project.clone(),
            commit: commit.to_string(),
            author: text::line(&text::decode(&author), 100),
            summary: text::line(&text::decode(&summary), LONGEST),
            tickets: Vec::new(),
            channels: self.holders(project, release.as_ref(), &holds)?,
            release,
            first_built_against: None,
        }))
    }

    fn first_built_against(
        &self,
        dependant: &ProjectName,
        found: &Match,
    ) -> Result<Option<ReleaseId>> {
        let Some(first) = &found.release else { return Ok(None) };
        let need = ReleaseId { project: found.project.clone(), version: first.version.clone() };
        let Some(run) = releases::first_built_against(self.journal, dependant, &need)? else {
            return Ok(None);
        };
        let version = self.journal.load(run)?.subject.version;
        Ok(version.map(|version| ReleaseId { project: dependant.clone(), version }))
    }

    fn first_release(&self, id: RunId) -> Result<Option<FirstRelease>> {
        let run = self.journal.load(id)?;
        let Some(version) = run.subject.version else { return Ok(None) };
        let mut moves = self.journal.moves_of(&run.project, &version)?;
        moves.retain(|it| it.kind == Kind::Rollback && it.outcome == Outcome::RolledBack);
        let withdrawn_from = moves.into_iter().map(|it| it.channel).collect();
        let at = run.ending.map_or(run.started_at, |ending| ending.at);
        Ok(Some(FirstRelease { version, run: id, at, withdrawn_from }))
    }

    fn holders(
        &mut self,
        project: &ProjectName,
        first: Option<&FirstRelease>,
        holds: &dyn Fn(RunId) -> Result<bool>,
    ) -> Result<Vec<Holder>> {
        if !self.current.contains_key(project) {
            let mut channels = Vec::new();
            for (name, version) in releases::current(self.config, project)? {
                let run = releases::run_of(self.journal, project, &version)?;
                channels.push((Holder { name, version }, run));
            }
            self.current.insert(project.clone(), channels);
        }
        let mut found = Vec::new();
        for (holder, run) in &self.current[project] {
            let is_later = first.is_some_and(|first| holder.version >= first.version);
            if run.map_or(Ok(is_later), holds)? {
                found.push(holder.clone());
            }
        }
        Ok(found)
    }
}

/// Whether the run's bump or its sources have the commit.
fn descends(journal: &Journal, mirror: &Mirror, run: RunId, commit: Oid) -> Result<bool> {
    let subject = journal.load(run)?.subject;
    let mut tips = [subject.commit, subject.source_commit].into_iter().flatten();
    let tip = tips.find_map(|id| id.parse().ok().filter(|&tip| mirror.has(tip)));
    tip.map_or(Ok(false), |tip| mirror.reaches(tip, commit))
}
