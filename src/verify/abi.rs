//! The ABI gate: would a program that was linked to the earlier release still work with this one?

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use object::elf;

use super::gate::Gate;
use super::inspection::Inspection;
use super::request::{Accept, Verdict};
use super::types::{self, Types};
use super::words::{NO_BASELINE, check, count, readable, skip_all, some_of};
use crate::config::verify::AbiPolicy;
use crate::model::{AbiChange, CheckStatus};
use crate::payload::elf::Symbol;

const STOPPED: &str = "Programs that were linked to it would break. Undo the change, raise the SONAME, or repeat the command with --accept-abi-break.";
const STOPPED_ON_MORE: &str = "--accept-abi-break covers only what the last stop showed, and some of this is new. To accept all that is shown now, repeat the command.";

/// What one of the two checks found.
#[derive(Default)]
struct Findings {
    breaks: Vec<String>,
    doubts: Vec<String>,
    facts: Vec<String>,
    /// Why something was not compared.
    gaps: Vec<String>,
}

pub fn gate(inspection: &Inspection, log: &mut dyn FnMut(&str)) -> Result<Verdict> {
    let policy = inspection.request.settings.abi;
    let skipped = |why| Ok(Verdict { checks: skip_all(&Gate::ABI, why), ..Verdict::default() });
    let (before, after) = (inspection.old.libraries(), inspection.new.libraries());
    let from = match inspection.old.version() {
        None => return skipped(NO_BASELINE),
        Some(_) if before.is_empty() => {
            return skipped("the earlier release has no shared library");
        }
        Some(version) => version,
    };
    let (mut verdict, mut gone) = (Verdict::default(), Vec::new());
    let mut found = BTreeSet::new();
    let (mut symbols, mut types) = (Findings::default(), Findings::default());
    for (soname, old) in &before {
        let Some(new) = after.get(soname) else {
            let package = &inspection.old.packages[old.package].deb.name;
            match inspection.new.packages.iter().any(|new| new.deb.name == *package) {
                true => {
                    found.insert(soname.to_string());
                    symbols.breaks.push(format!(
                    "{package} no longer has {soname}, so upgrading from {from} takes it away; a new SONAME needs a new package name"
                ));
                }
                false => symbols
                    .facts
                    .push(format!("{soname} is no longer built; {package} can stay installed")),
            }
            gone.push(format!("{soname} is no longer built"));
            continue;
        };
        let (added, removed) = compare(&old.elf.exports, &new.elf.exports);
        match removed.len() {
            0 => symbols
                .facts
                .push(format!("{soname} keeps the exports of {from} and adds {}", added.len())),
            lost => symbols.breaks.push(format!(
                "{soname} lacks {} of {from}: {}",
                count(lost, "export"),
                some_of(&removed, ", ")
            )),
        }
        let mut change = AbiChange { soname: soname.to_string(), added, removed, changed: None };
        found.extend(change.breaks());
        let compared = inspection
            .gates
            .contains(&Gate::Types)
            .then(|| types::compare(inspection, old, new, log));
        match compared.transpose()? {
            None => {}
            Some(Types::Same) => types.facts.push(format!("{soname} keeps the types of {from}")),
            Some(Types::Unknown(why)) => types.gaps.push(why),
            Some(Types::Broken(why)) => types.doubts.push(why),
            Some(Types::Changed { report, digests }) => {
                found.extend(digests.iter().map(|digest| format!("{soname} type {digest}")));
                types.breaks.push(format!("{soname} changes types of {from}:\n{report}"));
                change.changed = Some(report);
            }
        }
        if !(change.added.is_empty() && change.removed.is_empty() && change.changed.is_none()) {
            verdict.abi.push(change);
        }
    }
    let fresh = after.keys().filter(|soname| !before.contains_key(*soname));
    symbols.facts.extend(fresh.map(|soname| format!("{soname} is new")));

    let breaks = [&symbols.breaks[..], &types.breaks].concat().join("\n");
    let (accepted, cure) = match inspection.request.accept {
        Accept::Nothing => (false, STOPPED),
        Accept::Only(shown) => (found.is_subset(shown), STOPPED_ON_MORE),
        Accept::Anything => (true, STOPPED),
    };
    let (on_break, next) = if policy == AbiPolicy::Warn {
        (CheckStatus::Warned, "This goes through because verify.abi is \"warn\".")
    } else if accepted {
        verdict.accepted = Some(breaks).filter(|breaks| !breaks.is_empty());
        (CheckStatus::Warned, "This break was accepted.")
    } else {
        verdict.breaks = found;
        (CheckStatus::Failed, cure)
    };
    // A library that is gone has no types to overlook, but nor were any compared.
    if types.facts.is_empty() {
        types.gaps.extend(gone);
    }
    for (gate, found) in Gate::ABI.into_iter().zip([symbols, types]) {
        verdict.checks.push(if !found.breaks.is_empty() {
            check(gate, on_break, format!("{}\n{next}", found.breaks.join("\n")))
        } else if !found.doubts.is_empty() {
            check(gate, CheckStatus::Warned, some_of(&found.doubts, "\n"))
        } else {
            let status =
                if found.gaps.is_empty() { CheckStatus::Passed } else { CheckStatus::Skipped };
            check(gate, status, some_of(&[found.gaps, found.facts].concat(), "; "))
        });
    }
    Ok(verdict)
}

