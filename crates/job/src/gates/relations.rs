//! What can be told from the packages' relations alone: whether Depends cover every library that is
//! linked, and whether a file has moved without Replaces.
//!
//! Installing shows neither reliably. A root holds the build dependencies, so a forgotten Depends is
//! met by chance, and whether a moved file breaks an upgrade hangs on the order of unpacking.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use anyhow::Result;
use debwright_base::error::describe;
use debwright_base::text::join_truncated;
use debwright_deb::system::{Database, Provider, advice_for_unowned, without_architecture};
use debwright_model::config::package::Script;
use debwright_payload::linker;
use debwright_sandbox::Environment;

use super::findings::Findings;
use super::inspection::Inspection;
use super::system::Universe;
use super::unpacked::{DEBUG, Object, Package};
use super::words::{NO_BASELINE, shown};

pub fn depends(inspection: &Inspection) -> Result<Findings> {
    let Inspection { new: release, system, .. } = *inspection;
    let place = system.name;
    let database = match Database::open(system.directory) {
        Ok(database) => database,
        Err(error) => return Ok(Findings::skipped(describe(&error))),
    };
    if let Some(why) = system.foreign(release) {
        return Ok(Findings::skipped(why));
    }
    if let Some(why) = &inspection.pool.unresolved {
        let mut found = Findings::default();
        found.stop(format!("{place} cannot meet the packages' Depends; correct them, or add a source that has what is missing:\n  {why}"));
        return Ok(found);
    }
    let universe = Universe::new(release, system);
    let lists = vec![OnceCell::new(); universe.packages.len()];
    let fetched = |index: usize| {
        system
            .fetched
            .iter()
            .copied()
            .find(|it| it.deb.name == universe.packages[index].name.as_str())
    };
    let has =
        |index: usize, file: &str| match release.packages.get(index).or_else(|| fetched(index)) {
            Some(package) => package.files.iter().any(|path| path.ends_with(file)),
            None => {
                let list =
                    lists[index].get_or_init(|| database.file_list(universe.packages[index]));
                list.contains(&format!("/{file}\n"))
            }
        };

    let mut found = Findings::default();
    for (index, package) in release.packages.iter().map(|it| &it.deb.name).enumerate() {
        let unmet: Vec<_> =
            universe.dependencies(index).filter(|(_, met_by)| met_by.is_empty()).collect();
        for (entry, _) in &unmet {
            let fact = format!("{package} depends on {entry}, which {place} does not have");
            let deb = &release.packages[index].deb;
            let means_a_sibling =
                deb.is_metapackage && entry.ends_with(&format!("(= {})", deb.version));
            match inspection.request.sandbox.environment {
                _ if means_a_sibling => {
                    let names = Vec::from_iter(release.packages.iter().map(|it| &*it.deb.name));
                    found.stop(format!("{package} depends on {entry}, but the release has only {}", names.join(", ")));
                }
                Environment::Prebuilt(_) => found.stop(format!("{fact}; correct the dependency, or add it to root.packages and run `debwright root create`")),
                // apt has met it, by a newer version than the layer has.
                Environment::Managed(_) => {}
                Environment::Host => found.warn(format!("{fact}; to have it checked, install it here or configure a root")),
            }
        }
        let external = &release.packages[index].deb.external_libraries;
        let objects = release.objects.iter().filter(|object| object.package == index);
        let needed: BTreeMap<_, _> = objects
            .flat_map(|object| object.elf.needed.iter().map(move |library| (library, object)))
            .filter(|(library, _)| !external.contains(library))
            .collect();
        let closure = universe.closure_in_any_version(index);
        for (library, object) in needed {
            // The package named after a library most likely has it, which spares reading the others.
            let mut likely: Vec<usize> = closure.iter().copied().collect();
            likely.sort_by_key(|other| {
                !universe.packages[*other]
                    .name
                    .as_str()
                    .starts_with(library.split('.').next().unwrap_or_default())
            });
            if likely.into_iter().any(|other| has(other, library)) {
                continue;
            }
            let fact = format!("{} in {package} needs {library}", object.name());
            let is_new_to_system =
                |other: &usize| *other < release.packages.len() || fetched(*other).is_some();
            let bringer = (0..universe.packages.len())
                .filter(is_new_to_system)
                .find(|other| has(*other, library));
            let owner = bringer
                .map(|other| universe.packages[other].name.as_str().to_owned())
                .or_else(|| installed_provider(&database, library, object));
            let text = match owner {
                // The package may reach its file through an alternative.
                Some(owner)
                    if closure
                        .iter()
                        .any(|other| universe.packages[*other].name.as_str() == owner) =>
                {
                    continue;
                }
                Some(owner) => {
                    format!("{fact}, but {package} does not depend on {owner}; add that dependency")
                }
                None => format!(
                    "{fact}, which is in no package that {place} has. {}",
                    advice_for_unowned(library)
                ),
            };
            found.fault(fact, text);
        }
    }
    found.facts.push(format!("Depends cover every linked library, and {place} meets them"));
    Ok(found)
}

fn installed_provider(database: &Database, soname: &str, user: &Object) -> Option<String> {
    let runpath: Vec<_> =
        user.elf.runpath.iter().map(|entry| linker::expand(entry, &user.path)).collect();
    match database.provider(soname, &runpath, user.elf.architecture?) {
        Provider::Package(owner) => Some(without_architecture(&owner)),
        Provider::Unowned(_) | Provider::Missing => None,
    }
}

pub fn files(inspection: &Inspection) -> Result<Findings> {
    let Some(from) = inspection.old.version() else { return Ok(Findings::skipped(NO_BASELINE)) };
    let mut found = Findings::default();
    for new in &inspection.new.packages {
        for old in &inspection.old.packages {
            let (taker, giver) = (&new.deb, &old.deb);
            if taker.name == giver.name {
                unprepared_switches(inspection, new, old, &mut found);
                continue;
            }
            // Debug files go with their library, and apt removes them when it removes that.
            let shared = new.files.intersection(&old.files).filter(|path| !path.starts_with(DEBUG));
            let moved: Vec<_> = shared.map(shown).collect();
            if !moved.is_empty() && !taker.takes_files_of(giver) {
                found.stop(format!(
                    "{} moved from {} to {}, which breaks the upgrade from {from}; give {2} Replaces and Breaks on \"{1} (<< {})\"",
                    join_truncated(&moved, ", "),
                    giver.name,
                    taker.name,
                    taker.version
                ));
            }
        }
    }
    found.facts.push(format!("no file collides with another package of {from}"));
    Ok(found)
}

/// dpkg swaps a directory and a link only when a script has it do so.
fn unprepared_switches(
    inspection: &Inspection,
    new: &Package,
    old: &Package,
    found: &mut Findings,
) {
    let preinst =
        String::from_utf8_lossy(new.deb.maintainer_script(Script::Preinst).unwrap_or_default());
    let sides = [
        (inspection.new, new, old, "dir_to_symlink"),
        (inspection.old, old, new, "symlink_to_dir"),
    ];
    for (release, with_link, with_directory, command) in sides {
        for link in release.links.keys().filter(|link| with_link.files.contains(*link)) {
            let next = with_directory.files.range(link.clone()..).next();
            if next.is_some_and(|it| it != link && it.starts_with(link))
                && !preinst.contains(command)
            {
                found.stop(format!(
                    "{} changes between a directory and a link, which dpkg skips in an upgrade; have the maintainer scripts of {} call `dpkg-maintscript-helper {command}`",
                    shown(link),
                    new.deb.name
                ));
            }
        }
    }
}
