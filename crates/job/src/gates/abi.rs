//! The ABI gate: would a program that was linked to the earlier release still work with this one?

use std::collections::BTreeSet;

use anyhow::Result;
use debwright_base::text::{counted, some_of};
use debwright_deb::Deb;
use debwright_model::config::verify::AbiPolicy;
use debwright_model::version::Relation;
use debwright_model::{AbiChange, CheckStatus};
use debwright_payload::abi::exports::{self, is_ignored};
use debwright_payload::abi::types::{Extent, report};
use debwright_payload::elf::Elf;

use super::conflicts::Fate;
use super::findings::Findings;
use super::gate::Gate;
use super::inspection::Inspection;
use super::request::{Accept, Verdict};
use super::unpacked::Object;
use super::words::{NO_BASELINE, check};
use super::{distribution, types};

const STOPPED: &str = "Programs that were linked to it would break. Undo the change, raise the SONAME, or repeat the command with --accept-abi-break. To exempt a name permanently, add it to verify.ignore.";
const STOPPED_UNCOMPARED: &str = "A change of the types would go unnoticed. To release without the comparison, repeat the command with --accept-abi-break.";
/// Ends a line of [`Verdict::breaks`] for a library whose types cannot be compared.
const NO_DEBUG_INFO: &str = " debug info";
const STOPPED_ON_MORE: &str = "--accept-abi-break covers only what the last stop showed, and some of this is new. To accept all that is shown now, repeat the command.";
/// Sets a changed type's name apart from how it has changed, in a line of [`Verdict::breaks`].
const DIGEST: &str = " #";

#[derive(Default)]
struct Comparison {
    symbols: Findings,
    types: Findings,
    verdict: Verdict,
}

pub fn gate(inspection: &Inspection) -> Result<Verdict> {
    let (before, after) = (inspection.old.libraries(), inspection.new.libraries());
    let (mut found, mut gone) = (Comparison::default(), Vec::new());
    let from = inspection.old.version().map(ToString::to_string).unwrap_or_default();
    for (soname, old) in &before {
        let package = &inspection.old.packages[old.package].deb.name;
        if let Some(new) = after.get(soname) {
            let mut change = found.exports(inspection, &old.elf, new, &from);
            if inspection.runs(Gate::Types) {
                change.changed = found.types(inspection, old, new, &from)?;
            }
            found.record(change);
        } else if inspection.new.objects.iter().any(|object| object.elf.soname == old.elf.soname) {
            gone.push(format!("{soname} is private now"));
        } else {
            gone.push(format!("{soname} is no longer built"));
            let stuck = outgrown_dependency(inspection, &inspection.old.packages[old.package].deb);
            if inspection.new.has_package(package) {
                found.verdict.breaks.insert(soname.to_string());
                found.symbols.stop(format!(
                    "{package} no longer has {soname}, so upgrading from {from} takes it away; a new SONAME needs a new package name"
                ));
            } else if let Some(needed) = stuck {
                found.verdict.breaks.insert(soname.to_string());
                found.symbols.stop(format!(
                    "{soname} is no longer built, and {package} needs {needed}, so apt must remove it to upgrade the rest"
                ));
            } else {
                found
                    .symbols
                    .facts
                    .push(format!("{soname} is no longer built; {package} can stay installed"));
            }
        }
    }
    // A library that is gone has no types to overlook, but nor were any compared.
    if found.types.facts.is_empty() {
        found.types.gaps.extend(gone);
    }
    let mut fresh: BTreeSet<&str> =
        after.keys().copied().filter(|it| !before.contains_key(it)).collect();
    let contests = inspection.rivals.contests(inspection.new).into_iter();
    let taken: Vec<_> =
        contests.filter(|it| it.fate == Fate::TakenOver && fresh.remove(it.ours.name())).collect();
    for contest in &taken {
        let from = format!("the distribution's {}", contest.rival.title());
        let change = found.exports(inspection, contest.theirs, contest.ours, &from);
        found.record(change);
        found.types.gaps.push(format!("{from} has no debug info"));
    }
    let replaced = inspection.rivals.packages.iter();
    for rival in replaced.filter(|rival| !inspection.old.has_package(rival.name())) {
        for soname in distribution::dropped_sonames(inspection, rival) {
            found.symbols.stop(distribution::describe_dropped(rival, &soname));
            found.verdict.breaks.insert(soname);
        }
    }
    if before.is_empty() && taken.is_empty() && found.verdict.breaks.is_empty() {
        let why =
            if from.is_empty() { NO_BASELINE } else { "the earlier release has no shared library" };
        (found.symbols, found.types) = (Findings::skipped(why), Findings::skipped(why));
    } else {
        found.symbols.facts.extend(fresh.iter().map(|soname| format!("{soname} is new")));
    }
    Ok(found.judge(inspection))
}

