//! Works out the Breaks relations that a release needs after an ABI break. They name the versions
//! of the dependants that do not work with the release.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;

use anyhow::Result;
use debwright_deb::{AbiBreak, PackageFile, host_architecture};
use debwright_model::version::{Number, Relation, Version};
use debwright_model::{AbiChange, Artifact, ProjectName, Run, TargetRun};
use debwright_payload::tree::name_of;
use debwright_repository::{
    ClientView, Controls, Listing, Package, Publication, Repositories, current_releases,
};

use crate::journal::Journal;
use crate::session::Session;
use crate::targets::checksums::are_intact;

/// How much of a dependant's code an ABI break can affect.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Only code that calls a removed export is affected.
    ExportsRemoved,
    /// Any code that was compiled with the old types may be affected.
    TypesChanged,
}

/// Returns the target's libraries, by SONAME, that break something that clients may have installed.
pub(crate) fn broken_libraries(
    session: Session,
    journal: &Journal,
    run: &Run,
    target: &TargetRun,
) -> Result<BTreeMap<String, Severity>> {
    let mut broken = BTreeMap::new();
    for change in &target.findings.abi {
        if change.changed.is_some() {
            broken.insert(change.soname.clone(), Severity::TypesChanged);
        } else if !change.removed.is_empty() {
            broken.insert(change.soname.clone(), Severity::ExportsRemoved);
        }
    }

    // The gate compares with the channel's release. But some clients have a withdrawn release, and
    // dependants that were built against that release.
    for withdrawn in withdrawn_changes(session, journal, run, target)? {
        let own_change =
            target.findings.abi.iter().find(|change| change.soname == withdrawn.soname);
        let added: BTreeSet<_> = own_change.iter().flat_map(|change| &change.added).collect();
        if withdrawn.changed.is_some() || !withdrawn.added.iter().all(|name| added.contains(name)) {
            broken.insert(withdrawn.soname, Severity::TypesChanged);
        }
    }

    for soname in uncompared_libraries(session, run, target)? {
        broken.insert(soname, Severity::TypesChanged);
    }
    Ok(broken)
}

/// Returns the libraries that are published in another channel, but that a rollback has removed
/// from the run's channel. The gate had nothing to compare them with, and a promotion cannot add
/// relations to the packages later.
fn uncompared_libraries(session: Session, run: &Run, target: &TargetRun) -> Result<Vec<String>> {
    if !session.config.stack.has_dependants(&run.project) {
        return Ok(Vec::new());
    }
    let repository = Repositories::new(session.config).of(target.name.distribution());
    let listing = repository.listing(&run.channel)?;
    if listing.withdrawn_above_current(&run.project).next().is_none() {
        return Ok(Vec::new());
    }

    let mut in_own_channel = BTreeSet::new();
    let mut in_other_channels = BTreeSet::new();
    for channel in repository.channel_names()? {
        let publications = repository.listing(&channel)?.publications;
        let files = publications.into_iter().flat_map(|publication| publication.release.packages);
        let names =
            if channel == run.channel { &mut in_own_channel } else { &mut in_other_channels };
        names.extend(files.map(|file| file.name));
    }
    let uncompared = &in_other_channels - &in_own_channel;
    let mut sonames = Vec::new();
    for file in target.packages.iter().filter(|file| uncompared.contains(&file.name)) {
        sonames.extend(PackageFile::open(&file.path)?.exports().into_keys());
    }
    Ok(sonames)
}

/// Returns the ABI changes of the project's withdrawn releases that are newer than the channel's
/// current release.
fn withdrawn_changes(
    session: Session,
    journal: &Journal,
    run: &Run,
    target: &TargetRun,
) -> Result<Vec<AbiChange>> {
    if !session.config.stack.has_dependants(&run.project) {
        return Ok(Vec::new());
    }
    let listing =
        Repositories::new(session.config).of(target.name.distribution()).listing(&run.channel)?;

    let mut changes = Vec::new();
    for version in listing.withdrawn_above_current(&run.project) {
        let runs = match Number::of(version) {
            Some(number) => journal
                .numbered(&run.project, number.build)?
                .into_iter()
                .map(|(id, _)| id)
                .collect(),
            None => journal.release_run(&run.project, version)?.into_iter().collect::<Vec<_>>(),
        };
        for id in runs {
            let targets = journal.load(id)?.targets.into_iter();
            changes.extend(
                targets
                    .filter(|other| other.name == target.name)
                    .flat_map(|other| other.findings.abi),
            );
        }
    }
    Ok(changes)
}

