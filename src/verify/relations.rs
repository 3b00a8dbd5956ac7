//! What can be told from the packages' relations alone: whether Depends cover every library that is
//! linked, and whether a file has moved without Replaces.
//!
//! Installing shows neither reliably. A root holds the build dependencies, so a forgotten Depends is
//! met by chance, and whether a moved file breaks an upgrade hangs on the order of unpacking.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::gate::Gate;
use super::inspection::Inspection;
use super::unpacked::DEBUG;
use super::words::{NO_BASELINE, check, some_of};
use crate::base::error::describe;
use crate::deb::Paragraph;
use crate::deb::dpkg::{Database, installed};
use crate::model::{Check, CheckStatus};
use crate::version::{DebVersion, Relation};

/// The comma-separated entries of these fields.
fn entries<'a>(control: &'a Paragraph, fields: &'a [&str]) -> impl Iterator<Item = &'a str> {
    let values = fields.iter().filter_map(|field| control.get(field));
    values.flat_map(|value| value.split(',')).map(str::trim).filter(|entry| !entry.is_empty())
}

fn name(control: &Paragraph) -> &str {
    control.get("Package").unwrap_or_default()
}

/// The Debian name of the architecture that a system runs.
pub fn architecture(system: &Path) -> Option<String> {
    let dpkg = installed(system).into_iter().find(|package| name(package) == "dpkg");
    match dpkg {
        Some(dpkg) => dpkg.get("Architecture").map(String::from),
        None => Some(crate::deb::host_architecture().into()),
    }
}

/// Our packages, then the system's others.
struct Universe<'a> {
    packages: Vec<&'a Paragraph>,
    /// Each name that a package has or provides, with that package and the name's version.
    offers: BTreeMap<String, Vec<(usize, Option<DebVersion>)>>,
}

impl<'a> Universe<'a> {
    fn new(packages: Vec<&'a Paragraph>) -> Self {
        let mut offers: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (index, package) in packages.iter().enumerate() {
            let version = package.get("Version").and_then(|version| version.parse().ok());
            offers.entry(name(package).to_owned()).or_default().push((index, version));
            for provided in entries(package, &["Provides"]).map(Relation::lenient) {
                let known = offers.entry(provided.name().to_owned()).or_default();
                known.push((index, provided.bound.map(|(_, version)| version)));
            }
        }
        Self { packages, offers }
    }

    /// Each dependency of a package, and the packages that meet it.
    fn dependencies(&self, index: usize) -> impl Iterator<Item = (&'a str, Vec<usize>)> {
        let meet = |wanted: Relation| -> Vec<usize> {
            let offers = self.offers.get(wanted.name()).into_iter().flatten();
            offers.filter(|offer| wanted.admits(offer.1.as_ref())).map(|offer| offer.0).collect()
        };
        entries(self.packages[index], &["Pre-Depends", "Depends"]).map(move |entry| {
            (entry, entry.split('|').map(Relation::lenient).flat_map(meet).collect())
        })
    }

    /// All that is sure to be there once this package is installed.
    fn closure(&self, index: usize) -> BTreeSet<usize> {
        let essential = |other: &usize| self.packages[*other].get("Essential") == Some("yes");
        let mut todo: Vec<usize> =
            (0..self.packages.len()).filter(essential).chain([index]).collect();
        let mut seen = BTreeSet::new();
        while let Some(next) = todo.pop() {
            if seen.insert(next) {
                todo.extend(self.dependencies(next).flat_map(|(_, met_by)| met_by));
            }
        }
        seen
    }
}

