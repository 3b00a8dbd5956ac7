//! Finds the commits that a channel's clients would lose if another release replaced theirs.

use std::fmt;

use anyhow::{Result, bail};
use debwright_base::error::Diagnostic;
use debwright_base::text;
use debwright_git::{CommitInfo, Mirror, Oid, Since};
use debwright_model::config::source::Branch;
use debwright_model::config::{Config, Project};
use debwright_model::version::Version;
use debwright_model::{Channel, ProjectName, Run};

use super::equivalents::Equivalents;
use crate::journal::Journal;
use crate::planning::numbering::differs_only_in_version;
use crate::planning::plan::Plan;
use crate::planning::remotes::{PathFilter, Remotes, source_and_header_mirrors};
use crate::planning::tags::{self, RecordedRelease};
use crate::session::Session;

/// How many commits a message lists.
const MAX_LISTED: usize = 20;

/// The commits that a release was made from.
struct Origin {
    source: Oid,
    /// The commit before the bump, in the version file's separate repository.
    header: Option<Oid>,
    branch: Option<Branch>,
}

/// What would happen to the commits of a channel's release if another release replaced it.
pub(crate) enum Comparison {
    /// Every commit has an equivalent, or the release was not made from git by debwright.
    NothingLost,
    /// These commits have no equivalent. Each is given as its id and summary.
    Lost(Vec<String>),
    /// The mirror lacks the commits of this release.
    MissingCommits(Version),
}

/// The replacement of a project's release in a channel.
pub(crate) struct Replacement<'a> {
    pub project: &'a ProjectName,
    pub channel: &'a Channel,
    pub old: &'a Version,
    pub new: &'a Version,
}

/// Compares the releases of one project, in its mirrors as they were last fetched.
struct Comparer<'a> {
    config: &'a Config,
    journal: &'a Journal,
    name: &'a ProjectName,
    source: Option<Mirror>,
    header: Option<Mirror>,
}

impl Replacement<'_> {
    pub(crate) fn compare(&self, config: &Config, journal: &Journal) -> Result<Comparison> {
        let comparer = Comparer::new(config, journal, self.project);
        match (comparer.origin(self.old)?, comparer.origin(self.new)?) {
            (Some(old), Some(new)) => comparer.compare(self, &old, &new),
            _ => Ok(Comparison::NothingLost),
        }
    }

    /// Fetches the project's repositories, unless the mirrors have both releases. The caller must
    /// hold the project's lock.
    pub(crate) fn fetch_if_needed(&self, session: Session, journal: &Journal) -> Result<()> {
        let Some(project) = session.config.projects.get(self.project) else { return Ok(()) };
        if project.source.is_none() || project.version.is_none() {
            return Ok(());
        }
        let comparer = Comparer::new(session.config, journal, self.project);
        for version in [self.old, self.new] {
            if comparer.origin(version)?.is_none_or(|origin| !comparer.has(&origin)) {
                return Remotes::with(session, project, |remotes| {
                    remotes.fetch()?;
                    // With a separate version file, no tag leads to the source of a release.
                    for version in [self.old, self.new] {
                        if let Some(origin) =
                            Comparer::new(session.config, journal, self.project).origin(version)?
                        {
                            remotes
                                .source
                                .remote
                                .ensure_commit(origin.source, remotes.source.branch)?;
                        }
                    }
                    Ok(())
                });
            }
        }
        Ok(())
    }

    /// Describes why the replacement has to stop, or returns `None` if it loses nothing.
    pub(crate) fn obstacle(&self, comparison: Comparison) -> Option<String> {
        let Self { project, channel, old, new } = self;
        match comparison {
            Comparison::NothingLost => None,
            Comparison::Lost(commits) => Some(format!(
                "{project} {old} in {channel} has {} with no equivalent in {new}:{}",
                text::counted(commits.len(), "commit"),
                Listed(&commits)
            )),
            Comparison::MissingCommits(version) => Some(format!(
                "the commits of {project} {version} are not available, so it is unknown whether \
                 {new} has every change of {old} in {channel}"
            )),
        }
    }
}

/// Writes each commit on an indented line.
struct Listed<'a>(&'a [String]);

impl fmt::Display for Listed<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for commit in self.0.iter().take(MAX_LISTED) {
            write!(f, "\n  {commit}")?;
        }
        match self.0.len().saturating_sub(MAX_LISTED) {
            0 => Ok(()),
            more => write!(f, "\n  and {more} more"),
        }
    }
}

/// Fails if a planned release would take a change away from its channel, and a maintenance branch
/// is involved. The main line alone is not checked, because a commit that was removed from it was
/// removed on purpose.
pub(crate) fn check_release(
    config: &Config,
    journal: &Journal,
    project: &Project,
    plan: &Plan,
) -> Result<()> {
    let Some(old_version) = &plan.channel_version else { return Ok(()) };
    let comparer = Comparer::new(config, journal, &project.name);
    let Some(old) = comparer.origin(old_version)? else { return Ok(()) };
    if old.branch.is_none() && plan.maintenance_branch.is_none() {
        return Ok(());
    }
    let new = Origin {
        source: plan.source_commit.parse()?,
        header: Some(plan.parent.parse()?),
        branch: None,
    };
    let replacement = Replacement {
        project: &project.name,
        channel: &plan.channel,
        old: old_version,
        new: &plan.version,
    };
    match replacement.obstacle(comparer.compare(&replacement, &old, &new)?) {
        Some(obstacle) => {
            bail!(Diagnostic::new(obstacle).hint("merge or cherry-pick the commits").hint(format!(
                "to release without them, run `{} --drop-changes`",
                project.line().release_command()
            )))
        }
        None => Ok(()),
    }
}

