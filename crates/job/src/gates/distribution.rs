//! The `distribution` gate: checks whether the release would harm a client that has the
//! distribution's own packages.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use debwright_base::error::Diagnostic;
use debwright_base::text::{counted, join_examples, join_truncated};
use debwright_deb::Identity;
use debwright_deb::system::Database;
use debwright_payload::abi::exports;
use debwright_payload::elf::{Elf, Symbols};
use debwright_payload::libraries::split_soname;
use debwright_payload::tree::is_under_any;

use super::conflicts::{ConflictingPackage, LibraryConflict, Resolution};
use super::findings::Findings;
use super::inspection::Inspection;
use super::losses;
use super::system::{Universe, dependants_among};
use super::unpacked::Package;
use super::wording::installed_path;

const CANNOT_BE_ACCEPTED: &str =
    "accepting the ABI break is not enough, because `distribution` still stops the release";

const FETCH_LISTS_HINT: &str = "run `apt-get update`, or `debwright root create` for a root";

/// Runs the gate on the packages that [`super::conflicts`] has found.
pub(crate) fn gate(inspection: &Inspection) -> Result<Findings> {
    let Inspection { new: release, conflicts, system, .. } = *inspection;
    let mut findings = Findings::default();
    for other in &conflicts.packages {
        for package in &release.packages {
            check_shared_files(inspection, package, other, &mut findings);
        }
        check_dropped_libraries(inspection, other, &mut findings);
    }
    for conflict in conflicts.library_conflicts(release) {
        check_shared_library(inspection, &conflict, &mut findings);
    }
    losses::check(inspection, &mut findings)?;
    for (package, reason) in &conflicts.unfetched {
        let problem = Diagnostic::new(format!(
            "the distribution's {package} may clash with the release, but cannot be fetched \
             ({reason})"
        ));
        findings.fail_if_new(format!("unfetched {package}"), problem.hint(FETCH_LISTS_HINT));
    }

    if conflicts.has_lists {
        let fact = "nothing clashes with the installed packages, or with the distribution's \
                    packages that have similar names";
        findings.facts.push(fact.to_owned());
    } else {
        findings.gaps.push(format!(
            "nothing clashes with the installed packages, but {} has no package lists, so no \
             others were checked; {FETCH_LISTS_HINT}",
            system.name
        ));
    }
    Ok(findings)
}

/// Checks that the package manager can handle the files that both packages contain.
fn check_shared_files(
    inspection: &Inspection,
    package: &Package,
    other: &ConflictingPackage,
    findings: &mut Findings,
) {
    let info = package.file.info();
    let name = package.name();
    let other_name = other.name();
    let title = other.title();
    let shared: Vec<_> =
        package.paths.intersection(&other.shared_paths).map(installed_path).collect();
    if shared.is_empty() || name == other_name {
        return;
    }

    let key = format!("files {name} {other_name}");
    let files = join_examples(&shared);
    if info.takes_files_of(&other.info) {
        findings.facts.push(format!("{name} declares that it replaces {title} or its files"));
    } else if let Some(same_name) = inspection.new.package_named(other_name) {
        // The release's package of that name is upgraded too, unless apt prefers the
        // distribution's version. The packaging stage has already rejected that case.
        let version = &same_name.file.version;
        if other.info.version <= *version {
            let message = format!(
                "{name} has {files}, which the distribution has in {title}, so an upgrade from \
                 that package may fail"
            );
            let hint =
                format!("give {name} `replaces` and `breaks` on \"{other_name} (<< {version})\"");
            findings.fail_if_new(key, Diagnostic::new(message).hint(hint));
        }
    } else if info.matches_any(&other.info.replaces) {
        let message = format!(
            "the distribution's {title} replaces {name} and has {files}, so {name} would not own \
             these files if both were installed"
        );
        let hint =
            format!("rename {name} to {other_name}, or give it `conflicts = [\"{other_name}\"]`");
        findings.fail_if_new(key, Diagnostic::new(message).hint(hint));
    } else if info.excludes(&other.info) {
        findings.warn(format!(
            "{name} cannot be installed together with the distribution's {title}, which has \
             {files} too"
        ));
    } else {
        let message = format!(
            "{name} has {files}, which the distribution's {title} owns, so dpkg refuses to \
             install both packages"
        );
        let hint = format!(
            "rename {name} to {other_name}, give it `conflicts` and `replaces` on {other_name}, \
             or add the files to package.exclude"
        );
        findings.fail_if_new(key, Diagnostic::new(message).hint(hint));
    }
}

/// Reports what happens to a SONAME that the distribution has too.
fn check_shared_library(
    inspection: &Inspection,
    conflict: &LibraryConflict,
    findings: &mut Findings,
) {
    let soname = conflict.library.name();
    let title = conflict.other.title();
    let package = inspection.new.packages[conflict.library.package].name();
    match conflict.resolution {
        Resolution::MutuallyExclusive => {
            let fact = format!("{package} and {title}, which has {soname} too, exclude each other");
            findings.facts.push(fact);
        }
        Resolution::OtherLoadsFirst => {
            let problem = Diagnostic::new(format!(
                "wherever the distribution's {title} is installed, the loader picks its {}, not \
                 the packaged {}",
                installed_path(conflict.other_path),
                installed_path(&conflict.library.path)
            ));
            findings
                .fail_if_new(format!("loses {soname}"), problem.hint(conflict.load_order_hint()));
        }
        Resolution::OtherIsNewer | Resolution::TakenOver => {
            check_replacement(inspection, conflict, findings);
        }
    }
}