/// A dependency of an earlier package on another of ours that the new release no longer meets.
fn outgrown_dependency(inspection: &Inspection, old: &Deb) -> Option<Relation> {
    old.control.dependencies().find(|needed| {
        let mut new = inspection.new.packages.iter().map(|package| &package.deb);
        new.any(|deb| deb.name == needed.name() && !needed.admits(Some(&deb.version)))
    })
}

impl Comparison {
    fn exports(
        &mut self,
        inspection: &Inspection,
        old: &Elf,
        new: &Object,
        from: &str,
    ) -> AbiChange {
        let (soname, ignore) = (new.name(), &inspection.request.settings.ignore);
        let added = exports::compare(&old.exports, &new.elf.exports).0;
        let missing = exports::missing(&old.exports, &new.elf.exports).into_iter();
        let (ignored, lost): (Vec<_>, Vec<_>) =
            missing.partition(|it| is_ignored(ignore, &it.name));
        let (ignored, removed) = (exports::names(&ignored), exports::names(&lost));
        if !ignored.is_empty() {
            self.symbols
                .facts
                .push(format!("verify.ignore exempts the loss of {}", some_of(&ignored, ", ")));
        }
        match removed.len() {
            0 => self
                .symbols
                .facts
                .push(format!("{soname} keeps the exports of {from} and adds {}", added.len())),
            lost => self.symbols.stop(format!(
                "{soname} lacks {} of {from}: {}",
                counted(lost, "export"),
                some_of(&removed, ", ")
            )),
        }
        AbiChange { soname: soname.to_owned(), added, removed, ..AbiChange::default() }
    }

    /// Returns the changes in more detail than the message has.
    fn types(
        &mut self,
        inspection: &Inspection,
        old: &Object,
        new: &Object,
        from: &str,
    ) -> Result<Option<String>> {
        let soname = new.name();
        let faults_before = self.types.faults.len();
        let changes = types::compare(inspection, (old, new), from, &mut self.types)?;
        if self.types.faults.len() > faults_before {
            self.verdict.breaks.insert(format!("{soname}{NO_DEBUG_INFO}"));
        }
        if changes.is_empty() {
            return Ok(None);
        }
        let keys =
            changes.iter().map(|it| format!("{soname} type {}{DIGEST}{}", it.subject, it.digest()));
        self.verdict.breaks.extend(keys);
        let summary = report(&changes, Extent::MESSAGE);
        self.types.stop(format!("{soname} changes types of {from}:\n{summary}"));
        Ok(Some(report(&changes, Extent::RECORD)))
    }

    fn record(&mut self, change: AbiChange) {
        self.verdict.breaks.extend(change.breaks());
        if !(change.added.is_empty() && change.removed.is_empty() && change.changed.is_none()) {
            self.verdict.abi.push(change);
        }
    }

    fn judge(self, inspection: &Inspection) -> Verdict {
        let (Self { symbols, types, mut verdict }, request) = (self, inspection.request);
        let words =
            |found: &Findings| found.faults.iter().map(|it| it.text.clone()).collect::<Vec<_>>();
        // A type that has changed in two accepted releases differs from the baseline in a third way.
        let subject = |line: &String| line.split(DIGEST).next().unwrap_or_default().to_owned();
        let earlier: BTreeSet<String> = request.accepted_earlier.iter().map(subject).collect();
        let open: Vec<_> =
            verdict.breaks.iter().filter(|it| !earlier.contains(&subject(it))).collect();
        let (is_accepted, cure) = match request.accept {
            Accept::Nothing if open.iter().all(|line| line.ends_with(NO_DEBUG_INFO)) => {
                (false, STOPPED_UNCOMPARED)
            }
            Accept::Nothing => (false, STOPPED),
            Accept::Only(shown) => (open.iter().all(|it| shown.contains(*it)), STOPPED_ON_MORE),
            Accept::Anything => (true, STOPPED),
        };
        let (on_break, next) = if request.settings.abi == AbiPolicy::Warn {
            verdict.breaks.clear();
            (CheckStatus::Warned, "This goes through because verify.abi is \"warn\".")
        } else if open.is_empty() {
            verdict.breaks.clear();
            (CheckStatus::Warned, "This break was accepted when it was released.")
        } else if is_accepted {
            verdict.accepted = Some([words(&symbols), words(&types)].concat().join("\n"));
            (CheckStatus::Warned, "This break was accepted.")
        } else {
            (CheckStatus::Failed, cure)
        };
        for (gate, found) in Gate::ABI.into_iter().zip([symbols, types]) {
            verdict.checks.push(match found.faults.is_empty() {
                true => found.into_check(gate),
                false => check(gate, on_break, format!("{}\n{next}", words(&found).join("\n"))),
            });
        }
        verdict
    }
}
