//! Works out the Breaks that a release needs after an ABI break: which versions of which dependants
//! no longer work with it.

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
use crate::targets::intact::are_intact;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Only code that calls a removed export is affected.
    ExportsRemoved,
    /// Any code that was compiled with the old types may be affected.
    TypesChanged,
}

/// The target's libraries that break what clients may have, by SONAME.
pub fn broken_libraries(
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
    // The gate compares with the channel's release, but some clients have a withdrawn one, and
    // dependants that were built against that.
    for withdrawn in withdrawn_changes(session, journal, run, target)? {
        let ours = target.findings.abi.iter().find(|change| change.soname == withdrawn.soname);
        let added: BTreeSet<_> = ours.iter().flat_map(|change| &change.added).collect();
        if withdrawn.changed.is_some() || !withdrawn.added.iter().all(|name| added.contains(name)) {
            broken.insert(withdrawn.soname, Severity::TypesChanged);
        }
    }
    for soname in uncompared_libraries(session, run, target)? {
        broken.insert(soname, Severity::TypesChanged);
    }
    Ok(broken)
}

/// The libraries that another channel offers, while a rollback has left the run's own without them. The
/// gate had nothing to compare them with, and a promotion cannot add relations to the packages.
fn uncompared_libraries(session: Session, run: &Run, target: &TargetRun) -> Result<Vec<String>> {
    if !session.config.stack.has_dependants(&run.project) {
        return Ok(Vec::new());
    }
    let repository = Repositories::new(session.config).of(target.name.distribution());
    let listing = repository.listing(&run.channel)?;
    if listing.withdrawn_above_current(&run.project).next().is_none() {
        return Ok(Vec::new());
    }
    let (mut here, mut elsewhere) = (BTreeSet::new(), BTreeSet::new());
    for channel in repository.channel_names()? {
        let publications = repository.listing(&channel)?.publications;
        let files = publications.into_iter().flat_map(|publication| publication.release.packages);
        let names = if channel == run.channel { &mut here } else { &mut elsewhere };
        names.extend(files.map(|file| file.name));
    }
    let (uncompared, mut sonames) = (&elsewhere - &here, Vec::new());
    for file in target.packages.iter().filter(|file| uncompared.contains(&file.name)) {
        sonames.extend(PackageFile::open(&file.path)?.exports().into_keys());
    }
    Ok(sonames)
}

/// The ABI changes of the project's releases that were withdrawn after the channel's current one.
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
        let Some(number) = Number::of(version) else { continue };
        for (id, _) in journal.numbered(&run.project, number.build)? {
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

/// What each of the target's packages has to declare, by package name.
pub fn declarations(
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
    // A promotion takes these very packages to the other channels.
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
                add(format!(
                    "{} (<= {})",
                    user.file.name,
                    highest_version(user, target, &listings)
                ));
            }
            if !earlier.is_empty() {
                abi_break.since = deb.version.without_revision().parse().ok();
            }
        } else {
            let removed = removed_exports(earlier.iter().map(|(_, library)| library.file), &deb)?;
            let names: BTreeSet<_> = users.iter().map(|user| &user.file.name).collect();
            for name in names {
                let offered = views
                    .iter()
                    .flat_map(|view| view.all_versions(name))
                    .map(|package| package.file);
                if let Some(version) = oldest_unaffected(offered, &removed)? {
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

/// The projects that are rebuilt if the breaks that have stopped this run are accepted.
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

/// The names of the packages with the libraries whose types this run has found changed.
pub fn packages_with_changed_types(run: &Run) -> Result<BTreeSet<String>> {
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

pub fn depends_on_any(publication: &Publication, names: &BTreeSet<String>) -> Result<bool> {
    for file in &publication.release.packages {
        let package = PackageFile::open(&file.path)?;
        if package.dependencies().any(|relation| names.contains(relation.name())) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Clients may still have a withdrawn version, above the one on offer.
fn highest_version(package: Package, target: &TargetRun, listings: &[&Listing]) -> Version {
    let withdrawn =
        listings.iter().flat_map(|listing| listing.withdrawn(&package.publication.project));
    let versions = withdrawn.map(|version| package.in_own_epoch(&target.name.version(version)));
    let offered =
        package.file.version.clone().unwrap_or_else(|| package.publication.release.version.clone());
    versions.fold(offered, Ord::max)
}

/// The linker's names of the exports that an earlier package has and `new` lacks.
fn removed_exports<'a>(
    earlier: impl Iterator<Item = &'a Artifact>,
    new: &PackageFile,
) -> Result<BTreeSet<String>> {
    let all =
        |deb: &PackageFile| -> BTreeSet<String> { deb.exports().into_values().flatten().collect() };
    let kept = all(new);
    let mut removed = BTreeSet::new();
    for file in earlier {
        let lost = &all(&PackageFile::open(&file.path)?) - &kept;
        removed.extend(lost.iter().filter_map(|key| Some(key.split('@').next()?.to_owned())));
    }
    Ok(removed)
}

/// The oldest of a package's versions from which on none uses a removed export. It is at most the
/// newest, since the test of the dependants stops the release if that one does.
fn oldest_unaffected<'a>(
    offered: impl Iterator<Item = &'a Artifact>,
    removed: &BTreeSet<String>,
) -> Result<Option<&'a Version>> {
    let by_version: BTreeMap<_, _> =
        offered.filter_map(|file| Some((file.version.as_ref()?, file))).collect();
    let mut bound = by_version.keys().last().copied();
    for (version, file) in by_version.into_iter().rev() {
        // Without a symbols file, nothing says which exports are gone.
        if removed.is_empty() || mentions_any(&PackageFile::open(&file.path)?, removed)? {
            break;
        }
        bound = Some(version);
    }
    Ok(bound)
}

/// Whether any file of the package has one of the names in a string table. A false match only
/// makes clients upgrade a little more.
fn mentions_any(deb: &PackageFile, names: &BTreeSet<String>) -> Result<bool> {
    const CHUNK: u64 = 1 << 20;
    let overlap = names.iter().map(String::len).max().unwrap_or(0);
    let mut is_found = false;
    deb.read_files(|entry| {
        let mut window = Vec::new();
        while !is_found && entry.take(CHUNK).read_to_end(&mut window)? > 0 {
            let mut strings =
                window.split(|byte| *byte == 0).filter_map(|bytes| str::from_utf8(bytes).ok());
            // The linker stores a name that ends another one as that one's tail.
            is_found = strings.any(|string| {
                let mut starts = (string.len().saturating_sub(overlap)..string.len())
                    .filter_map(|at| string.get(at..));
                starts.any(|tail| names.contains(tail))
            });
            window.drain(..window.len().saturating_sub(overlap + 1));
        }
        Ok(())
    })?;
    Ok(is_found)
}