/// The symbols that were added and removed, as people know them.
fn compare(old: &[Symbol], new: &[Symbol]) -> (Vec<String>, Vec<String>) {
    let missing = |from: &[Symbol], to: &[Symbol], serves: fn(&Symbol, &Symbol) -> bool| {
        let mut by_name: BTreeMap<&str, Vec<&Symbol>> = BTreeMap::new();
        to.iter().for_each(|symbol| by_name.entry(&symbol.name).or_default().push(symbol));
        let is_there = |it: &Symbol| {
            by_name.get(it.name.as_str()).into_iter().flatten().any(|other| serves(other, it))
        };
        let names =
            from.iter().filter(|it| is_promise(it) && !is_there(it)).map(|it| match &it.version {
                Some(version) => format!("{}@{version}", readable(&it.name)),
                None => readable(&it.name),
            });
        // A constructor has several symbols under one name.
        names.collect::<BTreeSet<_>>().into_iter().collect()
    };
    (missing(new, old, |old, new| serves(new, old)), missing(old, new, serves))
}

/// Whether a program that was bound to `old` can be bound to `new`, which has the same name.
fn serves(new: &Symbol, old: &Symbol) -> bool {
    let is_data = |it: &Symbol| it.kind == elf::STT_OBJECT || it.kind == elf::STT_TLS;
    let is_untyped = new.kind == elf::STT_NOTYPE || old.kind == elf::STT_NOTYPE;
    (old.version.is_none() || old.version == new.version)
        && (is_untyped || new.kind == old.kind || !(is_data(new) || is_data(old)))
}

/// A C++ compiler emits templates and inline functions wherever they are used, and each user has its
/// own copy, so theirs come and go freely. A version's own name is no export either.
fn is_promise(symbol: &Symbol) -> bool {
    let is_copy = symbol.name.starts_with("_Z") && symbol.binding != elf::STB_GLOBAL;
    !is_copy && symbol.version.as_ref() != Some(&symbol.name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn function(name: &str, version: Option<&str>) -> Symbol {
        Symbol {
            name: name.into(),
            version: version.map(String::from),
            binding: elf::STB_GLOBAL,
            kind: elf::STT_FUNC,
        }
    }

    fn removed(old: Symbol, new: &[Symbol]) -> Vec<String> {
        compare(&[old], new).1
    }

    #[test]
    fn a_symbol_may_gain_a_version_but_not_lose_or_change_one() {
        let (plain, one, two) =
            (function("f", None), function("f", Some("V1")), function("f", Some("V2")));
        assert_eq!(
            compare(std::slice::from_ref(&plain), std::slice::from_ref(&one)),
            (vec![], vec![])
        );
        assert_eq!(removed(one.clone(), &[plain]), ["f@V1"]);
        assert_eq!(removed(one.clone(), std::slice::from_ref(&two)), ["f@V1"]);
        assert_eq!(
            compare(std::slice::from_ref(&one), &[one.clone(), two]),
            (vec!["f@V2".into()], vec![])
        );
    }

    #[test]
    fn a_weak_symbol_counts_unless_it_is_a_copy_of_cpp_code() {
        let weak = |name| Symbol { binding: elf::STB_WEAK, ..function(name, None) };
        assert_eq!(removed(weak("hook"), &[]), ["hook"]);
        assert!(removed(weak("_Z5twiceIiET_S0_"), &[]).is_empty());
        assert_eq!(removed(function("_ZN3gpu4openEi", None), &[]), ["gpu::open(int)"]);
    }

    #[test]
    fn a_function_may_become_an_ifunc_but_not_a_variable() {
        let of_kind = |kind| Symbol { kind, ..function("f", None) };
        assert!(removed(function("f", None), &[of_kind(elf::STT_GNU_IFUNC)]).is_empty());
        assert_eq!(removed(function("f", None), &[of_kind(elf::STT_OBJECT)]), ["f"]);
    }
}
