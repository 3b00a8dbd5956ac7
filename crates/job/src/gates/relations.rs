//! The `depends` and `files` gates, which examine the packages' relations. They check that Depends
//! covers every linked library, and that no file has moved between packages without Replaces.
//!
//! Installing the packages shows neither reliably. A root has the build dependencies, so a
//! forgotten dependency is often met by chance. Whether a moved file breaks an upgrade depends on
//! the order of unpacking.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use debwright_base::error::{Diagnostic, describe};
use debwright_base::text::join_truncated;
use debwright_deb::system::{Database, Provider, hint_for_unowned, without_architecture};
use debwright_model::config::package::Script;
use debwright_payload::linker;
use debwright_sandbox::Environment;
use itertools::Itertools;

use super::findings::Findings;
use super::inspection::Inspection;
use super::system::Universe;
use super::unpacked::{DEBUG_DIRECTORY, Object, Package};
use super::wording::{NO_BASELINE, installed_path};

/// Runs the `depends` gate.
pub(crate) fn depends(inspection: &Inspection) -> Result<Findings> {
    let Inspection { new: release, system, .. } = *inspection;
    let database = match Database::open(system.directory) {
        Ok(database) => database,
        Err(error) => return Ok(Findings::skipped(describe(&error))),
    };
    if let Some(mismatch) = system.architecture_mismatch(release) {
        return Ok(Findings::skipped(mismatch));
    }
    let mut findings = Findings::default();
    if let Some(reason) = &inspection.pool.unresolved {
        let message = format!("{} cannot meet the packages' Depends:\n  {reason}", system.name);
        let hint = "correct the dependencies, or add a package source that has what is missing";
        findings.fail(Diagnostic::new(message).hint(hint));
        return Ok(findings);
    }

    let universe = Universe::new(release, system);
    let file_lists = vec![OnceCell::new(); universe.packages.len()];
    let checker = DependsChecker { inspection, database, universe, file_lists };
    for index in 0..release.packages.len() {
        checker.check_declared_dependencies(index, &mut findings);
        checker.check_linked_libraries(index, &mut findings);
    }
    findings.facts.push(format!(
        "Depends covers every linked library, and {} meets the dependencies",
        system.name
    ));
    Ok(findings)
}

/// The state of the `depends` gate. Packages are identified by their index in the universe.
struct DependsChecker<'a> {
    inspection: &'a Inspection<'a>,
    database: Database<'a>,
    universe: Universe<'a>,
    /// The file list of each installed package, which is read on first use.
    file_lists: Vec<OnceCell<String>>,
}

impl DependsChecker<'_> {
    fn name(&self, index: usize) -> &str {
        &self.universe.packages[index].name
    }

    /// Returns the package if it belongs to the release or was fetched for it.
    fn uninstalled_package(&self, index: usize) -> Option<&Package> {
        let Inspection { new: release, system, .. } = *self.inspection;
        release.packages.get(index).or_else(|| {
            system.fetched.iter().copied().find(|package| package.name() == self.name(index))
        })
    }

    fn contains_file(&self, index: usize, file_name: &str) -> bool {
        match self.uninstalled_package(index) {
            Some(package) => package.paths.iter().any(|path| path.ends_with(file_name)),
            None => self.file_lists[index]
                .get_or_init(|| self.database.file_list(self.universe.packages[index]))
                .contains(&format!("/{file_name}\n")),
        }
    }

    /// Reports each entry of a package's Depends that no package meets.
    fn check_declared_dependencies(&self, index: usize, findings: &mut Findings) {
        let Inspection { new: release, system, request, .. } = *self.inspection;
        let package = &release.packages[index].file;
        let name = &package.name;
        for (dependency, met_by) in self.universe.dependencies(index) {
            if !met_by.is_empty() {
                continue;
            }
            let is_within_release =
                package.is_metapackage && dependency.ends_with(&format!("(= {})", package.version));
            if is_within_release {
                let names = release.packages.iter().map(Package::name).join(", ");
                findings.fail(format!(
                    "{name} depends on {dependency}, but the release has only {names}"
                ));
                continue;
            }

            let problem = Diagnostic::new(format!(
                "{name} depends on {dependency}, which {} does not have",
                system.name
            ));
            match request.sandbox.environment {
                Environment::Prebuilt(_) => findings.fail(problem.hint(
                    "correct the dependency, or add it to root.packages and run \
                     `debwright root create`",
                )),
                // apt has met the dependency with a newer version than the build layer has.
                Environment::Managed(_) => {}
                Environment::Host => findings.warn(
                    problem.hint("to have the dependency checked, install it or configure a root"),
                ),
            }
        }
    }

    /// Reports each library that a package links and that its dependencies do not provide.
    fn check_linked_libraries(&self, index: usize, findings: &mut Findings) {
        let release = self.inspection.new;
        let system = self.inspection.system.name;
        let package = self.name(index);
        let external = &release.packages[index].file.external_libraries;
        let linked: BTreeMap<_, _> = release
            .objects
            .iter()
            .filter(|object| object.package == index)
            .flat_map(|object| object.elf.needed.iter().map(move |library| (library, object)))
            .filter(|(library, _)| !external.contains(library))
            .collect();
        let closure = self.universe.closure_in_any_version(index);

        for (library, object) in linked {
            if self.any_contains_library(&closure, library) {
                continue;
            }
            let key = format!("{} in {package} needs {library}", object.name());
            let problem = match self.find_provider(library, object) {
                // The provider may install the library through an alternative.
                Some(provider) if closure.iter().any(|other| self.name(*other) == provider) => {
                    continue;
                }
                Some(provider) => {
                    Diagnostic::new(format!("{key}, but {package} does not depend on {provider}"))
                        .hint(format!("add {provider} to the `depends` of {package}"))
                }
                None => Diagnostic::new(format!("{key}, which is in no package that {system} has"))
                    .hint(hint_for_unowned(library)),
            };
            findings.fail_if_new(key, problem);
        }
    }

    fn any_contains_library(&self, packages: &BTreeSet<usize>, library: &str) -> bool {
        // A package that is named after the library probably has it. Searching such packages first
        // avoids reading the file lists of the others.
        let stem = library.split('.').next().unwrap_or_default();
        packages
            .iter()
            .sorted_by_key(|index| !self.name(**index).starts_with(stem))
            .any(|index| self.contains_file(*index, library))
    }

    /// Returns the name of a package that provides the library which `object` links.
    fn find_provider(&self, library: &str, object: &Object) -> Option<String> {
        let uninstalled = (0..self.universe.packages.len()).find(|&index| {
            self.uninstalled_package(index).is_some() && self.contains_file(index, library)
        });
        if let Some(index) = uninstalled {
            return Some(self.name(index).to_owned());
        }

        let runpath: Vec<_> =
            object.elf.runpath.iter().map(|entry| linker::expand(entry, &object.path)).collect();
        match self.database.provider(library, &runpath, object.elf.architecture?) {
            Provider::Package(owner) => Some(without_architecture(&owner)),
            Provider::Unowned(_) | Provider::Missing => None,
        }
    }
}

