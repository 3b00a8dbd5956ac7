//! The `types` gate: compares the types of two releases of a library, using their debug info.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use debwright_base::error::Diagnostic;
use debwright_base::text::{counted, join_truncated};
use debwright_base::{fs, memory, parallel};
use debwright_payload::abi::exports::{demangle, is_part_of_abi};
use debwright_payload::abi::types::{self, Change, Comparison, Corpus, Sections};
use debwright_payload::tree::{directory_of, name_of, normalise};
use object::elf;

use super::findings::Findings;
use super::inspection::Inspection;
use super::unpacked::{Object, Unpacked};

/// One of the two libraries that are compared.
struct Side<'a> {
    release: &'a Unpacked,
    library: &'a Object,
    /// What messages call the library, such as "the new libkite.so.1".
    title: String,
    /// How to get more debug info. An earlier release cannot be changed, so it has no hint.
    hint: Option<&'static str>,
}

impl Side<'_> {
    /// Describes missing debug info. `amount` is "no" or "too little".
    fn lacks_debug_info(&self, amount: &str) -> Diagnostic {
        let problem = Diagnostic::new(format!("{} has {amount} debug info", self.title));
        match self.hint {
            Some(hint) => problem.hint(hint),
            None => problem,
        }
    }
}

/// Returns the changes that break existing programs. All other results go into `findings`.
pub(crate) fn compare(
    inspection: &Inspection,
    old: &Object,
    new: &Object,
    old_version: &str,
    findings: &mut Findings,
) -> Result<Vec<Change>> {
    let soname = new.name();
    // The new library comes first, because only its problems can still be fixed.
    let sides = [
        Side {
            release: inspection.new,
            library: new,
            title: format!("the new {soname}"),
            hint: Some("build with -g, and without -g1 or -gsplit-dwarf"),
        },
        Side {
            release: inspection.old,
            library: old,
            title: format!("the earlier {soname}"),
            hint: None,
        },
    ];
    let cannot_compare = format!("the types of {old_version} cannot be compared");

    if let Some(side) = sides.iter().find(|side| side.release.debug_file(side.library).is_none()) {
        let problem = side.lacks_debug_info("no");
        // Losing the debug info would silently disable this gate, so the loss counts as a break.
        if inspection.old.debug_file(old).is_some() {
            findings.fail(because(&cannot_compare, problem));
        } else {
            findings.gaps.push(as_gap(&problem));
        }
        return Ok(Vec::new());
    }
    if is_unchanged(inspection, old, new) {
        let fact = format!("{soname} and its headers have the same bytes as in {old_version}");
        findings.facts.push(fact);
        return Ok(Vec::new());
    }

    let results =
        parallel::map(&sides, 2, |side| Ok(read_corpus(inspection, side.release, side.library)))?;
    inspection.request.stop.check()?;
    let is_old_usable = results[1].as_ref().is_ok_and(|corpus| !corpus.exports.is_empty());
    let mut corpora = Vec::new();
    for (result, side) in results.into_iter().zip(sides) {
        let is_damaged = result.is_err();
        let problem = match result {
            Ok(corpus) if !corpus.exports.is_empty() => {
                corpora.push(corpus);
                continue;
            }
            Ok(_) => side.lacks_debug_info("too little"),
            Err(error) => Diagnostic::of(
                &error.context(format!("the debug info of {} cannot be read", side.title)),
            ),
        };
        if is_old_usable {
            findings.fail(because(&cannot_compare, problem));
        } else if is_damaged {
            findings.warn(because("the types were not compared", problem));
        } else {
            findings.gaps.push(as_gap(&problem));
        }
        return Ok(Vec::new());
    }

    let new_corpus = &corpora[0];
    let old_corpus = &corpora[1];
    let headers: BTreeSet<&str> = inspection.old.headers().map(name_of).collect();
    let ignore = &inspection.request.settings.ignore;
    let (changes, allowed) = Comparison::new(old_corpus, new_corpus, &headers, ignore).run();

    let undescribed = undescribed_functions(old, new, &corpora);
    if !undescribed.is_empty() {
        findings.gaps.push(format!(
            "{soname} has too little debug info for {} ({}), as happens with -g1 or assembly code",
            counted(undescribed.len(), "function"),
            join_truncated(&undescribed, ", ")
        ));
    }
    if changes.is_empty() {
        let scope = if undescribed.is_empty() { "the" } else { "all other" };
        findings.facts.push(format!("{soname} keeps {scope} types of {old_version}"));
    }
    findings.facts.extend(allowed);
    Ok(changes)
}

/// Puts a consequence in front of its cause, and keeps the hints.
fn because(consequence: &str, cause: Diagnostic) -> Diagnostic {
    Diagnostic { message: format!("{consequence}, because {cause}"), ..cause }
}

/// Turns a problem into one line. A gap is plain text, so the hints become a part of it.
fn as_gap(problem: &Diagnostic) -> String {
    let mut parts = vec![problem.message.as_str()];
    parts.extend(problem.hints.iter());
    parts.join("; ")
}

/// Returns the functions that both libraries export, and that some of the debug info omits.
fn undescribed_functions(old: &Object, new: &Object, corpora: &[Corpus]) -> Vec<String> {
    let still_exported: BTreeSet<&str> =
        new.elf.exports.iter().map(|symbol| symbol.name.as_str()).collect();
    old.elf
        .exports
        .iter()
        .filter(|symbol| symbol.kind == elf::STT_FUNC && is_part_of_abi(symbol))
        // Functions that the compiler generates, such as thunks, have no declaration.
        .filter(|symbol| !symbol.name.starts_with("_ZT"))
        .filter(|symbol| still_exported.contains(symbol.name.as_str()))
        .filter(|symbol| corpora.iter().any(|corpus| !corpus.describes(&symbol.name)))
        .map(|symbol| demangle(&symbol.name))
        .collect()
}

/// Whether the library and all of the old release's headers are identical in the new release.
fn is_unchanged(inspection: &Inspection, old: &Object, new: &Object) -> bool {
    let old_digest = |path: &Path| fs::sha256(&inspection.old.on_disk(path)).ok();
    let new_digest = |path: &Path| fs::sha256(&inspection.new.on_disk(path)).ok();
    old.elf.build_id == new.elf.build_id
        && old_digest(&old.path) == new_digest(&new.path)
        && inspection.old.headers().all(|header| old_digest(header) == new_digest(header))
}

/// Reads the types of a library from its debug info.
fn read_corpus(inspection: &Inspection, release: &Unpacked, library: &Object) -> Result<Corpus> {
    // Two libraries are read at the same time, and each may have two debug files.
    let memory_limit = memory::limit() / 4;
    let path = release.debug_file(library).context("the debug file is missing")?;
    let sections = Sections::read(&release.on_disk(&path), memory_limit)?;
    let read_shared = |name: &String| {
        let path = normalise(&directory_of(&path).join(name));
        ensure!(release.owner_of(&path).is_some(), "a part is in {name}, which no package has");
        Sections::read(&release.on_disk(&path), memory_limit)
    };
    let shared = sections.shared.as_ref().map(read_shared).transpose()?;
    types::read(&sections, shared.as_ref(), &library.elf, inspection.request.stop)
}
