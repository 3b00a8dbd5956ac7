//! What has changed since the last release: whether anything has, and the commits for the notes.

use std::collections::hash_map::{Entry, HashMap};
use std::path::{Path, PathBuf};

use anyhow::Result;
use debwright_git::{Mirror, Oid, Since};
use debwright_model::config::{Config, Project};
use debwright_model::notes::{self, Notes};
use debwright_model::version::Number;
use debwright_repository::{Listing, Publication, Repositories};

use super::numbering::{build_at, is_same_but_for};
use super::remotes::{Remotes, Tips, Upstream};
use super::tags::{self, Made};
use crate::stacks::dependencies;

/// For each repository; further commits are only counted.
const MAX_READ: usize = 2000;
const MAX_FILES: usize = 50;
const MAX_MESSAGE: usize = 1 << 20;
/// All messages together.
const MAX_TEXT: usize = 32 << 20;

/// Each commit's changes, so that planning again after a lost race is quick.
pub type Seen = HashMap<Oid, Vec<PathBuf>>;

#[derive(Clone, Copy)]
pub struct Changes<'a> {
    pub config: &'a Config,
    pub project: &'a Project,
    pub remotes: &'a Remotes<'a>,
    pub tips: Tips,
}

impl Changes<'_> {
    /// Whether the tips differ from these commits in more than build numbers. A commit that is
    /// unknown, as after a force-push, counts as different.
    pub fn since(&self, source: Option<Oid>, header: Option<Oid>) -> Result<bool> {
        let differs = |upstream: &Upstream, old: Option<Oid>, tip| match old
            .filter(|&old| upstream.remote.mirror.has(old))
        {
            Some(old) => {
                anyhow::Ok(old != tip && !self.between(upstream, Some(old), tip)?.is_empty())
            }
            None => Ok(true),
        };
        let remotes = self.remotes;
        Ok(differs(remotes.header(), header, self.tips.header)?
            || (remotes.apart.is_some() && differs(&remotes.source, source, self.tips.source)?))
    }

    /// Whether the sources, the tables, the needs and the base version are still those of that release.
    pub fn are_none_since(&self, made: &Made, current: &Number) -> Result<bool> {
        // A target that has left the config is no reason for a release.
        let digests = Vec::from_iter(made.recipe.iter().flat_map(|line| line.split_whitespace()));
        Ok(self.project.targets.iter().all(|it| digests.contains(&it.recipe.digest().as_str()))
            && made.number.base == current.base
            && dependencies::current(self.config, self.project)?.is_subset(&made.needs)
            && !self.since(made.source, made.commit)?)
    }

    /// The newest release that this repository's channel has or has withdrawn. The `last` tag may be
    /// from another instance, such as one that runs with a copy of the config, and what that has
    /// released never reaches our clients.
    pub fn last_known_here(&self, last: Option<&Made>) -> Result<Option<Made>> {
        let Some(last) = last else { return Ok(None) };
        let name = &self.project.name;
        let repositories = Repositories::new(self.config);
        // The usual case needs only the channels' heads.
        let current = (self.project.channel.clone(), last.version.clone());
        for repository in repositories.all() {
            if repository.current_versions(name)?.contains(&current) {
                return Ok(Some(last.clone()));
            }
        }
        let listing = repositories.listing(&self.project.channel)?;
        let published = listing.releases(name).map(|release| &release.version);
        let known: Vec<_> =
            published.chain(listing.withdrawn(name)).filter_map(Number::of).collect();
        let mirror = &self.remotes.header().remote.mirror;
        let newest =
            tags::numbers(mirror, name)?.into_iter().rfind(|number| known.contains(number));
        newest.map_or(Ok(None), |number| Made::tagged(mirror, name, &number))
    }

    /// The paths that count and that changed in more than a build number.
    fn between(&self, upstream: &Upstream, old: Option<Oid>, new: Oid) -> Result<Vec<PathBuf>> {
        let mirror = &upstream.remote.mirror;
        let mut paths = mirror.changed_paths(old, new)?;
        paths.retain(|path| {
            upstream.counts(path)
                && !old.is_some_and(|old| self.only_numbers(upstream, path, old, new))
        });
        Ok(paths)
    }

    /// The numbers of every project whose header this is are masked, or two projects in one
    /// repository would take each other's bumps for changes for ever.
    fn only_numbers(&self, upstream: &Upstream, path: &Path, old: Oid, new: Oid) -> bool {
        let mirror = &upstream.remote.mirror;
        let headers = self.config.projects.values().filter_map(|project| {
            let header = project.version.as_ref()?;
            let (_, places) = header.places().filter(|(file, _)| *file == path)?;
            let url = header.url.as_ref().or(project.source.as_ref().map(|source| &source.url))?;
            // One repository may have several addresses; its tags tell who releases from it.
            let is_tagged =
                || tags::numbers(mirror, &project.name).is_ok_and(|all| !all.is_empty());
            (url == upstream.url || is_tagged()).then_some(places)
        });
        let places =
            Vec::from_iter(headers.flat_map(|it| [it.build].into_iter().chain(it.revision)));
        is_same_but_for(mirror, &places, path, old, new)
    }

    /// The release that the channel's clients have: this project's, or that of a project which has
    /// left the config and had the same header. Else the last one that was not withdrawn from them.
    fn clients_release(&self, listing: &Listing) -> Result<Option<Made>> {
        let (mirror, name) = (&self.remotes.header().remote.mirror, &self.project.name);
        let header = self.project.header()?;
        let mut found = Vec::new();
        for publications in listing.publications.chunk_by(|a, b| a.project == b.project) {
            let Some(Publication { project, release, .. }) = publications.last() else { continue };
            let Some(number) = Number::of(&release.version) else { continue };
            if project == name {
                let tagged = Made::tagged(mirror, name, &number)?;
                found.extend(tagged.map_or_else(
                    || Made::bumped(mirror, self.tips.header, name, &number),
                    |made| Ok(Some(made)),
                )?);
            } else if !self.config.projects.contains_key(project) {
                let is_our_number = |made: &Made| {
                    made.commit.and_then(|commit| build_at(mirror, commit, header))
                        == Some(number.build)
                };
                found.extend(Made::tagged(mirror, project, &number)?.filter(is_our_number));
            }
        }
        if let Some(newest) = found.into_iter().max_by_key(|made| made.number.counters()) {
            return Ok(Some(newest));
        }
        let withdrawn: Vec<_> = listing.withdrawn(name).filter_map(Number::of).collect();
        let last =
            tags::numbers(mirror, name)?.into_iter().rfind(|number| !withdrawn.contains(number));
        last.map_or(Ok(None), |number| Made::tagged(mirror, name, &number))
    }

    /// All that is new to the channel's clients.
    pub fn notes(&self, listing: &Listing, seen: &mut Seen) -> Result<Notes> {
        let last = self.clients_release(listing)?;
        let last = last.as_ref();
        let (remotes, tips) = (self.remotes, self.tips);
        let mirror = &remotes.header().remote.mirror;
        let start = match last.and_then(|last| last.commit) {
            Some(commit) => Some(commit),
            None => last_bump(mirror, tips.header, self.project)?,
        };
        let mut ranges = Vec::new();
        if remotes.apart.is_some() {
            let since = match (last.and_then(|last| last.source), start) {
                (Some(source), _) if remotes.source.remote.mirror.has(source) => {
                    Since::Commit(source)
                }
                (_, Some(start)) => Since::Time(mirror.time(start)?),
                (_, None) => Since::Start,
            };
            ranges.push((&remotes.source, since, tips.source));
        }
        ranges.push((remotes.header(), start.map_or(Since::Start, Since::Commit), tips.header));

        let (mut commits, mut unread, mut text) = (Vec::new(), 0, 0);
        for (upstream, since, tip) in ranges {
            for (index, commit) in upstream.remote.mirror.commits(since, tip)?.enumerate() {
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
                        new.insert(self.between(upstream, commit.first_parent(), commit.id())?)
                    }
                };
                if !paths.is_empty() {
                    let (author, message) = upstream.remote.author_and_message(&commit)?;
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

/// The newest commit that changed the build number before the project's first release. Its own
/// bumps do not count: no client has those releases.
fn last_bump(mirror: &Mirror, tip: Oid, project: &Project) -> Result<Option<Oid>> {
    let config = project.header()?;
    let Some(file) = &config.file else { return Ok(None) };
    // A squash may have dropped the trailers of a bump that went through review.
    let mut reserved = Vec::new();
    for aside in mirror.aside_tips(&project.name) {
        for commit in mirror.commits(Since::Commit(tip), aside)? {
            reserved.extend(tags::bumped_number(commit?.message()).map(|number| number.build));
        }
    }
    for commit in mirror.commits(Since::Start, tip)? {
        let commit = commit?;
        let counts = !commit.is_merge() && !tags::is_bump_of(&project.name, commit.message());
        let Some(parent) = commit.first_parent().filter(|_| counts) else {
            continue;
        };
        if mirror.identity(commit.id(), file)? != mirror.identity(parent, file)?
            && let (Some(old), Some(new)) =
                (build_at(mirror, parent, config), build_at(mirror, commit.id(), config))
            && old != new
            && !reserved.contains(&new)
        {
            return Ok(Some(commit.id()));
        }
    }
    Ok(None)
}
