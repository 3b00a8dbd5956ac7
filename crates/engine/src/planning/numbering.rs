//! Reads and writes the number in a commit, and finds the highest number that a project has used.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};
use debwright_base::error::ResultExt;
use debwright_git::{Mirror, Oid, Since};
use debwright_model::ProjectName;
use debwright_model::config::Project;
use debwright_model::config::source::VersionTable;
use debwright_model::version::header::{MAX_SIZE, VersionFile};
use debwright_model::version::{Base, BaseVersion, Macro, Number, NumberLocation, Version};

use super::remotes::{Remotes, Tips};
use super::tags::{self, RecordedRelease};
use crate::queries::releases::Channels;

/// Returns the project's number at these tips. Without a version file, the build number is 0.
pub fn current(project: &Project, remotes: &Remotes, tips: Tips) -> Result<Number> {
    let header = project.version_table()?;
    let (build, revision) = read(&remotes.header().remote.mirror, tips.header, header)?;
    Ok(Number { base: base(header, remotes, tips)?, build, revision })
}

fn read(mirror: &Mirror, commit: Oid, header: &VersionTable) -> Result<(u64, Option<u64>)> {
    let Some((path, places)) = header.locations() else { return Ok((0, None)) };
    places.read(VersionFile { path, bytes: &content(mirror, commit, path, "version.file")? })
}

/// Returns the build number and the revision in a commit's version file, if they can be read.
pub(crate) fn counters_at(
    mirror: &Mirror,
    commit: Oid,
    header: &VersionTable,
) -> Option<(u64, u64)> {
    header.file.as_ref()?;
    let (build, revision) = read(mirror, commit, header).ok()?;
    Some((build, revision.unwrap_or(0)))
}

/// Returns only the build number. This also works for a commit whose version file has no revision
/// yet.
pub(crate) fn build_at(mirror: &Mirror, commit: Oid, header: &VersionTable) -> Option<u64> {
    let (path, places) = header.locations()?;
    let bytes = mirror.file(commit, path, MAX_SIZE).ok()??;
    places.build.read(VersionFile { path, bytes: &bytes }).ok()
}

/// Whether two commits have the same file at `path`, apart from the numbers at `places`.
pub(crate) fn is_same_except(
    mirror: &Mirror,
    places: &[NumberLocation],
    path: &Path,
    old: Oid,
    new: Oid,
) -> bool {
    let masked = |commit| {
        let (_, mode) = mirror.id_and_mode(commit, path).ok()??;
        let bytes = mirror.file(commit, path, MAX_SIZE).ok()??;
        let mask = |bytes: Vec<u8>, place: &NumberLocation| {
            place.masked(VersionFile { path, bytes: &bytes })
        };
        Some((mode, places.iter().fold(bytes, mask)))
    };
    !places.is_empty() && masked(old).is_some_and(|before| Some(before) == masked(new))
}

/// Whether `path` is the version file, and a bump alone could have made `new` from `old`.
pub(crate) fn differs_only_in_number(
    mirror: &Mirror,
    header: &VersionTable,
    path: &Path,
    old: Oid,
    new: Oid,
) -> bool {
    let Some((_, places)) = header.locations().filter(|(file, _)| *file == path) else {
        return false;
    };
    let mut all: Vec<_> = [places.build].into_iter().chain(places.revision).collect();
    if let Base::Macros(parts) = &header.base {
        all.extend(parts.iter().map(NumberLocation::Macro));
    }
    is_same_except(mirror, &all, path, old, new)
}

/// Whether a file differs between two commits only in the parts of the version that it contains.
pub(crate) fn differs_only_in_version(
    mirror: &Mirror,
    header: &VersionTable,
    path: &Path,
    old: Oid,
    new: Oid,
) -> bool {
    let pattern = match &header.base {
        Base::File { file, pattern } if **file == *path => pattern,
        _ => return differs_only_in_number(mirror, header, path, old, new),
    };
    let places = header.locations().filter(|(file, _)| *file == path);
    let masked = |commit| {
        let mut bytes = mirror.file(commit, path, MAX_SIZE).ok()??;
        for place in
            places.iter().flat_map(|(_, places)| [places.build].into_iter().chain(places.revision))
        {
            bytes = place.masked(VersionFile { path, bytes: &bytes });
        }
        Some(pattern.without_groups(VersionFile { path, bytes: &bytes }))
    };
    masked(old).is_some_and(|before| Some(before) == masked(new))
}

/// Returns the path of the commit's version file, and its content with this number written into it.
pub(crate) fn updated_version_file<'a>(
    mirror: &Mirror,
    commit: Oid,
    header: &'a VersionTable,
    number: &Number,
) -> Result<Option<(&'a Path, Vec<u8>)>> {
    let Some((path, places)) = header.locations() else { return Ok(None) };
    let file = VersionFile { path, bytes: &content(mirror, commit, path, "version.file")? };
    Ok(Some((path, places.write(file, &number.base, number.counters())?)))
}

fn content(mirror: &Mirror, commit: Oid, path: &Path, key: &str) -> Result<Vec<u8>> {
    mirror
        .file(commit, path, MAX_SIZE)?
        .with_context(|| format!("the branch has no file {} ({key})", path.display()))
}

