//! Finds the release that a maintenance branch was cut at, and the branch's next number.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use debwright_git::{Oid, Since};
use debwright_model::version::{Number, Version};

use super::changes::Changes;
use super::tags::{self, RecordedRelease};
use crate::journal::Journal;

/// Returns the newest release of the main line that the branch contains.
///
/// A branch contains a release if it contains the release's tag, or else the commit before the
/// bump. The second case is the usual one if the bumps are on an aside branch.
pub(crate) fn branch_point(changes: &Changes) -> Result<Option<RecordedRelease>> {
    let Changes { project, remotes, tips, .. } = *changes;
    let mirror = &remotes.header().remote.mirror;
    let source_mirror = &remotes.source.remote.mirror;
    let ancestors = mirror.commits(Since::Start, tips.header)?.map(|commit| Ok(commit?.id()));
    let ancestors: HashSet<Oid> = ancestors.collect::<Result<_>>()?;
    let parent_of = |release: &RecordedRelease| mirror.find(release.commit?)?.first_parent();
    let is_ancestor =
        |commit: Option<Oid>| commit.is_some_and(|commit| ancestors.contains(&commit));
    // Whether a release was made from commits that another release already has.
    let adds_nothing_to = |release: &RecordedRelease, other: &RecordedRelease| {
        let header = other.commit.zip(parent_of(release));
        let source = other.source.zip(release.source);
        anyhow::Ok(
            header.map_or(Ok(false), |(tip, commit)| mirror.reaches(tip, commit))?
                && (remotes.version_upstream.is_none()
                    || source
                        .map_or(Ok(false), |(tip, commit)| source_mirror.reaches(tip, commit))?),
        )
    };

    let own_last = RecordedRelease::last(mirror, &project.line())?;
    let mut before_bump = None;
    for release in RecordedRelease::all_where(mirror, &project.name, |_| true)? {
        let release = release?;
        if release.branch.is_some()
            || !(is_ancestor(release.commit) || is_ancestor(parent_of(&release)))
        {
            continue;
        }
        if let (Some(_), Some(source)) = (&remotes.version_upstream, release.source)
            && !source_mirror.reaches(tips.source, source)?
        {
            continue;
        }
        if is_ancestor(release.commit) {
            return Ok(Some(match before_bump {
                Some(later) if !adds_nothing_to(&later, &release)? => later,
                _ => release,
            }));
        }
        // If the main line builds the same commit again, the branch keeps its number.
        let is_rebuild = match &own_last {
            Some(own) if own.number.build < release.number.build => adds_nothing_to(&release, own)?,
            _ => false,
        };
        if before_bump.is_none() && !is_rebuild {
            before_bump = Some(release);
        }
    }
    Ok(before_bump)
}

/// Returns the build number of the branch's releases, and its highest revision that is used
/// anywhere. `current` is the number in the branch's version file.
pub(super) fn used_counters(
    changes: &Changes,
    journal: &Journal,
    current: &Number,
    branch_point: Option<&RecordedRelease>,
    published: &BTreeSet<Version>,
) -> Result<(u64, u64)> {
    let Changes { project, remotes, tips, .. } = *changes;
    let mirror = &remotes.header().remote.mirror;
    let since = branch_point.and_then(|release| release.commit).map_or(Since::Start, Since::Commit);
    let mut bumped = Vec::new();
    for tip in [tips.header].into_iter().chain(mirror.aside_tips(&project.line())) {
        for commit in mirror.commits(since, tip)? {
            bumped.extend(tags::bumped_number(commit?.message()));
        }
    }

    // A higher number in the version file counts if a person or another tool has put it there. A
    // bump whose release has failed does not count.
    let is_from_bump = bumped.iter().any(|number| number.build == current.build);
    let build = match branch_point {
        Some(release) if is_from_bump => release.number.build,
        Some(release) => release.number.build.max(current.build),
        None => current.build,
    };

    let tagged = tags::numbers(mirror, &project.name)?;
    let numbers = tagged.into_iter().chain(bumped).chain(published.iter().filter_map(Number::of));
    let same_build = numbers.chain([current.clone()]).filter(|number| number.build == build);
    let revisions = same_build.filter_map(|number| number.revision);
    Ok((build, revisions.fold(journal.highest_revision(&project.name, build)?, Ord::max)))
}
