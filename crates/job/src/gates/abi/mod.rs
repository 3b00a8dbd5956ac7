//! The ABI gates, `symbols` and `types`. They check that a program which was linked against the
//! earlier release still works with the new release.
//!
//! `descriptions` reads both releases, with the help of `headers`. `symbols` and `types` compare
//! them, and `verdict` decides whether their findings stop the release.

mod descriptions;
mod headers;
mod symbols;
mod types;
mod verdict;

use std::collections::BTreeSet;

use anyhow::Result;
use debwright_model::AbiChange;

use super::conflicts::Resolution;

use super::findings::Findings;
use super::inspection::Inspection;
use super::request::Verdict;

use super::wording::NO_BASELINE;
use crate::descriptions::Descriptions;
use descriptions::Described;
use types::TypesGate;

/// The results of both gates, as they accumulate.
struct Comparison<'a> {
    inspection: &'a Inspection<'a>,
    baseline: &'a Described,
    symbols: Findings,
    types: Findings,
    verdict: Verdict,
}

/// Compares the release's libraries with those of the baseline, and with the distribution's
/// libraries that they replace.
pub(crate) fn gate(inspection: &Inspection) -> Result<Verdict> {
    let old_libraries = inspection.old.libraries();
    let new_libraries = inspection.new.libraries();
    let old_version = inspection.old.version().map(ToString::to_string).unwrap_or_default();
    let described = descriptions::describe(inspection)?;
    let mut types = TypesGate::run(inspection, &described, &old_version)?;
    let mut comparison = Comparison {
        inspection,
        baseline: &described.0,
        symbols: Findings::default(),
        types: types.findings,
        verdict: Verdict { breaks: types.breaks, ..Verdict::default() },
    };

    let mut not_compared = Vec::new();
    for (soname, old) in &old_libraries {
        if let Some(new) = new_libraries.get(soname) {
            let copies = comparison.lost_copies(&old.elf, &new.elf)?;
            let change = comparison.compare_exports(&old.elf, new, copies, &old_version);
            comparison.record(AbiChange { changed: types.reports.remove(*soname), ..change });
        } else if inspection.new.objects.iter().any(|object| object.elf.soname == old.elf.soname) {
            not_compared.push(format!("{soname} has become private"));
        } else {
            not_compared.push(format!("{soname} is no longer built"));
            comparison.check_removed_library(old, &old_version);
        }
    }
    // A removed library has no types whose change could be overlooked. It counts as a gap only if
    // no other library was compared either.
    if comparison.types.facts.is_empty() {
        comparison.types.gaps.extend(not_compared);
    }

    let mut added: BTreeSet<&str> =
        new_libraries.keys().copied().filter(|name| !old_libraries.contains_key(name)).collect();
    let mut replaces_distribution_library = false;
    for conflict in inspection.conflicts.library_conflicts(inspection.new) {
        if conflict.resolution == Resolution::TakenOver && added.remove(conflict.library.name()) {
            replaces_distribution_library = true;
            let origin = format!("the distribution's {}", conflict.other.title());
            let change = comparison.compare_exports(
                conflict.other_elf,
                conflict.library,
                Vec::new(),
                &origin,
            );
            comparison.record(change);
            comparison.types.gaps.push(format!("{origin} has no debug info"));
        }
    }
    comparison.check_dropped_distribution_libraries();

    let has_nothing_to_compare = old_libraries.is_empty()
        && !replaces_distribution_library
        && comparison.verdict.breaks.is_empty();
    if has_nothing_to_compare {
        let reason = if old_version.is_empty() {
            NO_BASELINE
        } else {
            "the earlier release has no shared library"
        };
        comparison.symbols = Findings::skipped(reason);
        comparison.types = Findings::skipped(reason);
    } else {
        comparison.symbols.facts.extend(added.iter().map(|soname| format!("{soname} is new")));
    }
    let Comparison { symbols, types, verdict, .. } = comparison;
    // A release that has failed may be tested again in a corrected environment.
    let is_sound = types.faults.is_empty();
    let mut verdict = verdict::decide(inspection.request, symbols, types, verdict);
    let is_final = is_sound || verdict.accepted.is_some() || verdict.breaks.is_empty();
    let (old, new) = described;
    *verdict.descriptions = Descriptions {
        old: old.is_new.then_some(old.description),
        new: (new.is_new && is_final && !new_libraries.is_empty()).then_some(new.description),
    };
    Ok(verdict)
}
