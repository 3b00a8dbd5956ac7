//! Finds out whether anything has changed since the last release, and collects the commits for the
//! release notes.

use std::collections::hash_map::{Entry, HashMap};
use std::path::{Path, PathBuf};

use anyhow::Result;
use debwright_git::{Mirror, Oid, Since};
use debwright_model::config::{Config, Project};
use debwright_model::notes::{self, Notes};
use debwright_model::version::{Number, Stage, Version};
use debwright_repository::{Listing, Publication, Repositories};
use itertools::Itertools;

use super::maintenance;
use super::numbering::{build_at, is_same_except};
use super::remotes::{Remotes, Tips, Upstream};
use super::tags::{self, RecordedRelease};
use crate::queries::releases::Channels;
use crate::stacks::dependencies;

/// The most commits that are read from each repository. Further commits are only counted.
const MAX_READ: usize = 2000;
const MAX_FILES: usize = 50;
const MAX_MESSAGE: usize = 1 << 20;
/// The size limit for all commit messages together.
const MAX_TEXT: usize = 32 << 20;

/// The paths that each commit changes. They are cached so that planning again after a lost race is
/// quick.
pub type ChangedPathsCache = HashMap<Oid, Vec<PathBuf>>;

/// Compares the tips of a project's branches with earlier commits.
#[derive(Clone, Copy)]
pub struct Changes<'a> {
    pub config: &'a Config,
    pub project: &'a Project,
    pub remotes: &'a Remotes<'a>,
    pub tips: Tips,
}