/// Returns the relations that each of the target's packages has to declare, by package name.
pub(crate) fn declarations(
    session: Session,
    target: &TargetRun,
    broken: &BTreeMap<String, Severity>,
) -> Result<BTreeMap<String, AbiBreak>> {
    let mut declared = BTreeMap::<_, AbiBreak>::new();
    if broken.is_empty() {
        return Ok(declared);
    }
    let repository = Repositories::new(session.config).of(target.name.distribution());
    let mut channels = Vec::new();
    for channel in repository.channel_names()? {
        channels.push((repository.listing(&channel)?, Controls::read(&repository, &channel, &[])?));
    }
    let architecture = target.name.architecture().map_or(host_architecture(), |known| known.name);
    // All channels count, because a promotion takes exactly these packages to the other channels.
    let views: Vec<_> = channels
        .iter()
        .map(|(listing, controls)| ClientView::new(&listing.publications, architecture, controls))
        .collect();
    let listings: Vec<_> = channels.iter().map(|(listing, _)| listing).collect();

    for file in target.packages.iter().filter(|file| !file.is_debug()) {
        let deb = PackageFile::open(&file.path)?;
        let paths = deb.files(session.stop)?;
        let Some(severity) = paths.iter().filter_map(|path| broken.get(name_of(path))).max() else {
            continue;
        };
        // A package with a new name, such as a new series, replaces nothing that dependants use.
        let earlier: Vec<_> =
            views.iter().filter_map(|view| Some((view, view.candidate(&file.name)?))).collect();
        let users: Vec<_> =
            earlier.iter().flat_map(|(view, library)| view.users_of(*library)).collect();

        let mut abi_break = AbiBreak::default();
        let mut add =
            |entry: String| abi_break.merge(&AbiBreak { since: None, breaks: vec![entry] });
        if *severity == Severity::TypesChanged {
            for user in users {
                let version = highest_version(user, target, &listings);
                add(format!("{} (<= {version})", user.file.name));
            }
            if !earlier.is_empty() {
                abi_break.since = deb.version.without_revision().parse().ok();
            }
        } else {
            let removed = removed_exports(earlier.iter().map(|(_, library)| library.file), &deb)?;
            let names: BTreeSet<_> = users.iter().map(|user| &user.file.name).collect();
            for name in names {
                let published = views
                    .iter()
                    .flat_map(|view| view.all_versions(name))
                    .map(|package| package.file);
                if let Some(version) = oldest_unaffected(published, &removed)? {
                    add(format!("{name} (<< {version})"));
                }
            }
        }
        if !abi_break.is_empty() {
            declared.insert(file.name.clone(), abi_break);
        }
    }
    Ok(declared)
}

/// Returns the projects that would be rebuilt if the breaks that have stopped this run were
/// accepted.
pub fn projects_to_rebuild(
    session: Session,
    journal: &Journal,
    run: &Run,
) -> Result<BTreeSet<ProjectName>> {
    let mut projects = BTreeSet::new();
    for target in run.targets.iter().filter(|target| are_intact(&target.packages)) {
        let mut broken = broken_libraries(session, journal, run, target)?;
        broken.retain(|_, severity| *severity == Severity::TypesChanged);
        let declared = declarations(session, target, &broken)?;
        let entries = declared.values().flat_map(|abi_break| &abi_break.breaks);
        let names: BTreeSet<_> = entries.map(|entry| Relation::lenient(entry).package).collect();
        let listing = Repositories::new(session.config)
            .of(target.name.distribution())
            .listing(&run.channel)?;
        let is_affected = |publication: &&Publication| {
            publication.release.packages.iter().any(|file| names.contains(&file.name))
        };
        projects.extend(
            current_releases(&listing.publications)
                .into_iter()
                .filter(is_affected)
                .map(|publication| publication.project.clone()),
        );
    }
    Ok(projects)
}