impl<'a> Comparer<'a> {
    fn new(config: &'a Config, journal: &'a Journal, name: &'a ProjectName) -> Self {
        let [source, header] = source_and_header_mirrors(&config.state, name);
        Self { config, journal, name, source, header }
    }

    /// Looks a release up in the journal, or else in the tags.
    fn origin(&self, version: &Version) -> Result<Option<Origin>> {
        let before = |bump: Option<Oid>| self.header.as_ref()?.find(bump?)?.first_parent();
        let of_run = |run: Run| {
            let bump = run.subject.commit.and_then(|id| id.parse().ok());
            let source = run.subject.source_commit?.parse().ok()?;
            Some(Origin { source, header: before(bump), branch: run.branch })
        };
        if let Some(run) = self.journal.release_run(self.name, version)?
            && let Some(origin) = of_run(self.journal.load(run)?)
        {
            return Ok(Some(origin));
        }
        for mirror in self.header.iter().chain(&self.source) {
            if let Some(RecordedRelease { source: Some(source), commit, branch, .. }) =
                RecordedRelease::of_version(mirror, self.name, version)?
            {
                return Ok(Some(Origin { source, header: before(commit), branch }));
            }
        }
        // A run that was killed just after publishing has recorded neither the release nor its tag.
        Ok(self.journal.last_run_with_version(self.name, version)?.and_then(of_run))
    }

    fn has(&self, origin: &Origin) -> bool {
        self.source.as_ref().is_some_and(|mirror| mirror.has(origin.source))
    }

    fn compare(&self, replacement: &Replacement, old: &Origin, new: &Origin) -> Result<Comparison> {
        let Some(source) = self.source.as_ref().filter(|mirror| mirror.has(old.source)) else {
            return Ok(Comparison::MissingCommits(replacement.old.clone()));
        };
        if !source.has(new.source) {
            return Ok(Comparison::MissingCommits(replacement.new.clone()));
        }
        let project = self.config.projects.get(self.name);
        let tables =
            project.and_then(|project| project.source.as_ref().zip(project.version.as_ref()));
        let (source_filter, header_filter) =
            tables.map(|(source, header)| PathFilter::of(source, header)).unwrap_or_default();

        let mut lost = self.lost_in(source, &source_filter, old.source, new.source)?;
        if let (Some(mirror), Some(old), Some(new)) = (&self.header, old.header, new.header)
            && mirror.has(new)
            && tables.is_some_and(|(source, header)| header.separate_remote(source).is_some())
        {
            lost.extend(self.lost_in(mirror, &header_filter, old, new)?);
        }
        Ok(if lost.is_empty() { Comparison::NothingLost } else { Comparison::Lost(lost) })
    }

    /// Returns the id and the summary of each commit of `old` that has no equivalent in `new`.
    fn lost_in(
        &self,
        mirror: &Mirror,
        filter: &PathFilter,
        old: Oid,
        new: Oid,
    ) -> Result<Vec<String>> {
        let mut changes = Vec::new();
        for commit in mirror.commits(Since::Commit(new), old)? {
            let commit = commit?;
            if self.is_change(mirror, filter, &commit)? {
                changes.push(commit);
            }
        }
        if changes.is_empty() {
            return Ok(Vec::new());
        }

        let settings = self.config.notes_settings(self.name);
        let mut equivalents = Equivalents::new(mirror, settings, new, old)?;
        let mut lost = Vec::new();
        for commit in changes {
            if !equivalents.contain(&commit)? {
                let message = String::from_utf8_lossy(commit.message());
                let summary = text::line(message.lines().next().unwrap_or_default(), 200);
                lost.push(format!("{:.10} {summary}", commit.id().to_string()));
            }
        }
        Ok(lost)
    }

    /// Whether a commit changes more than the version, in the paths that belong to the project.
    fn is_change(&self, mirror: &Mirror, filter: &PathFilter, commit: &CommitInfo) -> Result<bool> {
        if commit.is_merge() {
            return Ok(false);
        }
        let parent = commit.first_parent();
        let paths = mirror.changed_paths(parent, commit.id())?;
        if paths.len() <= 1 && tags::bumped_number(commit.message()).is_some() {
            return Ok(false);
        }
        let lines = self.config.projects.get(self.name).into_iter().flat_map(Project::lines);
        let tables: Vec<_> = lines.filter_map(|line| line.version.as_ref()).collect();
        Ok(paths.iter().filter(|path| filter.matches(path)).any(|path| {
            let is_version = |table| {
                parent.is_some_and(|parent| {
                    differs_only_in_version(mirror, table, path, parent, commit.id())
                })
            };
            !tables.iter().copied().any(is_version)
        }))
    }
}
