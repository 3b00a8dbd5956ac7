//! Adds the dependencies that do not come from linking: files that refer to each other,
//! interpreters and Python.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use debwright_base::error::Diagnostic;
use debwright_payload::python;
use debwright_payload::references::{Kind, Reference};
use debwright_payload::tree::is_under_any;

use crate::draft::{Draft, Role};
use crate::request::Request;
use crate::system::{self, Database};
use crate::{interpreters, python_modules};

/// Adds the dependencies that follow from the references in the packages' files.
///
/// `internal_references` lead to files of the release, and `external_references` to the system.
pub(crate) fn add(
    request: &Request,
    drafts: &mut [Draft],
    internal_references: &[(Reference, PathBuf)],
    external_references: &[Reference],
    warnings: &mut Vec<String>,
) -> Result<()> {
    add_internal(request, drafts, internal_references);
    if !request.config.auto_depends {
        return Ok(());
    }
    add_python(drafts);
    python_modules::add(request, drafts, external_references, warnings)?;
    add_interpreters(request, drafts, external_references)
}

/// Returns the index of the draft that contains the path.
fn index_of_owner(drafts: &[Draft], path: &Path) -> Option<usize> {
    drafts.iter().position(|draft| draft.tree.has(path))
}

/// Makes each package depend on the packages of the release whose files it refers to.
fn add_internal(request: &Request, drafts: &mut [Draft], references: &[(Reference, PathBuf)]) {
    for (reference, target) in references {
        let Some(user) = index_of_owner(drafts, &reference.from) else { continue };
        let Some(owner) = index_of_owner(drafts, target) else { continue };
        // These roles already depend on the data package, by a relation that lets an old library
        // stay installed.
        let is_satisfied = matches!(drafts[user].role, Role::Runtime | Role::Programs)
            && drafts[owner].role == Role::Data;
        // A series must not depend on the aliases, which follow the newest series.
        let is_exempt = drafts[user].role == Role::Data
            || (drafts[owner].role == Role::SeriesAlias && drafts[user].role != Role::SeriesAlias);
        if !is_satisfied && !is_exempt {
            let relation = drafts[owner].needed_by(&drafts[user], request.has_dependants);
            drafts[user].depends.push(relation);
        }
    }
}

/// Makes each package depend on the packages of the programs that its files run.
fn add_interpreters(
    request: &Request,
    drafts: &mut [Draft],
    references: &[Reference],
) -> Result<()> {
    let programs: Vec<_> = references
        .iter()
        .filter(|reference| reference.kind == Kind::Program && reference.written != "/bin/sh")
        .collect();
    if programs.is_empty() {
        return Ok(());
    }
    let paths: BTreeSet<PathBuf> =
        programs.iter().flat_map(|reference| reference.candidates(&[])).collect();
    let database = Database::open(request.system_directory)?;
    let owners = database.owners(&paths);
    let installed = system::installed(request.system_directory);

    for reference in programs {
        let Some(user) = index_of_owner(drafts, &reference.from) else { continue };
        let candidates = reference.candidates(&[]);
        if let Some(package) =
            candidates.iter().find_map(|path| request.dependencies.owner_of(path))
        {
            drafts[user].depends.push(package.name.clone());
            continue;
        }
        let Some(owner) = candidates.iter().find_map(|path| owners.get(path)?.first()) else {
            // The program may be a link that the alternatives system has made.
            let linked_owner = || candidates.iter().find_map(|path| database.owner(path));
            if let Some(package) = interpreters::package_of(&reference.written) {
                drafts[user].depends.push(package.to_owned());
            } else if linked_owner().is_none() {
                refuse_unknown_interpreter(reference, &drafts[user])?;
            }
            continue;
        };
        // An interpreter may be in a `-minimal` package, which other packages must not depend on.
        let name = owner.trim_end_matches("-minimal");
        let package = installed.iter().find(|package| package.name == name);
        if package.is_some_and(|package| !package.is_essential) {
            drafts[user].depends.push(name.to_owned());
        }
    }
    Ok(())
}

/// Fails if a program's interpreter is in no known package, unless the config has dependencies that
/// may provide it.
fn refuse_unknown_interpreter(reference: &Reference, user: &Draft) -> Result<()> {
    ensure!(
        !is_under_any(&reference.from, &["bin", "sbin", "libexec"])
            || !user.settings.depends.is_empty(),
        Diagnostic::new(format!(
            "{} needs the interpreter {}, which is in no known package",
            reference.from.display(),
            reference.written
        ))
        .hint(format!(
            "add the interpreter's package to build.packages, or to the `depends` of {}",
            user.name
        ))
    );
    Ok(())
}

/// Makes each package with Python modules depend on a matching version of `python3`.
fn add_python(drafts: &mut [Draft]) {
    let main_library =
        drafts.first().filter(|draft| draft.role == Role::Runtime).map(Draft::exact_relation);
    for draft in drafts.iter_mut() {
        if !draft.tree.0.keys().any(|path| path.starts_with(python::SITE)) {
            continue;
        }
        // A module may load the library at run time, which leaves no trace in any ELF file.
        if draft.role == Role::Python
            && let Some(library) = &main_library
        {
            draft.depends.push(library.clone());
        }

        let minors: BTreeSet<u32> =
            draft.tree.0.keys().filter_map(|path| python::minor_version(path)).collect();
        draft.depends.push("python3".to_owned());
        if let (Some(oldest), Some(newest)) = (minors.first(), minors.last()) {
            draft.depends.push(format!("python3 (>= 3.{oldest}~)"));
            draft.depends.push(format!("python3 (<< 3.{})", newest.saturating_add(1)));
        }
    }
}