/// Returns the names of the packages that contain a library whose types this run has found changed.
pub(crate) fn packages_with_changed_types(run: &Run) -> Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    for target in &run.targets {
        let changes = target.findings.abi.iter().filter(|change| change.changed.is_some());
        for change in changes {
            for file in &target.packages {
                if PackageFile::open(&file.path)?.exports().contains_key(&change.soname) {
                    names.insert(file.name.clone());
                }
            }
        }
    }
    Ok(names)
}

/// Whether any package of the publication depends on one of these package names.
pub(crate) fn depends_on_any(publication: &Publication, names: &BTreeSet<String>) -> Result<bool> {
    for file in &publication.release.packages {
        let package = PackageFile::open(&file.path)?;
        if package.dependencies().any(|relation| names.contains(relation.name())) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Returns the highest version of a package that clients may have. That can be a withdrawn version
/// above the published version.
fn highest_version(package: Package, target: &TargetRun, listings: &[&Listing]) -> Version {
    let withdrawn =
        listings.iter().flat_map(|listing| listing.withdrawn(&package.publication.project));
    let versions = withdrawn.map(|version| package.in_own_epoch(&target.name.version(version)));
    let published =
        package.file.version.clone().unwrap_or_else(|| package.publication.release.version.clone());
    versions.fold(published, Ord::max)
}

/// Returns the symbol names that an earlier package exports and `new` does not.
fn removed_exports<'a>(
    earlier: impl Iterator<Item = &'a Artifact>,
    new: &PackageFile,
) -> Result<BTreeSet<String>> {
    let symbols =
        |deb: &PackageFile| -> BTreeSet<String> { deb.exports().into_values().flatten().collect() };
    let kept = symbols(new);
    let mut removed = BTreeSet::new();
    for file in earlier {
        let lost = &symbols(&PackageFile::open(&file.path)?) - &kept;
        removed.extend(lost.iter().filter_map(|key| Some(key.split('@').next()?.to_owned())));
    }
    Ok(removed)
}

/// Returns the oldest version of a package such that neither it nor a later version uses a removed
/// export. The result is at most the newest version, because the test of the dependants stops the
/// release if the newest version is affected.
fn oldest_unaffected<'a>(
    published: impl Iterator<Item = &'a Artifact>,
    removed: &BTreeSet<String>,
) -> Result<Option<&'a Version>> {
    let by_version: BTreeMap<_, _> =
        published.filter_map(|file| Some((file.version.as_ref()?, file))).collect();
    let mut bound = by_version.keys().last().copied();
    for (version, file) in by_version.into_iter().rev() {
        // Without a symbols file, the removed exports are unknown.
        if removed.is_empty() || mentions_any(&PackageFile::open(&file.path)?, removed)? {
            break;
        }
        bound = Some(version);
    }
    Ok(bound)
}

/// Whether any file of the package has one of the names in a string table. A false match only makes
/// clients upgrade more than necessary.
fn mentions_any(deb: &PackageFile, names: &BTreeSet<String>) -> Result<bool> {
    const CHUNK: u64 = 1 << 20;
    let overlap = names.iter().map(String::len).max().unwrap_or(0);
    let mut is_found = false;
    deb.read_files(|entry| {
        let mut window = Vec::new();
        while !is_found && entry.take(CHUNK).read_to_end(&mut window)? > 0 {
            let mut strings =
                window.split(|byte| *byte == 0).filter_map(|bytes| str::from_utf8(bytes).ok());
            // If one name is a suffix of another, the linker stores only the longer name.
            is_found = strings.any(|string| {
                let mut suffixes = (string.len().saturating_sub(overlap)..string.len())
                    .filter_map(|at| string.get(at..));
                suffixes.any(|suffix| names.contains(suffix))
            });
            window.drain(..window.len().saturating_sub(overlap + 1));
        }
        Ok(())
    })?;
    Ok(is_found)
}
