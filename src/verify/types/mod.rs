//! Changed types and layouts. libabigail's `abidw` reads the debug info; the rules are ours, since
//! `abidiff` knows neither reserved bits nor every kind of header.

mod change;
mod corpus;
mod members;
mod walk;

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};
use object::elf;

use super::exports::is_promise;
use super::findings::Findings;
use super::inspection::Inspection;
use super::script::{Script, quote};
use super::unpacked::{DEBUG, Object, Unpacked};
use super::words::{count, readable, some_of};
use crate::base::error::describe;
use crate::base::fs;
use crate::payload::tree::name_of;
use change::Change;
pub use change::report;
use corpus::Corpus;
use walk::Walk;

const MAX_CORPUS: u64 = 512 << 20;

/// Returns the changes that break programs. All else goes into `found`.
pub fn compare(
    inspection: &Inspection,
    (old, new): (&Object, &Object),
    from: &str,
    found: &mut Findings,
) -> Result<Vec<Change>> {
    let soname = new.name();
    // The new one comes first, since only that can still be mended.
    let sides = [
        (inspection.new, new, "the new", "; build with -g, and without -g1 or -gsplit-dwarf"),
        (inspection.old, old, "the earlier", ""),
    ];
    if let Some((.., which, cure)) =
        sides.iter().find(|(release, it, ..)| !release.has_debug_info(it))
    {
        found.gaps.push(format!("{which} {soname} has no debug info{cure}"));
        return Ok(Vec::new());
    }
    if is_unchanged(inspection, old, new) {
        found.facts.push(format!("{soname} and its headers have the same bytes as in {from}"));
        return Ok(Vec::new());
    }
    let mut corpora = Vec::new();
    for (release, object, which, cure) in sides {
        match read(inspection, release, object)? {
            Ok(corpus) if corpus.has_types() => corpora.push(corpus),
            Ok(_) => {
                found.gaps.push(format!("{which} {soname} has too little debug info{cure}"));
                return Ok(Vec::new());
            }
            Err(why) => {
                found.doubts.push(format!("the types of {soname} were not compared: abidw {why}"));
                return Ok(Vec::new());
            }
        }
    }
    let headers: BTreeSet<&str> = inspection.old.headers().map(name_of).collect();
    let ignore = &inspection.request.settings.ignore;
    let (changes, allowed) = Walk::new(&corpora[1], &corpora[0], &headers, ignore).run();

    let kept: BTreeSet<&str> = new.elf.exports.iter().map(|it| it.name.as_str()).collect();
    // The compiler's own, such as thunks, have no declaration.
    let functions = old.elf.exports.iter().filter(|it| {
        it.kind == elf::STT_FUNC
            && is_promise(it)
            && !it.name.starts_with("_ZT")
            && kept.contains(it.name.as_str())
    });
    let unknown = functions.filter(|it| corpora.iter().any(|corpus| !corpus.describes(&it.name)));
    let unknown: Vec<_> = unknown.map(|it| readable(&it.name)).collect();
    if !unknown.is_empty() {
        found.gaps.push(format!(
            "{soname} has too little debug info for {} ({}), as after -g1, in assembly, or where the compiler merges identical functions",
            count(unknown.len(), "function"),
            some_of(&unknown, ", ")
        ));
    }
    if changes.is_empty() {
        let which = if unknown.is_empty() { "the" } else { "all other" };
        found.facts.push(format!("{soname} keeps {which} types of {from}"));
    }
    found.facts.extend(allowed);
    Ok(changes)
}

fn is_unchanged(inspection: &Inspection, old: &Object, new: &Object) -> bool {
    let sum = |release: &Unpacked, path: &Path| fs::sha256(&release.place(path)).ok();
    let (before, after) = (inspection.old, inspection.new);
    old.elf.build_id == new.elf.build_id
        && sum(before, &old.path) == sum(after, &new.path)
        && before.headers().all(|header| sum(before, header) == sum(after, header))
}

/// The inner error says how `abidw` failed.
fn read(
    inspection: &Inspection,
    release: &Unpacked,
    object: &Object,
) -> Result<Result<Corpus, String>> {
    let top = inspection.host.work().join(&release.tree);
    let mut script = Script::default();
    let id = script.step(&format!(
        "abidw --exported-interfaces-only --short-locs --no-parameter-names -d {} {} >corpus.xml",
        quote(top.join(DEBUG)),
        quote(top.join(&object.path))
    ));
    if let Some(why) = inspection.run(&script, inspection.host)?.failure(id) {
        return Ok(Err(why));
    }
    let xml = fs::read_limited(&inspection.request.scratch.join("corpus.xml"), MAX_CORPUS);
    let corpus = xml.and_then(|xml| Corpus::parse(&String::from_utf8_lossy(&xml)));
    Ok(corpus.context("gave what cannot be read").map_err(|error| describe(&error)))
}