pub fn depends(inspection: &Inspection) -> Check {
    let (release, sandbox) = (&inspection.new, inspection.request.sandbox);
    let place = if sandbox.root.is_some() { "the root" } else { "this machine" };
    let database = match Database::open(sandbox.system_folder()) {
        Ok(database) => database,
        Err(error) => return check(Gate::Depends, CheckStatus::Skipped, describe(&error)),
    };
    let theirs = installed(sandbox.system_folder());
    let dpkg = theirs.iter().find(|package| name(package) == "dpkg");
    if let Some(why) = release.foreign_to(dpkg.and_then(|dpkg| dpkg.get("Architecture")), place) {
        return check(Gate::Depends, CheckStatus::Skipped, why);
    }
    let ours = || release.packages.iter().map(|package| &package.deb.control);
    let others = theirs.iter().filter(|other| ours().all(|package| name(package) != name(other)));
    let universe = Universe::new(ours().chain(others).collect());
    let has = |index: usize, file: &str| match release.packages.get(index) {
        Some(package) => package.files.iter().any(|path| path.ends_with(file)),
        None => database.has_file_named(universe.packages[index], file),
    };

    let (mut failures, mut doubts) = (Vec::new(), Vec::new());
    for (index, package) in ours().map(name).enumerate() {
        let unmet: Vec<_> =
            universe.dependencies(index).filter(|(_, met_by)| met_by.is_empty()).collect();
        for (entry, _) in &unmet {
            let fact = format!("{package} depends on {entry}, which {place} does not have");
            match sandbox.root {
                Some(_) => failures.push(format!("{fact}; correct the dependency, or add it to root.packages and run `debwright root create`")),
                None => doubts.push(format!("{fact}; to have it checked, install it here or configure a root")),
            }
        }
        let objects =
            release.objects.iter().filter(|object| object.package == index && unmet.is_empty());
        let needed: BTreeMap<_, _> = objects
            .flat_map(|object| object.elf.needed.iter().map(move |library| (library, object)))
            .collect();
        let closure = universe.closure(index);
        for (library, object) in needed {
            // The package named after a library most likely has it, which spares reading the others.
            let mut likely: Vec<usize> = closure.iter().copied().collect();
            likely.sort_by_key(|other| {
                !name(universe.packages[*other])
                    .starts_with(library.split('.').next().unwrap_or_default())
            });
            if likely.into_iter().any(|other| has(other, library)) {
                continue;
            }
            let fact = format!("{} in {package} needs {library}", object.name());
            match (0..universe.packages.len()).find(|other| has(*other, library)) {
                Some(owner) => {
                    let owner = name(universe.packages[owner]);
                    failures.push(format!("{fact}, but {package} does not depend on {owner}; add that dependency"));
                }
                None => doubts.push(format!("{fact}, which is in no package that {place} has; users must get it some other way")),
            }
        }
    }
    match (failures.is_empty(), doubts.is_empty()) {
        (false, _) => check(Gate::Depends, CheckStatus::Failed, some_of(&failures, "\n")),
        (true, false) => check(Gate::Depends, CheckStatus::Warned, some_of(&doubts, "\n")),
        (true, true) => check(
            Gate::Depends,
            CheckStatus::Passed,
            format!("Depends cover every linked library, and {place} meets them"),
        ),
    }
}

pub fn files(inspection: &Inspection) -> Check {
    let Some(from) = inspection.old.version() else {
        return check(Gate::Files, CheckStatus::Skipped, NO_BASELINE);
    };
    let mut problems = Vec::new();
    for new in &inspection.new.packages {
        for old in inspection.old.packages.iter().filter(|old| old.deb.name != new.deb.name) {
            let (taker, giver) = (&new.deb, &old.deb);
            let mut declared =
                entries(&taker.control, &["Replaces", "Conflicts"]).map(Relation::lenient);
            let shown = |path: &PathBuf| format!("/{}", path.display());
            // Debug files go with their library, and apt removes them when it removes that.
            let shared = new.files.intersection(&old.files).filter(|path| !path.starts_with(DEBUG));
            let moved: Vec<_> = shared.map(shown).collect();
            if !moved.is_empty()
                && !declared.any(|it| it.name() == giver.name && it.admits(Some(&giver.version)))
            {
                problems.push(format!(
                    "{} moved from {} to {}, which breaks the upgrade from {from}; give {2} Replaces and Breaks on \"{1} (<< {})\"",
                    some_of(&moved, ", "),
                    giver.name,
                    taker.name,
                    taker.version
                ));
            }
        }
    }
    match problems.is_empty() {
        true => check(
            Gate::Files,
            CheckStatus::Passed,
            format!("no file collides with another package of {from}"),
        ),
        false => check(Gate::Files, CheckStatus::Failed, some_of(&problems, "\n")),
    }
}
