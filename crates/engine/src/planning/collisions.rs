//! Keeps a release from planning a version that another release of the same packages has.
//!
//! Each project counts its own numbers. Two projects that make the same packages, such as two
//! branches of one library, could therefore arrive at the same version.

use std::collections::BTreeSet;

use anyhow::Result;
use debwright_deb::likely_names;
use debwright_model::config::source::Source;
use debwright_model::config::{Config, Project};
use debwright_model::version::{Number, Version};
use debwright_model::{Kind, ProjectName, ReleaseLine, Run};

use crate::journal::Journal;
use crate::queries::releases::Channels;

/// Returns another line that makes the same packages, and has planned or published this version.
pub(crate) fn owner_of(
    config: &Config,
    journal: &Journal,
    channels: &Channels,
    project: &Project,
    version: &Version,
) -> Result<Option<ReleaseLine>> {
    let mut owners = planners_of(journal, project, version)?;
    let others = config.projects.keys().filter(|other| **other != project.name);
    for other in others {
        let reserved = match Number::of(version) {
            Some(number) => journal.numbered(other, number.build)?,
            None => Vec::new(),
        };
        if reserved.iter().any(|(_, used)| used == version)
            || journal.release_run(other, version)?.is_some()
        {
            owners.push(other.main_line());
        }
    }
    let publications = channels.0.values().flat_map(|listing| &listing.publications);
    for publication in publications.filter(|publication| publication.release.version == *version) {
        if publication.project != project.name {
            owners.push(publication.project.main_line());
        }
    }

    let own_names = published_names(channels, &project.name);
    let makes_same_packages = |owner: &ReleaseLine| {
        let other = config.projects.get(&owner.project);
        let other_names = published_names(channels, &owner.project);
        if owner.project == project.name || !own_names.is_disjoint(&other_names) {
            return true;
        }
        // The names of a project's packages are certain only after its first build.
        let may_get = |project: &Project, names: &BTreeSet<&str>| {
            let likely =
                project.package.iter().flat_map(|table| likely_names(&project.name, table));
            likely.into_iter().any(|name| names.contains(name.as_str()))
        };
        (own_names.is_empty() && may_get(project, &other_names))
            || other.is_some_and(|other| {
                (other_names.is_empty() && may_get(other, &own_names))
                    || ((own_names.is_empty() || other_names.is_empty())
                        && has_same_source(project, other))
            })
    };
    Ok(owners.into_iter().find(makes_same_packages))
}

/// Repeats [`owner_of`] just before the bump, for a project that has made its plan at the same
/// moment. Both plans are in the journal by then, so at least one of the two runs sees the other.
pub(crate) fn simultaneous_owner(
    config: &Config,
    journal: &Journal,
    project: &Project,
    version: &Version,
) -> Result<Option<ReleaseLine>> {
    if planners_of(journal, project, version)?.is_empty() {
        return Ok(None);
    }
    owner_of(config, journal, &Channels::read(config)?, project, version)
}

/// Returns the other lines whose open release has this version.
fn planners_of(
    journal: &Journal,
    project: &Project,
    version: &Version,
) -> Result<Vec<ReleaseLine>> {
    let mut runs = journal.all_open_runs()?;
    runs.retain(|run| run.kind == Kind::Release && run.subject.version.as_ref() == Some(version));
    Ok(runs.iter().map(Run::line).filter(|line| *line != project.line()).collect())
}

fn published_names<'a>(channels: &'a Channels, project: &ProjectName) -> BTreeSet<&'a str> {
    let current = channels.0.values().filter_map(|listing| listing.current(project));
    current.flat_map(|release| &release.packages).map(|package| package.name.as_str()).collect()
}

/// Whether two projects build the same part of the same repository.
fn has_same_source(project: &Project, other: &Project) -> bool {
    let (Some(source), Some(other_source)) = (&project.source, &other.source) else { return false };
    let patterns = |source: &Source| source.paths.clone().unwrap_or_default().patterns;
    source.url == other_source.url
        && patterns(source) == patterns(other_source)
        && project.build.dir == other.build.dir
        && (source.branch != other_source.branch || project.build.run == other.build.run)
}
