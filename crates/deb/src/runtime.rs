//! What packages need beside libraries: the files that theirs name, interpreters and Python.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use debwright_payload::python;
use debwright_payload::references::{Kind, Reference};

use crate::draft::{Draft, Role};
use crate::request::Request;
use crate::system::{self, Database};

/// `named` has the references between the packages, and `outward` those to the system.
pub fn add(
    request: &Request,
    drafts: &mut [Draft],
    named: &[(Reference, PathBuf)],
    outward: &[Reference],
    warnings: &mut Vec<String>,
) -> Result<()> {
    let holder =
        |drafts: &[Draft], path: &Path| drafts.iter().position(|draft| draft.tree.has(path));
    for (reference, target) in named {
        let (Some(user), Some(owner)) = (holder(drafts, &reference.from), holder(drafts, target))
        else {
            continue;
        };
        // The data is depended on already, and by a relation that lets an old library stay.
        let is_met = matches!(drafts[user].role, Role::Runtime | Role::Programs)
            && drafts[owner].role == Role::Data;
        // A series must not hang on the plain names, which follow the newest.
        let is_free = drafts[user].role == Role::Data
            || (drafts[owner].role == Role::Plain && drafts[user].role != Role::Plain);
        if !is_met && !is_free {
            let relation = drafts[owner].needed_by(&drafts[user], request.is_needed);
            drafts[user].depends.push(relation);
        }
    }
    if !request.config.auto_depends {
        return Ok(());
    }
    add_python(request, drafts, warnings)?;
    let programs = outward.iter().filter(|it| it.kind == Kind::Program && it.written != "/bin/sh");
    let programs: Vec<_> = programs.collect();
    if programs.is_empty() {
        return Ok(());
    }
    let paths: BTreeSet<PathBuf> = programs.iter().flat_map(|it| it.candidates(&[])).collect();
    let owners = Database::open(request.system_directory)?.owners(&paths);
    let installed = system::installed(request.system_directory);
    for reference in programs {
        let needed = reference.candidates(&[]).iter().find_map(|path| request.needs.holder(path));
        if let (Some(deb), Some(user)) = (needed, holder(drafts, &reference.from)) {
            drafts[user].depends.push(deb.name.clone());
            continue;
        }
        let owner = reference.candidates(&[]).iter().find_map(|path| owners.get(path)?.first());
        // The interpreter is in a part of the package that nobody is to depend on.
        let name = owner.map(|name| name.trim_end_matches("-minimal"));
        let package = installed.iter().find(|it| name == Some(it.name.as_str()));
        if let (Some(name), Some(user)) = (name, holder(drafts, &reference.from))
            && package.is_some_and(|it| !it.is_essential)
        {
            drafts[user].depends.push(name.to_owned());
        }
    }
    Ok(())
}

fn add_python(request: &Request, drafts: &mut [Draft], warnings: &mut Vec<String>) -> Result<()> {
    let libraries: Vec<String> =
        (drafts.iter().take(1).filter(|draft| draft.role == Role::Runtime))
            .map(Draft::exactly)
            .collect();
    for draft in drafts.iter_mut() {
        let is_module = |path: &&Path| path.starts_with(python::SITE);
        if !draft.tree.0.keys().any(|path| is_module(&&**path)) {
            continue;
        }
        // A module may open the library itself, with no trace of that in any ELF file.
        if draft.role == Role::Python {
            draft.depends.extend(libraries.iter().cloned());
        }
        if Database::open(request.system_directory)?.locate(Path::new("usr/bin/python3")).is_none()
        {
            warnings.push(format!(
                "{} has Python modules, but only recommends python3, since that is not installed where it is built; install it there",
                draft.name
            ));
            draft.recommends.push("python3".to_owned());
            continue;
        }
        let minors: BTreeSet<u32> =
            draft.tree.0.keys().filter_map(|path| python::minor_version(path)).collect();
        draft.depends.push("python3".to_owned());
        if let (Some(oldest), Some(newest)) = (minors.first(), minors.last()) {
            draft.depends.push(format!("python3 (>= 3.{oldest}~)"));
            draft.depends.push(format!("python3 (<< 3.{})", newest.saturating_add(1)));
        }
    }
    Ok(())
}
