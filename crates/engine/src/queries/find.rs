//! `find`: finds the first release that contains a ticket, a commit or some words, and the channels
//! that currently have the change.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use debwright_base::error::Diagnostic;
use debwright_base::text;
use debwright_git::{Mirror, Oid};
use debwright_model::config::Config;
use debwright_model::config::source::Branch;
use debwright_model::notes::Ticket;
use debwright_model::version::Version;
use debwright_model::{Channel, Kind, Outcome, ProjectName, ReleaseId, Run, RunId};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::releases;
use crate::history::equivalents::Equivalents;
use crate::history::mentions;
use crate::journal::{ChangeQuery, Journal, ReleasedChange};
use crate::planning::remotes;

const MAX_MATCHES: u32 = 50;
/// The length limit of the search text and of a summary, in bytes.
const MAX_TEXT: usize = 200;
/// The length to which git abbreviates commit IDs by default.
const MIN_COMMIT_ID: usize = 7;

/// The result of a search.
#[derive(Serialize, Deserialize)]
pub struct SearchResult {
    /// The text that was searched for.
    pub text: String,
    /// The matching changes, oldest first.
    pub matches: Vec<Match>,
    /// Whether later changes match too.
    pub more: bool,
    /// The number of commits that could not be searched. For a very large release, the journal
    /// only counts the commits beyond a limit.
    pub unsearched: u32,
}

/// A change that matches the search.
#[derive(Serialize, Deserialize)]
pub struct Match {
    pub project: ProjectName,
    pub commit: String,
    pub author: String,
    pub summary: String,
    pub tickets: Vec<Ticket>,
    /// The first release with the change. It is `None` for a fetched commit that is not released.
    pub release: Option<FirstRelease>,
    /// The channels whose current release contains the change, or a copy of it from another branch.
    pub channels: Vec<ChannelRelease>,
    /// If the change is in a dependency of the named project, the named project's first release
    /// that was built against the change.
    pub first_built_against: Option<ReleaseId>,
}

/// The release in which a change first appeared.
#[derive(Serialize, Deserialize)]
pub struct FirstRelease {
    pub version: Version,
    pub run: RunId,
    pub at: Timestamp,
    pub withdrawn_from: Vec<Channel>,
}

/// A channel, with its current release of a project.
#[derive(Clone, Serialize, Deserialize)]
pub struct ChannelRelease {
    pub name: Channel,
    pub version: Version,
}

impl SearchResult {
    /// Searches for the text as a ticket and as a commit ID, and as words if neither matches.
    pub fn read(
        config: &Config,
        journal: &Journal,
        project: Option<&str>,
        text: &str,
    ) -> Result<Self> {
        ensure!(
            text.len() <= MAX_TEXT,
            Diagnostic::usage(format!("the search text must be at most {MAX_TEXT} bytes long"))
        );
        let text = text::line(text, MAX_TEXT);
        let words: Vec<_> =
            text.split(' ').filter(|word| word.contains(char::is_alphanumeric)).collect();
        ensure!(
            !words.is_empty(),
            Diagnostic::usage("there is nothing to search for")
                .hint("name a ticket, a commit or some words")
        );

        let project = match project {
            Some(name) => Some(releases::pick_project(config, journal, Some(name))?),
            None => None,
        };
        mentions::index_all(config, journal)?;
        // Search the dependencies too, because their changes also reach the project's clients.
        let searched: Option<Vec<_>> =
            project.as_ref().map(|name| config.stack.dependencies_of(name).chain([name]).collect());
        let find_changes =
            |search_for| journal.find_changes(search_for, searched.as_deref(), MAX_MATCHES + 1);
        let mut search = Search { config, journal, current: BTreeMap::new() };

        let mut changes = find_changes(ChangeQuery::Ticket(&text))?;
        let mut matches = Vec::new();
        let id = text.to_ascii_lowercase();
        if id.len() >= MIN_COMMIT_ID && id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            changes.extend(find_changes(ChangeQuery::Commit(&id))?);
            for name in config.projects.keys() {
                let is_searched = searched.as_ref().is_none_or(|names| names.contains(&name));
                let is_in_notes = changes.iter().any(|change| change.project == *name);
                if is_searched
                    && !is_in_notes
                    && let Some(found) = search.in_git(name, &id)?
                {
                    matches.push(found);
                }
            }
        }
        if changes.is_empty() && matches.is_empty() {
            changes = find_changes(ChangeQuery::Words(&words))?;
        }

