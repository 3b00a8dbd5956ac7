//! Selects the packages of other projects that a project is built and tested against.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use debwright_base::error::Diagnostic;
use debwright_deb::{PackageFile, host_architecture};
use debwright_model::config::{Config, Project};
use debwright_model::{
    Artifact, Channel, Kind, Outcome, ProjectName, ReleaseId, Stack, TargetName,
};
use debwright_repository::{Publication, Repository};

use super::held;
use crate::journal::Journal;
use crate::targets::checksums::are_intact;

/// Returns the publications that a target's clients see, with only the packages of that
/// architecture.
pub(crate) fn seen_by(target: &TargetName, publications: &[Publication]) -> Vec<Publication> {
    let architecture =
        target.architecture().map_or(host_architecture(), |architecture| architecture.name);
    publications
        .iter()
        .filter_map(|publication| publication.for_architecture(architecture))
        .collect()
}

/// Returns the current release of each direct and indirect dependency of `project`. After those
/// come the packages of older releases that the current releases, or `users`, still depend on.
/// `publications` must be those of one target.
pub(crate) fn among(
    publications: &[Publication],
    stack: &Stack,
    project: &ProjectName,
    users: &[Artifact],
) -> Result<Vec<Publication>> {
    let mut releases: Vec<_> = publications
        .iter()
        .filter(|publication| {
            publication.project != *project && stack.depends_on(project, &publication.project)
        })
        .cloned()
        .collect();
    releases.sort_by(|a, b| b.release.version.cmp(&a.release.version));

    let mut names = BTreeSet::new();
    let mut projects = BTreeSet::new();
    let mut current = Vec::new();
    let mut older = Vec::new();
    for mut publication in releases {
        // A client gets the highest version of each package name.
        publication
            .release
            .packages
            .retain(|package| !package.is_debug() && names.insert(package.name.clone()));
        if projects.insert(publication.project.clone()) {
            current.push(publication);
        } else {
            older.push(publication);
        }
    }

    // An older package is kept only if some package depends on it, directly or indirectly.
    let all = older.iter().flat_map(|publication| &publication.release.packages);
    let mut unused =
        all.map(|package| (package.name.clone(), package.clone())).collect::<BTreeMap<_, _>>();
    let mut pending = [packages(&current), users.to_vec()].concat();
    while !unused.is_empty()
        && let Some(user) = pending.pop()
    {
        let package = PackageFile::open(&user.path)?;
        pending
            .extend(package.dependencies().filter_map(|relation| unused.remove(relation.name())));
    }
    for publication in &mut older {
        publication.release.packages.retain(|package| !unused.contains_key(&package.name));
    }
    current
        .extend(older.into_iter().filter(|publication| !publication.release.packages.is_empty()));
    Ok(current)
}

/// Returns the packages of all these publications.
pub fn packages(needs: &[Publication]) -> Vec<Artifact> {
    needs.iter().flat_map(|publication| publication.release.packages.clone()).collect()
}

/// Returns a target's dependencies from the channel as it is at this moment, including the releases
/// that are held for that channel.
pub(crate) fn of_target(
    config: &Config,
    project: &ProjectName,
    target: &TargetName,
    channel: &Channel,
    users: &[Artifact],
) -> Result<Vec<Publication>> {
    if config.stack.dependency_count(project) == 0 {
        return Ok(Vec::new());
    }
    let mut publications =
        Repository::new(config).of(target.distribution()).listing(channel)?.publications;
    for mut publication in held::publications(config, channel)? {
        publication
            .release
            .packages
            .retain(|package| package.distribution.as_ref() == target.distribution());
        if !publication.release.packages.is_empty()
            && publications.iter().all(|other| other.id() != publication.id())
        {
            publications.push(publication);
        }
    }
    among(&seen_by(target, &publications), &config.stack, project, users)
}

