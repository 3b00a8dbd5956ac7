//! The ABI gate: would a program that was linked to the earlier release still work with this one?

use std::collections::BTreeSet;

use anyhow::Result;
use debwright_base::error::Diagnostic;
use debwright_base::text::{counted, join_truncated};
use debwright_deb::PackageFile;
use debwright_model::config::verify::AbiPolicy;
use debwright_model::version::Relation;
use debwright_model::{AbiChange, CheckStatus};
use debwright_payload::abi::exports::{self, is_ignored};
use debwright_payload::abi::types::{Extent, report};
use debwright_payload::elf::Elf;

use super::conflicts::Fate;
use super::findings::Findings;
use super::inspection::Inspection;
use super::request::{Accept, Verdict};
use super::unpacked::Object;
use super::words::{NO_BASELINE, check};
use super::{SYMBOLS, TYPES, distribution, types};

/// Ends a line of [`Verdict::breaks`] for a library whose types cannot be compared.
const NO_DEBUG_INFO: &str = " debug info";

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
            if inspection.runs(TYPES) {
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
fn outgrown_dependency(inspection: &Inspection, old: &PackageFile) -> Option<Relation> {
    old.dependencies().find(|needed| {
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
            self.symbols.facts.push(format!(
                "verify.ignore exempts the loss of {}",
                join_truncated(&ignored, ", ")
            ));
        }
        match removed.len() {
            0 => self
                .symbols
                .facts
                .push(format!("{soname} keeps the exports of {from} and adds {}", added.len())),
            lost => self.symbols.stop(format!(
                "{soname} lacks {} of {from}: {}",
                counted(lost, "export"),
                join_truncated(&removed, ", ")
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
        let problems = |found: &Findings| {
            found.faults.iter().map(|fault| fault.diagnostic.clone()).collect::<Vec<_>>()
        };
        // A type that has changed in two accepted releases differs from the baseline in a third way.
        let subject = |line: &String| line.split(DIGEST).next().unwrap_or_default().to_owned();
        let earlier: BTreeSet<String> = request.accepted_earlier.iter().map(subject).collect();
        let open: Vec<_> =
            verdict.breaks.iter().filter(|it| !earlier.contains(&subject(it))).collect();
        let (status, conclusion) = if request.settings.abi == AbiPolicy::Warn {
            verdict.breaks.clear();
            (
                CheckStatus::Warned,
                Diagnostic::new("This goes through because verify.abi is \"warn\"."),
            )
        } else if open.is_empty() {
            verdict.breaks.clear();
            (CheckStatus::Warned, Diagnostic::new("This break was accepted when it was released."))
        } else if let Some(refusal) = refusal(request.accept, &open) {
            (CheckStatus::Failed, refusal)
        } else {
            let accepted = Diagnostic::join([problems(&symbols), problems(&types)].concat());
            verdict.accepted = Some(accepted.unwrap_or_default().message);
            (CheckStatus::Warned, Diagnostic::new("This break was accepted."))
        };
        for (gate, found) in [(SYMBOLS, symbols), (TYPES, types)] {
            verdict.checks.push(if found.faults.is_empty() {
                found.into_check(gate)
            } else {
                let detail =
                    Diagnostic::join(problems(&found).into_iter().chain([conclusion.clone()]));
                check(gate, status, detail.unwrap_or_default())
            });
        }
        verdict
    }
}

/// Why these breaks stop the release, unless they are accepted.
fn refusal(accept: &Accept, breaks: &[&String]) -> Option<Diagnostic> {
    match accept {
Accept::Anything => None,
Accept::Only(shown) if breaks.iter().all(|key| shown.contains(*key)) => None,
Accept::Only(_) => Some(Diagnostic::new("Some of this is new since the last stop, and --accept-abi-break covers only what that stop showed.")
.cli_hint("to accept everything that is shown now, repeat the command")),
Accept::Nothing if breaks.iter().all(|key| key.ends_with(NO_DEBUG_INFO)) => Some(Diagnostic::new("A change of the types would go unnoticed.")
.cli_hint("to release without the comparison, repeat the command with --accept-abi-break")),
Accept::Nothing => Some(Diagnostic::new("Programs that were linked against the earlier release would break.")
.hint("undo the change, or raise the SONAME")
.hint("to exempt a name permanently, add it to verify.ignore")
.cli_hint("to accept the break, repeat the command with --accept-abi-break")),
}
}