        let more = changes.len() > MAX_MATCHES as usize;
        changes.truncate(MAX_MATCHES as usize);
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
        Ok(Self { matches, more, unsearched: journal.unindexed_commits(project.as_ref())?, text })
    }

    /// Returns sentences that explain what the list of matches leaves out.
    pub fn remarks(&self) -> Vec<String> {
        let mut remarks = Vec::new();
        if self.matches.is_empty() {
            remarks.push(format!(
                "No release contains a change that matches {:?}. A commit ID needs at least 7 \
                 digits. An unreleased commit can only be found by its ID, after a run has \
                 fetched it.",
                self.text
            ));
        }
        if self.more {
            remarks.push("Later changes match too; add a word, or name the project.".to_owned());
        }
        if self.unsearched > 0 {
            let commits = text::counted(self.unsearched as usize, "commit");
            remarks
                .push(format!("Very large releases have {commits} that can only be found by ID."));
        }
        remarks
    }
}

/// Turns changes into matches by looking up their releases and channels.
struct Search<'a> {
    config: &'a Config,
    journal: &'a Journal,
    /// A cache of each project's channels, with the current release's run if the journal has it.
    current: BTreeMap<ProjectName, Vec<(ChannelRelease, Option<RunId>)>>,
}

impl Search<'_> {
    /// Builds the match for a change that the release notes list.
    fn in_notes(&mut self, change: ReleasedChange) -> Result<Match> {
        let ReleasedChange { project, run, commit, author, summary, tickets, .. } = change;
        let journal = self.journal;
        let config = self.config;
        let branch = journal.load(run)?.branch;
        let contains_change = |other| {
            Ok(journal.contains_commit(&project, other, &commit)?
                || has_copy(config, &journal.load(other)?, branch.as_ref(), &commit)?)
        };
        let release = self.first_release(run)?;
        let channels = self.channels_with_change(&project, release.as_ref(), &contains_change)?;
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

    /// Looks for a commit in the git mirrors by the start of its ID.
    ///
    /// This finds the commits that the notes leave out: merges, bumps and commits outside `paths`.
    fn in_git(&mut self, project: &ProjectName, id_prefix: &str) -> Result<Option<Match>> {
        let mirrors = remotes::mirrors(&self.config.state, project);
        let found =
            mirrors.iter().find_map(|mirror| Some((mirror, mirror.find_by_prefix(id_prefix)?)));
        let Some((mirror, (commit, author, summary))) = found else { return Ok(None) };
        let journal = self.journal;
        let contains_change = |run| run_contains_commit(journal, mirror, run, commit);
        let mut first_runs = Vec::new();
        for line in journal.lines_of(project)? {
            let runs = journal.release_runs(&line)?;
            first_runs.extend(
                runs.get(runs.partition_point(|&run| !contains_change(run).unwrap_or(false)))
                    .copied(),
            );
        }
        let first = first_runs.into_iter().min().map(|run| journal.load(run)).transpose()?;
        let release = first
            .as_ref()
            .and_then(|run| run.id)
            .map(|run| self.first_release(run))
            .transpose()?
            .flatten();

        let config = self.config;
        let branch = first.and_then(|run| run.branch);
        let contains_change = |other| {
            Ok(contains_change(other)?
                || has_copy(config, &journal.load(other)?, branch.as_ref(), &commit.to_string())?)
        };
        Ok(Some(Match {
            project: project.clone(),
            commit: commit.to_string(),
            author: text::line(&text::decode(&author), 100),
            summary: text::line(&text::decode(&summary), MAX_TEXT),
            tickets: Vec::new(),
            channels: self.channels_with_change(project, release.as_ref(), &contains_change)?,
            release,
            first_built_against: None,
        }))
    }

    /// The dependant's first release that was built against the change.
    fn first_built_against(
        &self,
        dependant: &ProjectName,
        found: &Match,
    ) -> Result<Option<ReleaseId>> {
        let Some(first) = &found.release else { return Ok(None) };
        let dependency =
            ReleaseId { project: found.project.clone(), version: first.version.clone() };
        let Some(run) = releases::first_built_against(self.journal, dependant, &dependency)? else {
            return Ok(None);
        };
        let version = self.journal.load(run)?.subject.version;
        Ok(version.map(|version| ReleaseId { project: dependant.clone(), version }))
    }

    fn first_release(&self, id: RunId) -> Result<Option<FirstRelease>> {
        let run = self.journal.load(id)?;
        let Some(version) = run.subject.version else { return Ok(None) };
        let withdrawn_from = self
            .journal
            .operations_of(&run.project, &version)?
            .into_iter()
            .filter(|report| report.kind == Kind::Rollback && report.outcome == Outcome::RolledBack)
            .map(|report| report.channel)
            .collect();
        let at = run.ending.map_or(run.started_at, |ending| ending.at);
        Ok(Some(FirstRelease { version, run: id, at, withdrawn_from }))
    }

    /// The channels whose current release contains a change.
    ///
    /// `contains_change` decides that for the release of a run. A release that has no run in the
    /// journal is assumed to contain the change if its version is at least that of `first`.
    fn channels_with_change(
        &mut self,
        project: &ProjectName,
        first: Option<&FirstRelease>,
        contains_change: &dyn Fn(RunId) -> Result<bool>,
    ) -> Result<Vec<ChannelRelease>> {
        if !self.current.contains_key(project) {
            let mut channels = Vec::new();
            for (name, version) in releases::current(self.config, project)? {
                let run = self.journal.release_run(project, &version)?;
                channels.push((ChannelRelease { name, version }, run));
            }
            self.current.insert(project.clone(), channels);
        }

        let mut channels = Vec::new();
        for (channel, run) in &self.current[project] {
            let has_change = match *run {
                Some(run) => contains_change(run)?,
                None => first.is_some_and(|first| channel.version >= first.version),
            };
            if has_change {
                channels.push(channel.clone());
            }
        }
        Ok(channels)
    }
}