/// Returns the dependency packages that a plan has fixed. Fails if their files have changed or are
/// missing.
pub fn frozen(needs: &[Publication]) -> Result<Vec<Artifact>> {
    for publication in needs.iter().filter(|publication| !publication.release.packages.is_empty()) {
        let message = format!(
            "the packages of {}, which this release is built against, are no longer in the \
             repository",
            publication.id()
        );
        ensure!(are_intact(&publication.release.packages), Diagnostic::transient(message));
    }
    Ok(packages(needs))
}

/// Returns the channel's release of each direct dependency, in each of the project's distributions.
/// A held release replaces the channel's release, and is included for indirect dependencies too.
pub fn current(config: &Config, project: &Project) -> Result<BTreeSet<ReleaseId>> {
    let mut releases = BTreeSet::new();
    let distributions: BTreeSet<_> =
        project.targets.iter().map(|target| target.name.distribution()).collect();
    for distribution in distributions {
        for dependency in &project.needs {
            let all = Repository::new(config).of(distribution).current_versions(dependency)?;
            let in_channel = all.into_iter().filter(|(channel, _)| *channel == project.channel);
            releases.extend(
                in_channel.map(|(_, version)| ReleaseId { project: dependency.clone(), version }),
            );
        }
    }
    if !project.needs.is_empty() {
        for publication in held::publications(config, &project.channel)? {
            if config.stack.depends_on(&project.name, &publication.project) {
                releases.retain(|dependency| dependency.project != publication.project);
                releases.insert(publication.id());
            }
        }
    }
    Ok(releases)
}

/// Returns a diagnostic if the project cannot be built yet, because a dependency has no release for
/// one of its targets.
pub fn missing(config: &Config, project: &Project) -> Result<Option<Diagnostic>> {
    let name = &project.name;
    let channel = &project.channel;
    if project.needs.is_empty() {
        return Ok(None);
    }
    let held = held::publications(config, channel)?;
    for target in &project.targets {
        let listing = Repository::new(config).of(target.name.distribution()).listing(channel)?;
        let seen = seen_by(&target.name, &listing.publications);
        for dependency in &project.needs {
            // After a rename, the dependency's first release may be a held release that waits for
            // this build.
            if held.iter().any(|publication| publication.project == *dependency) {
                continue;
            }
            let newest = seen
                .iter()
                .rfind(|publication| publication.project == *dependency)
                .map(|publication| &publication.release.version);
            if newest.is_some()
                && newest == listing.current(dependency).map(|release| &release.version)
            {
                continue;
            }
            let hint = match config.projects.get(dependency).filter(|other| other.source.is_some())
            {
                Some(other) if other.channel != *channel => format!(
                    "run `debwright promote VERSION --project {dependency} --to {channel}` to \
                     put a release there"
                ),
                Some(_) if listing.withdrawn(dependency).next().is_some() => format!(
                    "its last release was withdrawn; run `debwright release {dependency} \
                     --force` to make a new release"
                ),
                Some(_) => {
                    "run `debwright release --all` to release the projects in order".to_owned()
                }
                None => "run `debwright repo add` to publish its packages".to_owned(),
            };
            let message =
                format!("{name} needs {dependency}, which has no release in the channel {channel}");
            return Ok(Some(Diagnostic::new(target.name.label(message)).hint(hint)));
        }
    }
    Ok(None)
}

/// Returns a warning for each of these dependencies whose most recent release run has failed.
pub fn warnings(journal: &Journal, needs: &BTreeSet<ReleaseId>) -> Result<Vec<String>> {
    let newest = needs
        .iter()
        .map(|dependency| (&dependency.project, &dependency.version))
        .collect::<BTreeMap<_, _>>();
    let mut warnings = Vec::new();
    for (project, version) in newest {
        let last = journal
            .history(Some(project), None, 10)?
            .into_iter()
            .find(|report| report.kind == Kind::Release && report.branch.is_none());
        if let Some(run) =
            last.filter(|report| report.outcome == Outcome::Failed).and_then(|report| report.run)
        {
            warnings.push(format!(
                "{project} has failed (run {run}), so this is built against its last good \
                 release, {version}"
            ));
        }
    }
    Ok(warnings)
}
