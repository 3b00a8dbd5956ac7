//! Which packages of other projects a project is built and tested against.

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
use crate::targets::intact::are_intact;

/// The offers that a target's clients see, with only their architecture's packages.
pub fn seen_by(target: &TargetName, publications: &[Publication]) -> Vec<Publication> {
    let architecture = target.architecture().map_or(host_architecture(), |it| it.name);
    publications
        .iter()
        .filter_map(|publication| publication.for_architecture(architecture))
        .collect()
}

/// The current release of each project below this one. After them come the packages of older
/// releases that those, or `users`, still depend on. `offers` are one target's.
pub fn among(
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
    let (mut names, mut projects) = (BTreeSet::new(), BTreeSet::new());
    let (mut current, mut older) = (Vec::new(), Vec::new());
    for mut publication in releases {
        // Of each name, a client gets the highest.
        publication.release.packages.retain(|it| !it.is_debug() && names.insert(it.name.clone()));
        if projects.insert(publication.project.clone()) {
            current.push(publication)
        } else {
            older.push(publication)
        }
    }
    let all = older.iter().flat_map(|publication| &publication.release.packages);
    let mut unused = BTreeMap::from_iter(all.map(|it| (it.name.clone(), it.clone())));
    let mut todo = [packages(&current), users.to_vec()].concat();
    while let Some(user) = todo.pop().filter(|_| !unused.is_empty()) {
        let package = PackageFile::open(&user.path)?;
        todo.extend(package.dependencies().filter_map(|it| unused.remove(it.name())));
    }
    for publication in &mut older {
        publication.release.packages.retain(|package| !unused.contains_key(&package.name));
    }
    current
        .extend(older.into_iter().filter(|publication| !publication.release.packages.is_empty()));
    Ok(current)
}

pub fn packages(needs: &[Publication]) -> Vec<Artifact> {
    needs.iter().flat_map(|publication| publication.release.packages.clone()).collect()
}

/// As the channel has them now, with the releases that are held for it.
pub fn of_target(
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

/// The packages that a plan has frozen, if they are still what they were.
pub fn frozen(needs: &[Publication]) -> Result<Vec<Artifact>> {
    for publication in needs.iter().filter(|publication| !publication.release.packages.is_empty()) {
        let gone = format!(
            "the packages of {}, which this is built against, have left the repository",
            publication.id()
        );
        ensure!(are_intact(&publication.release.packages), Diagnostic::transient(gone));
    }
    Ok(packages(needs))
}

/// The channel's release of each of the project's own `needs`, in each of its distributions.
/// A held release takes the place of the channel's, also further down the stack.
pub fn current(config: &Config, project: &Project) -> Result<BTreeSet<ReleaseId>> {
    let mut found = BTreeSet::new();
    for distribution in BTreeSet::from_iter(project.targets.iter().map(|it| it.name.distribution()))
    {
        for need in &project.needs {
            let all = Repository::new(config).of(distribution).current_versions(need)?;
            let ours = all.into_iter().filter(|(channel, _)| *channel == project.channel);
            found.extend(ours.map(|(_, version)| ReleaseId { project: need.clone(), version }));
        }
    }
    if !project.needs.is_empty() {
        for publication in held::publications(config, &project.channel)? {
            if config.stack.depends_on(&project.name, &publication.project) {
                found.retain(|need| need.project != publication.project);
                found.insert(publication.id());
            }
        }
    }
    Ok(found)
}

/// Why the project cannot be built yet, if a project that it needs has no release for it.
pub fn missing(config: &Config, project: &Project) -> Result<Option<String>> {
    let (name, channel) = (&project.name, &project.channel);
    if project.needs.is_empty() {
        return Ok(None);
    }
    let held = held::publications(config, channel)?;
    for target in &project.targets {
        let listing = Repository::new(config).of(target.name.distribution()).listing(channel)?;
        let seen = seen_by(&target.name, &listing.publications);
        for need in &project.needs {
            // After a rename, a project's first release may be one that waits for this build.
            if held.iter().any(|publication| publication.project == *need) {
                continue;
            }
            let newest = seen.iter().rfind(|it| it.project == *need).map(|it| &it.release.version);
            if newest.is_some() && newest == listing.current(need).map(|it| &it.version) {
                continue;
            }
            let cure = match config.projects.get(need).filter(|it| it.source.is_some()) {
                Some(other) if other.channel != *channel => {
                    format!(
                        "`debwright promote VERSION --project {need} --to {channel}` puts one there"
                    )
                }
                Some(_) if listing.withdrawn(need).next().is_some() => {
                    format!(
                        "its last one was withdrawn, and `debwright release {need} --force` makes another"
                    )
                }
                Some(_) => "`debwright release --all` releases the projects in order".to_owned(),
                None => "`debwright repo add` puts one there".to_owned(),
            };
            let text = format!(
                "{name} needs {need}, which has no release in the channel {channel}; {cure}"
            );
            return Ok(Some(target.name.label(text)));
        }
    }
    Ok(None)
}

/// One for each of these releases whose project has since failed to make the next.
pub fn warnings(journal: &Journal, needs: &BTreeSet<ReleaseId>) -> Result<Vec<String>> {
    let newest = BTreeMap::from_iter(needs.iter().map(|it| (&it.project, &it.version)));
    let mut warnings = Vec::new();
    for (project, version) in newest {
        let last = journal
            .history(Some(project), None, 10)?
            .into_iter()
            .find(|it| it.kind == Kind::Release);
        if let Some(run) = last.filter(|it| it.outcome == Outcome::Failed).and_then(|it| it.run) {
            warnings.push(format!("{project} has failed (run {run}), so this is built against its last good release, {version}"));
        }
    }
    Ok(warnings)
}