/// Checks that the release's library can replace the distribution's library.
fn check_replacement(inspection: &Inspection, conflict: &LibraryConflict, findings: &mut Findings) {
    let LibraryConflict { library, other, other_elf, resolution, .. } = *conflict;
    let soname = library.name();
    let title = other.title();
    let package = inspection.new.packages[library.package].name();
    let takes_over = resolution == Resolution::TakenOver;
    let (_, lost) = exports::compare(&other_elf.exports, &library.elf.exports);

    if lost.is_empty() {
        if takes_over && package == other.name() {
            findings.facts.push(format!(
                "{package} upgrades the distribution's {title}, and has all of its exports"
            ));
        } else if takes_over {
            let message = format!(
                "the packaged {soname} replaces the library of the distribution's {title} for \
                 every program, and has all of its exports"
            );
            let hint = "to leave the distribution's library in use, change the SONAME";
            findings.warn(Diagnostic::new(message).hint(hint));
        }
        return;
    }

    let lacks = format!(
        "the packaged {soname} lacks {} of the distribution's {title}: {}",
        counted(lost.len(), "export"),
        join_examples(&lost)
    );
    let hint = "export the missing symbols with the same symbol versions, or change the SONAME";
    let broken = if takes_over && other.is_installed {
        users_of_lost_exports(inspection, conflict)
    } else {
        Vec::new()
    };
    if broken.is_empty() {
        let message =
            format!("{lacks}; programs that use them break wherever the library is replaced");
        findings.warn(Diagnostic::new(message).hint(hint));
    } else {
        let message =
            format!("{lacks}; installing {package} would break {}", join_truncated(&broken, ", "));
        let key = format!("exports {soname} {}", lost.join(" "));
        findings.fail_if_new(key, Diagnostic::new(message).hint(hint).hint(CANNOT_BE_ACCEPTED));
    }
}

/// Returns the SONAMEs that a client loses when the release upgrades the package `other`.
pub(crate) fn dropped_sonames(inspection: &Inspection, other: &ConflictingPackage) -> Vec<String> {
    let packages = &inspection.new.packages;
    let upgrades_other = |package: &Package| {
        package.name() == other.name() && other.info.version < package.file.version
    };
    let Some(upgrade) = packages.iter().position(upgrades_other) else { return Vec::new() };

    let mut kept = Identity::default();
    for index in Universe::new(inspection.new, inspection.system).closure(upgrade) {
        if let Some(package) = packages.get(index) {
            kept.add_package(&package.file);
        }
    }
    let dropped = other.identity.sonames.difference(&kept.sonames);
    dropped.map(|name_and_number| name_and_number.replace(' ', ".so.")).collect()
}

/// Describes one of the [`dropped_sonames`], and how to keep the library.
pub(crate) fn dropped_library_problem(other: &ConflictingPackage, soname: &str) -> Diagnostic {
    let name = other.name();
    let title = other.title();
    Diagnostic::new(format!("the new {name} lacks {soname}, which the distribution's {title} has"))
        .hint(format!(
            "make the build install {soname}; if another of your packages contains {soname}, add \
             that package to package.packages.{name}.depends"
        ))
}

/// Reports the libraries that an upgrade of the package `other` removes.
///
/// The `symbols` gate stops the first release that drops a library, until someone accepts the
/// break. This gate stops even an accepted release if an installed program needs the library.
fn check_dropped_libraries(
    inspection: &Inspection,
    other: &ConflictingPackage,
    findings: &mut Findings,
) {
    for soname in dropped_sonames(inspection, other) {
        let is_dropped = |needed: &String| {
            split_soname(needed)
                .is_some_and(|(name, number)| format!("{name}.so.{number}") == soname)
        };
        let broken = affected_files(inspection, other, &|elf| elf.needed.iter().any(is_dropped));
        let mut problem = dropped_library_problem(other, &soname);
        if broken.is_empty() {
            findings.warn(problem);
        } else {
            problem.message += &format!("; the upgrade would break {}", join_examples(&broken));
            findings.fail_if_new(format!("drops {soname}"), problem.hint(CANNOT_BE_ACCEPTED));
        }
    }
}

/// Returns installed files that import a symbol which only the distribution's library exports.
fn users_of_lost_exports(inspection: &Inspection, conflict: &LibraryConflict) -> Vec<String> {
    let lost = exports::missing(&conflict.other_elf.exports, &conflict.library.elf.exports);
    affected_files(inspection, conflict.other, &|elf| {
        let links_library = elf.needed.iter().any(|needed| needed == conflict.library.name());
        links_library
            && elf.imports.iter().any(|import| {
                lost.iter()
                    .any(|symbol| symbol.name == import.name && symbol.version == import.version)
            })
    })
}

/// Returns one affected program or library from each installed package that depends on `other`.
fn affected_files(
    inspection: &Inspection,
    other: &ConflictingPackage,
    is_affected: &dyn Fn(&Elf) -> bool,
) -> Vec<String> {
    let Ok(database) = Database::open(inspection.system.directory) else { return Vec::new() };
    let is_affected_file = |path: &Path| {
        if let Some(file) = database.locate(path)
            && file.is_file()
            && let Ok(Some(elf)) = Elf::read_with(&file, Symbols::Imports)
        {
            is_affected(&elf)
        } else {
            false
        }
    };

    let mut affected = BTreeSet::new();
    for dependant in dependants_among(&inspection.system.installed, &other.info) {
        if inspection.new.has_package(&dependant.name) {
            continue;
        }
        let list = database.file_list(dependant);
        let mut paths =
            list.lines().map(Path::new).filter(|path| !is_under_any(path, &["share", "include"]));
        if let Some(path) = paths.find(|path| is_affected_file(path)) {
            affected.insert(format!("{} in {}", path.display(), dependant.name));
        }
    }
    affected.into_iter().collect()
}