/// Runs the `files` gate.
pub(crate) fn files(inspection: &Inspection) -> Result<Findings> {
    let Some(old_version) = inspection.old.version() else {
        return Ok(Findings::skipped(NO_BASELINE));
    };
    let mut findings = Findings::default();
    for new in &inspection.new.packages {
        for old in &inspection.old.packages {
            let new_name = new.name();
            let old_name = old.name();
            if new_name == old_name {
                check_link_directory_switches(inspection, new, old, &mut findings);
                continue;
            }
            // Debug files do not matter, because apt removes them together with their library.
            let moved: Vec<_> = new
                .paths
                .intersection(&old.paths)
                .filter(|path| !path.starts_with(DEBUG_DIRECTORY))
                .map(installed_path)
                .collect();
            if !moved.is_empty() && !new.file.takes_files_of(&old.file) {
                let message = format!(
                    "{} moved from {old_name} to {new_name}, which breaks the upgrade from \
                     {old_version}",
                    join_truncated(&moved, ", ")
                );
                let hint = if keeps_file_name_with_new_soname(inspection, new, old) {
                    format!(
                        "give the library's file a new name as well as its SONAME, so that \
                         {new_name} can be installed alongside {old_name}; with CMake, raise \
                         VERSION as well as SOVERSION"
                    )
                } else {
                    format!(
                        "give {new_name} Replaces and Breaks on \"{old_name} (<< {})\"",
                        new.file.version
                    )
                };
                findings.fail(Diagnostic::new(message).hint(hint));
            }
        }
    }
    findings.facts.push(format!("no file collides with another package of {old_version}"));
    Ok(findings)
}

/// Reports paths that change from a directory to a link, or the reverse, without support from the
/// preinst script. dpkg does not make such a change by itself.
fn check_link_directory_switches(
    inspection: &Inspection,
    new: &Package,
    old: &Package,
    findings: &mut Findings,
) {
    let preinst =
        String::from_utf8_lossy(new.file.maintainer_script(Script::Preinst).unwrap_or_default());
    let directions = [
        (inspection.new, new, old, "dir_to_symlink"),
        (inspection.old, old, new, "symlink_to_dir"),
    ];
    for (release, with_link, with_directory, command) in directions {
        for link in release.links.keys().filter(|link| with_link.paths.contains(*link)) {
            let next_path = with_directory.paths.range(link.clone()..).next();
            let is_directory = next_path.is_some_and(|path| path != link && path.starts_with(link));
            if is_directory && !preinst.contains(command) {
                let message = format!(
                    "{} changes between a directory and a link, and dpkg ignores such a change in \
                     an upgrade",
                    installed_path(link)
                );
                let hint = format!(
                    "call `dpkg-maintscript-helper {command}` in the maintainer scripts of {}",
                    new.name()
                );
                findings.fail(Diagnostic::new(message).hint(hint));
            }
        }
    }
}

/// Whether both packages have a library at the same path, but with different SONAMEs. Replacing the
/// old package would remove the library that old programs need.
fn keeps_file_name_with_new_soname(inspection: &Inspection, new: &Package, old: &Package) -> bool {
    let mut libraries =
        inspection.new.objects.iter().filter(|object| new.paths.contains(&object.path));
    libraries.any(|library| {
        let mut earlier = inspection.old.objects.iter().filter(|other| other.path == library.path);
        old.paths.contains(&library.path)
            && earlier.any(|other| other.elf.soname != library.elf.soname)
    })
}