/// Whether a release has an equivalent of a commit from another line, such as a cherry-picked fix.
/// `branch` is the commit's maintenance branch.
fn has_copy(config: &Config, release: &Run, branch: Option<&Branch>, commit: &str) -> Result<bool> {
    let Some(tip) = &release.subject.source_commit else { return Ok(false) };
    if release.branch.as_ref() == branch {
        return Ok(false);
    }
    let tip: Oid = tip.parse()?;
    let [Some(mirror), _] = remotes::source_and_header_mirrors(&config.state, &release.project)
    else {
        return Ok(false);
    };
    let Some(commit) = mirror.find(commit.parse()?) else { return Ok(false) };
    if !mirror.has(tip) {
        return Ok(false);
    }
    let settings = config.notes_settings(&release.project);
    Ok(mirror.reaches(tip, commit.id())?
        || Equivalents::new(&mirror, settings, tip, commit.id())?.contain(&commit)?)
}

/// Whether the commit is an ancestor of the run's bump commit or of its source commit.
fn run_contains_commit(
    journal: &Journal,
    mirror: &Mirror,
    run: RunId,
    commit: Oid,
) -> Result<bool> {
    let subject = journal.load(run)?.subject;
    let mut tips = [subject.commit, subject.source_commit].into_iter().flatten();
    let tip = tips.find_map(|id| id.parse().ok().filter(|&tip| mirror.has(tip)));
    match tip {
        Some(tip) => mirror.reaches(tip, commit),
        None => Ok(false),
    }
}
