//! The `types` gate: compares the types of two releases of a library.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use debwright_base::error::describe;
use debwright_base::text::{counted, join_truncated};
use debwright_base::{fs, memory, parallel};
use debwright_payload::abi::exports::{is_promise, readable};
use debwright_payload::abi::types::{self, Change, Corpus, Sections, Walk};
use debwright_payload::tree::{directory_of, name_of, normalise};
use object::elf;

use crate::gates::findings::Findings;
use crate::gates::inspection::Inspection;
use crate::gates::unpacked::{Object, Unpacked};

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
    // Losing the debug info would switch this check off unnoticed, so it counts as a break.
    let had_debug_info = inspection.old.debug_file(old).is_some();
    if let Some((.., which, cure)) =
        sides.iter().find(|(release, it, ..)| release.debug_file(it).is_none())
    {
        let text = format!("{which} {soname} has no debug info{cure}");
        if had_debug_info {
            found.stop(format!("the types of {from} cannot be compared, since {text}"));
        } else {
            found.gaps.push(text);
        }
        return Ok(Vec::new());
    }
    if is_unchanged(inspection, old, new) {
        found.facts.push(format!("{soname} and its headers have the same bytes as in {from}"));
        return Ok(Vec::new());
    }
    let mut corpora = Vec::new();
    let both = parallel::map(&sides, 2, |(release, it, ..)| Ok(read(inspection, release, it)))?;
    inspection.request.stop.check()?;
    let is_old_usable = both[1].as_ref().is_ok_and(|corpus| !corpus.exports.is_empty());
    for (corpus, (.., which, cure)) in both.into_iter().zip(sides) {
        let is_damaged = corpus.is_err();
        let text = match corpus {
            Ok(corpus) if !corpus.exports.is_empty() => {
                corpora.push(corpus);
                continue;
            }
            Ok(_) => format!("{which} {soname} has too little debug info{cure}"),
            Err(why) => {
                format!("the debug info of {which} {soname} cannot be read: {}", describe(&why))
            }
        };
        if is_old_usable {
            found.stop(format!("the types of {from} cannot be compared, since {text}"));
        } else if is_damaged {
            found.warn(format!("the types were not compared, since {text}"));
        } else {
            found.gaps.push(text);
        }
        return Ok(Vec::new());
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
            "{soname} has too little debug info for {} ({}), as after -g1 or in assembly",
            counted(unknown.len(), "function"),
            join_truncated(&unknown, ", ")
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

fn read(inspection: &Inspection, release: &Unpacked, object: &Object) -> Result<Corpus> {
    // The earlier library is read at the same time.
    let room = memory::limit() / 4;
    let path = release.debug_file(object).context("it is missing")?;
    let own = Sections::read(&release.place(&path), room)?;
    let read_shared = |name: &String| {
        let path = normalise(&directory_of(&path).join(name));
        ensure!(release.holder(&path).is_some(), "a part is in {name}, which no package has");
        Sections::read(&release.place(&path), room)
    };
    let shared = own.shared.as_ref().map(read_shared).transpose()?;
    types::read(&own, shared.as_ref(), &object.elf, inspection.request.stop)
}