/// Reads the base version. This is the library's own version, so it comes from the source unless it
/// is in the version file.
fn base(header: &VersionTable, remotes: &Remotes, tips: Tips) -> Result<BaseVersion> {
    let source = &remotes.source.remote;
    let read_file = |path: &Path| {
        if header.file.as_deref() == Some(path) {
            content(&remotes.header().remote.mirror, tips.header, path, "version.file")
        } else {
            content(&source.mirror, tips.source, path, "version.base.file")
        }
    };
    match &header.base {
        Base::Fixed(base) => Ok(base.clone()),
        Base::Macros([major, minor, patch]) => {
            let path = header.file.as_deref().context("version.base.macros needs version.file")?;
            let file = VersionFile { path, bytes: &read_file(path)? };
            let read = |name: &Macro| file.read(name.as_str());
            Ok(BaseVersion::new(read(major)?, read(minor)?, read(patch)?))
        }
        Base::File { file: path, pattern } => {
            pattern.version(VersionFile { path, bytes: &read_file(path)? })
        }
        Base::Tag(form) => source
            .mirror
            .nearest_tag(tips.source, |tag| form.read(tag))?
            .with_context(|| {
                format!("{source} has no tag like {form} on the branch (version.base)")
            })
            .hint("push such a tag, or take version.base from somewhere else"),
    }
}

/// Warns about a higher version whose tag is on a branch that has forked from this one since the
/// tag of `base`. The releases then have newer code than their version suggests.
pub(crate) fn missed_tag(
    project: &Project,
    remotes: &Remotes,
    tips: Tips,
    base: &BaseVersion,
) -> Result<Option<String>> {
    let (Base::Tag(form), None) = (&project.version_table()?.base, &project.maintenance_branch)
    else {
        return Ok(None);
    };
    let mirror = &remotes.source.remote.mirror;
    let mut tags = Vec::new();
    for (name, object) in mirror.tags("*")? {
        if let Some(version) = form.read(&name).filter(|version| version >= base)
            && let (Some(commit), _) = mirror.read_tag(object)?
        {
            tags.push((version, name, commit));
        }
    }
    tags.sort();
    let Some((_, _, base_commit)) = tags.first() else { return Ok(None) };
    for (version, name, commit) in tags.iter().rev() {
        // A branch that the tag contains has merely fallen behind.
        if version > base
            && mirror.reaches(*commit, *base_commit)?
            && !mirror.reaches(*commit, tips.source)?
        {
            return Ok(Some(format!(
                "the version is {base}, although there is the tag {name}, because that tag is on \
                 another branch; merge the tag, or tag this branch with its coming version"
            )));
        }
    }
    Ok(None)
}

/// Returns the highest build number and revision in the tags, and in the trailers on the branch and
/// on the aside branches. The version file may have a lower number, because an aside bump never
/// reaches that file, or because someone has reverted it.
pub(crate) fn highest_in_git(
    mirror: &Mirror,
    tip: Oid,
    project: &Project,
    last: Option<&RecordedRelease>,
) -> Result<(u64, u64)> {
    let header = project.version_table()?;
    let mut highest = tags::numbers(mirror, &project.name)?.last().map_or((0, 0), Number::counters);
    // Older commits can be skipped, because the last release's number is higher than their numbers.
    let last_commit = last.filter(|last| last.recipe.is_some()).and_then(|last| last.commit);
    for tip in [tip].into_iter().chain(mirror.aside_tips(&project.line())) {
        for commit in mirror.commits(last_commit.map_or(Since::Start, Since::Commit), tip)? {
            let commit = commit?;
            let used = tags::bumped_number(commit.message()).map(|number| number.counters());
            if let Some(used) = used.filter(|used| *used > highest) {
                let same_project = tags::is_bump_of(&project.name, commit.message());
                // Another project's bump counts if it has changed the same build number.
                if same_project || build_at(mirror, commit.id(), header) == Some(used.0) {
                    highest = used;
                }
            }
        }
    }
    Ok(highest.max(highest_of_other_projects(mirror, project)?))
}

/// Returns the highest number that another project has reserved on its aside branch for the same
/// version file. That number reaches the branch only if the other project's review lands.
pub(crate) fn highest_of_other_projects(mirror: &Mirror, project: &Project) -> Result<(u64, u64)> {
    let header = project.version_table()?;
    let reserved = |tip| {
        let commit = mirror.find(tip)?;
        let number = tags::bumped_number(commit.message())?;
        let is_own_bump = tags::is_bump_of(&project.name, commit.message());
        (!is_own_bump && build_at(mirror, tip, header) == Some(number.build))
            .then(|| number.counters())
    };
    Ok(mirror.all_aside_tips()?.into_iter().filter_map(reserved).max().unwrap_or_default())
}

/// Returns the project's versions that are published in any channel or were withdrawn from one.
/// This record survives the loss of the local git repository.
pub(crate) fn published_versions(channels: &Channels, project: &ProjectName) -> BTreeSet<Version> {
    let mut versions = BTreeSet::new();
    for listing in channels.0.values() {
        let published = listing.releases(project).map(|release| &release.version);
        versions.extend(published.chain(listing.withdrawn(project)).cloned());
    }
    versions
}
