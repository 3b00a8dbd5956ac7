//! What has changed since the last release: whether anything has, and the commits for the notes.

use std::collections::hash_map::{Entry, HashMap};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::repositories::{Repositories, Side, Tips};
use super::tags::{LastRelease, build_at};
use crate::config::source::Header;
use crate::config::{Config, Project};
use crate::git::{Mirror, Oid, Since};
use crate::notes::{self, Notes};
use crate::version::header::{HeaderFile, MAX_SIZE};

/// For each repository; further commits are only counted.
const MAX_READ: usize = 2000;
const MAX_FILES: usize = 50;
const MAX_MESSAGE: usize = 1 << 20;
/// All messages together.
const MAX_TEXT: usize = 32 << 20;

/// Each commit's changes, so that planning again after a lost race is quick.
pub type Seen = HashMap<Oid, Vec<PathBuf>>;

pub struct Changes<'a> {
    pub config: &'a Config,
    pub project: &'a Project,
    pub repositories: &'a Repositories<'a>,
    pub tips: Tips,
}

impl Changes<'_> {
    /// Whether the tips differ from these commits in more than build numbers. A commit that is
    /// unknown, as after a force-push, counts as different.
    pub fn since(&self, source: Option<Oid>, header: Option<Oid>) -> Result<bool> {
        let differs = |side: &Side, old: Option<Oid>, tip| match old
            .filter(|&old| side.remote.mirror.has(old))
        {
            Some(old) => anyhow::Ok(old != tip && !self.between(side, Some(old), tip)?.is_empty()),
            None => Ok(true),
        };
        let repositories = self.repositories;
        Ok(differs(repositories.header(), header, self.tips.header)?
            || (repositories.apart.is_some()
                && differs(&repositories.source, source, self.tips.source)?))
    }

    /// The paths that count and that changed in more than a build number.
    fn between(&self, side: &Side, old: Option<Oid>, new: Oid) -> Result<Vec<PathBuf>> {
        let mirror = &side.remote.mirror;
        let mut paths = mirror.changed_paths(old, new)?;
        paths.retain(|path| {
            side.counts(path) && !old.is_some_and(|old| self.only_numbers(mirror, path, old, new))
        });
        Ok(paths)
    }

    /// Every project's numbers are masked, or two projects in one repository would take each
    /// other's bumps for changes for ever.
    fn only_numbers(&self, mirror: &Mirror, path: &Path, old: Oid, new: Oid) -> bool {
        let headers = self
            .config
            .projects
            .values()
            .filter_map(|project| project.version.as_ref())
            .filter(|header| *header.file == *path);
        let macros = headers
            .flat_map(|header| std::iter::once(&header.build_macro).chain(&header.revision_macro));
        let mut names: Vec<&str> = macros.map(|name| name.as_str()).collect();
        names.sort_unstable();
        names.dedup();
        let masked = |commit| {
            let (_, mode) = mirror.identity(commit, path).ok()??;
            let bytes = mirror.file(commit, path, MAX_SIZE).ok()??;
            Some((mode, HeaderFile { path, bytes: &bytes }.masked(&names)))
        };
        !names.is_empty() && masked(old).is_some_and(|before| Some(before) == masked(new))
    }

    pub fn notes(&self, last: Option<&LastRelease>, seen: &mut Seen) -> Result<Notes> {
        let (repositories, tips) = (self.repositories, self.tips);
        let mirror = &repositories.header().remote.mirror;
        let start = match last.and_then(|last| last.commit) {
            Some(commit) => Some(commit),
            None => last_bump(mirror, tips.header, self.project.header()?)?,
        };
        let mut ranges = Vec::new();
        if repositories.apart.is_some() {
            let since = match (last.and_then(|last| last.source), start) {
                (Some(source), _) if repositories.source.remote.mirror.has(source) => {
                    Since::Commit(source)
                }
                (_, Some(start)) => Since::Time(mirror.time(start)?),
                (_, None) => Since::Start,
            };
            ranges.push((&repositories.source, since, tips.source));
        }
        ranges.push((
            repositories.header(),
            start.map_or(Since::Start, Since::Commit),
            tips.header,
        ));

        let (mut commits, mut unread, mut text) = (Vec::new(), 0, 0);
        for (side, since, tip) in ranges {
            for (index, commit) in side.remote.mirror.commits(since, tip)?.enumerate() {
                let commit = commit?;
                if commit.is_merge() {
                    continue;
                }
                if index >= MAX_READ || text > MAX_TEXT {
                    unread += 1;
                    continue;
                }
                let paths = match seen.entry(commit.id()) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => {
                        new.insert(self.between(side, commit.first_parent(), commit.id())?)
                    }
                };
                if !paths.is_empty() {
                    let (author, message) = side.remote.author_and_message(&commit)?;
                    let message = &message[..message.len().min(MAX_MESSAGE)];
                    text += message.len();
                    commits.push(notes::Commit {
                        id: commit.id().to_string(),
                        author,
                        message: message.to_vec(),
                        files: paths
                            .iter()
                            .take(MAX_FILES)
                            .map(|path| path.display().to_string())
                            .collect(),
                        more_files: paths.len().saturating_sub(MAX_FILES),
                    });
                }
            }
        }
        Ok(Notes::new(commits.into_iter(), unread, &self.project.notes))
    }
}

/// The newest commit, by anyone, that changed the build number.
fn last_bump(mirror: &Mirror, tip: Oid, config: &Header) -> Result<Option<Oid>> {
    for commit in mirror.commits(Since::Start, tip)? {
        let commit = commit?;
        let Some(parent) = commit.first_parent().filter(|_| !commit.is_merge()) else {
            continue;
        };
        if mirror.identity(commit.id(), &config.file)? != mirror.identity(parent, &config.file)?
            && let (Some(old), Some(new)) =
                (build_at(mirror, parent, config), build_at(mirror, commit.id(), config))
            && old != new
        {
            return Ok(Some(commit.id()));
        }
    }
    Ok(None)
}