impl Changes<'_> {
    /// Whether the tips differ from these commits in more than build numbers. An unknown commit,
    /// for example after a force-push, counts as different.
    pub fn since(&self, source: Option<Oid>, header: Option<Oid>) -> Result<bool> {
        let differs = |upstream: &Upstream, old: Option<Oid>, tip| match old {
            Some(old) if upstream.remote.mirror.has(old) => anyhow::Ok(
                old != tip && !self.changed_paths_between(upstream, Some(old), tip)?.is_empty(),
            ),
            _ => Ok(true),
        };
        let remotes = self.remotes;
        Ok(differs(remotes.header(), header, self.tips.header)?
            || (remotes.version_upstream.is_some()
                && differs(&remotes.source, source, self.tips.source)?))
    }

    /// Whether the sources, the recipes, the dependencies and the base version are still the same
    /// as in `release`.
    pub(crate) fn is_unchanged_since(
        &self,
        release: &RecordedRelease,
        current: &Number,
    ) -> Result<bool> {
        // Removing a target from the config is not a reason for a release.
        let digests = release.recipe.iter().flat_map(|line| line.split_whitespace()).collect_vec();
        Ok(self
            .project
            .targets
            .iter()
            .all(|target| digests.contains(&target.recipe.digest().as_str()))
            && release.number.base == current.base
            && dependencies::current(self.config, self.project)?.is_subset(&release.needs)
            && !self.since(release.source, release.commit)?)
    }

    /// Returns the release that the next release follows, and the release that a maintenance branch
    /// was cut at. A branch follows that release until it has one of its own.
    pub(crate) fn last_release_and_branch_point(
        &self,
    ) -> Result<(Option<RecordedRelease>, Option<RecordedRelease>)> {
        let last =
            RecordedRelease::last(&self.remotes.header().remote.mirror, &self.project.line())?;
        if self.project.maintenance_branch.is_none() {
            return Ok((last, None));
        }
        let branch_point = maintenance::branch_point(self)?;
        Ok((last.or(branch_point.clone()), branch_point))
    }

    /// Returns the version of the `last` release, if a maintenance release would only repeat it.
    pub(crate) fn unchanged_on_branch(
        &self,
        last: Option<&RecordedRelease>,
        current: &Number,
    ) -> Result<Option<Version>> {
        let Some(last) = last else { return Ok(None) };
        let name = &self.project.name;
        let listing = Repositories::new(self.config).listing(&self.project.channel)?;
        let newest = listing.current(name).map(|release| &release.version);
        let is_unchanged = if newest > Some(&last.version) {
            // The channel has moved on, so its new dependencies are not meant for this branch.
            last.number.base == current.base && !self.since(last.source, last.commit)?
        } else {
            (newest == Some(&last.version) || listing.has_withdrawn(name, &last.version))
                && self.is_unchanged_since(last, current)?
        };
        Ok(is_unchanged.then(|| last.version.clone()))
    }

    /// Returns the newest release that is published in this repository's channel or was withdrawn
    /// from it.
    ///
    /// The `last` tag may come from another instance, such as one that runs with a copy of the
    /// config. That instance's releases never reach this repository's clients.
    pub(crate) fn last_local_release(
        &self,
        last: Option<&RecordedRelease>,
    ) -> Result<Option<RecordedRelease>> {
        let Some(last) = last else { return Ok(None) };
        let name = &self.project.name;
        let repositories = Repositories::new(self.config);
        // In the usual case, the channels' current versions are enough to decide.
        let current = (self.project.channel.clone(), last.version.clone());
        for repository in repositories.all() {
            if repository.current_versions(name)?.contains(&current) {
                return Ok(Some(last.clone()));
            }
        }

        let listing = repositories.listing(&self.project.channel)?;
        let published = listing.releases(name).map(|release| &release.version);
        let known: Vec<_> = published.chain(listing.withdrawn(name)).collect();
        if known.is_empty() {
            return Ok(None);
        }
        let mirror = &self.remotes.header().remote.mirror;
        RecordedRelease::last_where(mirror, &self.project.line(), |release| {
            known.contains(&&release.version)
        })
    }

    /// Returns the paths that pass the `paths` filters and have changed in more than a build
    /// number.
    fn changed_paths_between(
        &self,
        upstream: &Upstream,
        old: Option<Oid>,
        new: Oid,
    ) -> Result<Vec<PathBuf>> {
        let mirror = &upstream.remote.mirror;
        let mut paths = mirror.changed_paths(old, new)?;
        paths.retain(|path| {
            upstream.is_watched(path)
                && !old.is_some_and(|old| self.differs_only_in_numbers(upstream, path, old, new))
        });
        Ok(paths)
    }

    /// Whether a file differs only in build numbers. The numbers of every project that uses the
    /// file are masked. Otherwise two projects in one repository would forever treat each other's
    /// bumps as changes.
    fn differs_only_in_numbers(
        &self,
        upstream: &Upstream,
        path: &Path,
        old: Oid,
        new: Oid,
    ) -> bool {
        let mirror = &upstream.remote.mirror;
        let headers = self.config.projects.values().filter_map(|project| {
            let header = project.version.as_ref()?;
            let (_, places) = header.locations().filter(|(file, _)| *file == path)?;
            let url = header.url.as_ref().or(project.source.as_ref().map(|source| &source.url))?;
            // A repository may have several URLs, so its tags also show which projects release from
            // it.
            let is_tagged =
                || tags::numbers(mirror, &project.name).is_ok_and(|all| !all.is_empty());
            (url == upstream.url || is_tagged()).then_some(places)
        });
        let places = headers
            .flat_map(|places| [places.build].into_iter().chain(places.revision))
            .collect_vec();
        is_same_except(mirror, &places, path, old, new)
    }

    /// Returns the release that the channel's clients have. It belongs either to this project, or
    /// to a project that has left the config and used the same version file. Failing that, returns
    /// the line's last release that was not withdrawn.
    fn clients_release(&self, listing: &Listing) -> Result<Option<RecordedRelease>> {
        let mirror = &self.remotes.header().remote.mirror;
        let name = &self.project.name;
        let line = self.project.line();
        let header = self.project.version_table()?;
        let mut candidates = Vec::new();
        for publications in listing.publications.chunk_by(|a, b| a.project == b.project) {
            let Some(Publication { project, release, .. }) = publications.last() else { continue };
            let version = &release.version;
            if project == name {
                match RecordedRelease::of_version(mirror, name, version)? {
                    Some(tagged) => candidates.push(tagged),
                    None => candidates.extend(RecordedRelease::bumped(
                        mirror,
                        self.tips.header,
                        &line,
                        version,
                    )?),
                }
            } else if !self.config.projects.contains_key(project) {
                let has_same_version_file = |release: &RecordedRelease| {
                    release.commit.and_then(|commit| build_at(mirror, commit, header))
                        == Some(release.number.build)
                };
                candidates.extend(
                    RecordedRelease::of_version(mirror, project, version)?
                        .filter(has_same_version_file),
                );
            }
        }
        candidates.retain(|release| release.branch == line.branch);
        if let Some(newest) = candidates.into_iter().max_by_key(|release| release.number.counters())
        {
            return Ok(Some(newest));
        }

        let is_kept = |release: &RecordedRelease| !listing.has_withdrawn(name, &release.version);
        match RecordedRelease::last_where(mirror, &line, is_kept)? {
            None if line.branch.is_some() => maintenance::branch_point(self),
            last => Ok(last),
        }
    }

    /// Returns the highest final release below this version that no channel has withdrawn.
    fn final_release_before(&self, version: &Version) -> Result<Option<RecordedRelease>> {
        let name = &self.project.name;
        let Channels(listings) = Channels::read(self.config)?;
        let mirror = &self.remotes.header().remote.mirror;
        let mut releases: Vec<_> =
            RecordedRelease::all_where(mirror, name, |_| true)?.try_collect()?;
        releases.retain(|release| {
            release.number.stage_of(&release.version) == Some(Stage::Final)
                && release.version < *version
                && listings.values().all(|listing| !listing.has_withdrawn(name, &release.version))
        });
        Ok(releases.into_iter().max_by(|a, b| a.version.cmp(&b.version)))
    }

    /// Collects the release notes for all changes that are new to the channel's clients. The notes
    /// of a final version cover everything since the previous final release.
    pub fn notes(
        &self,
        listing: &Listing,
        final_version: Option<&Version>,
        cache: &mut ChangedPathsCache,
    ) -> Result<Notes> {
        let last = match final_version {
            Some(version) => self.final_release_before(version)?,
            None => self.clients_release(listing)?,
        };
        let last = last.as_ref();
        let remotes = self.remotes;
        let tips = self.tips;
        let mirror = &remotes.header().remote.mirror;
        let start = match last.and_then(|last| last.commit) {
            Some(commit) => Some(commit),
            None => last_bump(mirror, tips.header, self.project)?,
        };

        let mut ranges = Vec::new();
        if remotes.version_upstream.is_some() {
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

        let mut commits = Vec::new();
        let mut unread = 0;
        let mut text_size = 0;
        for (upstream, since, tip) in ranges {
            for (index, commit) in upstream.remote.mirror.commits(since, tip)?.enumerate() {
                let commit = commit?;
                if commit.is_merge() {
                    continue;
                }
                if index >= MAX_READ || text_size > MAX_TEXT {
                    unread += 1;
                    continue;
                }
                let paths = match cache.entry(commit.id()) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => new.insert(self.changed_paths_between(
                        upstream,
                        commit.first_parent(),
                        commit.id(),
                    )?),
                };
                if !paths.is_empty() {
                    let (author, message) = upstream.remote.author_and_message(&commit)?;
                    let message = &message[..message.len().min(MAX_MESSAGE)];
                    text_size += message.len();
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

/// Returns the newest commit that changed the build number before the project's first release. The
/// project's own bumps do not count, because no client has those releases.
fn last_bump(mirror: &Mirror, tip: Oid, project: &Project) -> Result<Option<Oid>> {
    let header = project.version_table()?;
    let Some(file) = &header.file else { return Ok(None) };
    // A squash may have dropped the trailers of a bump that went through review.
    let mut reserved = Vec::new();
    for aside in mirror.aside_tips(&project.line()) {
        for commit in mirror.commits(Since::Commit(tip), aside)? {
            reserved.extend(tags::bumped_number(commit?.message()).map(|number| number.build));
        }
    }

    for commit in mirror.commits(Since::Start, tip)? {
        let commit = commit?;
        if commit.is_merge() || tags::is_bump_of(&project.name, commit.message()) {
            continue;
        }
        let Some(parent) = commit.first_parent() else { continue };
        if mirror.id_and_mode(commit.id(), file)? != mirror.id_and_mode(parent, file)?
            && let (Some(old), Some(new)) =
                (build_at(mirror, parent, header), build_at(mirror, commit.id(), header))
            && old != new
            && !reserved.contains(&new)
        {
            return Ok(Some(commit.id()));
        }
    }
    Ok(None)
}
