//! The ABI gates, `symbols` and `types`. They check that a program which was linked against the
//! earlier release still works with the new release.

use std::collections::BTreeSet;

use anyhow::Result;
use debwright_base::error::Diagnostic;
use debwright_base::text::{counted, join_truncated};
use debwright_deb::PackageFile;
use debwright_model::config::verify::AbiPolicy;
use debwright_model::version::Relation;
use debwright_model::{AbiChange, CheckStatus};
use debwright_payload::abi::exports::{self, is_ignored};
use debwright_payload::abi::types::{ReportLimits, report};
use debwright_payload::elf::Elf;

use super::conflicts::Resolution;
use super::findings::Findings;
use super::inspection::Inspection;
use super::request::{Accept, Verdict};
use super::unpacked::Object;
use super::wording::{NO_BASELINE, sanitized_check};
use super::{SYMBOLS, TYPES, distribution, types};

/// The suffix of a key in [`Verdict::breaks`] for a library whose types cannot be compared.
const NO_DEBUG_INFO_SUFFIX: &str = " debug info";

/// Separates a type's name from the digest of its change, in a key of [`Verdict::breaks`].
const DIGEST_SEPARATOR: &str = " #";

/// The results of both gates, as they accumulate.
struct Comparison<'a> {
    inspection: &'a Inspection<'a>,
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
    let mut comparison = Comparison::new(inspection);

    let mut not_compared = Vec::new();
    for (soname, old) in &old_libraries {
        if let Some(new) = new_libraries.get(soname) {
            let mut change = comparison.compare_exports(&old.elf, new, &old_version);
            if inspection.runs(TYPES) {
                change.changed = comparison.compare_types(old, new, &old_version)?;
            }
            comparison.record(change);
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
            let change = comparison.compare_exports(conflict.other_elf, conflict.library, &origin);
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
    Ok(comparison.into_verdict())
}

/// Returns a dependency of an old package on a sibling package whose new version does not meet it.
fn outgrown_dependency(inspection: &Inspection, old: &PackageFile) -> Option<Relation> {
    old.dependencies().find(|dependency| {
        inspection.new.packages.iter().any(|package| {
            package.name() == dependency.name() && !dependency.admits(Some(&package.file.version))
        })
    })
}

impl<'a> Comparison<'a> {
    fn new(inspection: &'a Inspection<'a>) -> Self {
        Self {
            inspection,
            symbols: Findings::default(),
            types: Findings::default(),
            verdict: Verdict::default(),
        }
    }

    /// Reports a break if clients cannot keep a library that the new release lacks.
    fn check_removed_library(&mut self, library: &Object, old_version: &str) {
        let soname = library.name();
        let old_package = &self.inspection.old.packages[library.package];
        let package = old_package.name();
        if self.inspection.new.has_package(package) {
            self.verdict.breaks.insert(soname.to_owned());
            let message = format!(
                "{package} no longer has {soname}, so upgrading from {old_version} takes it away"
            );
            let hint = "give the package a new name when its SONAME changes";
            self.symbols.fail(Diagnostic::new(message).hint(hint));
        } else if let Some(dependency) = outgrown_dependency(self.inspection, &old_package.file) {
            self.verdict.breaks.insert(soname.to_owned());
            self.symbols.fail(format!(
                "{soname} is no longer built, and {package} needs {dependency}, so apt must \
                 remove it to upgrade the rest"
            ));
        } else {
            let fact = format!("{soname} is no longer built; {package} can stay installed");
            self.symbols.facts.push(fact);
        }
    }

    /// Reports a break for each library that clients lose when the release first upgrades a package
    /// of the distribution.
    fn check_dropped_distribution_libraries(&mut self) {
        let inspection = self.inspection;
        for other in &inspection.conflicts.packages {
            if inspection.old.has_package(other.name()) {
                continue;
            }
            for soname in distribution::dropped_sonames(inspection, other) {
                self.symbols.fail(distribution::dropped_library_problem(other, &soname));
                self.verdict.breaks.insert(soname);
            }
        }
    }

    /// Compares the exported symbols. `origin` names the release or package that `old` is from.
    fn compare_exports(&mut self, old: &Elf, new: &Object, origin: &str) -> AbiChange {
        let soname = new.name();
        let ignore = &self.inspection.request.settings.ignore;
        let (added, _) = exports::compare(&old.exports, &new.elf.exports);
        let (ignored, removed): (Vec<_>, Vec<_>) = exports::missing(&old.exports, &new.elf.exports)
            .into_iter()
            .partition(|symbol| is_ignored(ignore, &symbol.name));
        let ignored = exports::names(&ignored);
        let removed = exports::names(&removed);

        if !ignored.is_empty() {
            let ignored = join_truncated(&ignored, ", ");
            self.symbols.facts.push(format!("verify.ignore exempts the loss of {ignored}"));
        }
        if removed.is_empty() {
            let fact = format!("{soname} keeps the exports of {origin} and adds {}", added.len());
            self.symbols.facts.push(fact);
        } else {
            self.symbols.fail(format!(
                "{soname} lacks {} of {origin}: {}",
                counted(removed.len(), "export"),
                join_truncated(&removed, ", ")
            ));
        }
        AbiChange { soname: soname.to_owned(), added, removed, ..AbiChange::default() }
    }

    /// Compares the types. Returns a fuller report of the incompatible changes than the check has.
    fn compare_types(
        &mut self,
        old: &Object,
        new: &Object,
        old_version: &str,
    ) -> Result<Option<String>> {
        let soname = new.name();
        let faults_before = self.types.faults.len();
        let changes = types::compare(self.inspection, old, new, old_version, &mut self.types)?;
        if self.types.faults.len() > faults_before {
            self.verdict.breaks.insert(format!("{soname}{NO_DEBUG_INFO_SUFFIX}"));
        }
        if changes.is_empty() {
            return Ok(None);
        }

        for change in &changes {
            let key =
                format!("{soname} type {}{DIGEST_SEPARATOR}{}", change.subject, change.digest());
            self.verdict.breaks.insert(key);
        }
        let summary = report(&changes, ReportLimits::MESSAGE);
        self.types.fail(format!("{soname} changes types of {old_version}:\n{summary}"));
        Ok(Some(report(&changes, ReportLimits::RECORD)))
    }

    fn record(&mut self, change: AbiChange) {
        self.verdict.breaks.extend(change.breaks());
        if !change.added.is_empty() || !change.removed.is_empty() || change.changed.is_some() {
            self.verdict.abi.push(change);
        }
    }

    /// Decides whether the breaks stop the release, from `verify.abi` and what has been accepted.
    fn into_verdict(self) -> Verdict {
        let Self { inspection, symbols, types, mut verdict } = self;
        let request = inspection.request;
        // The digests are ignored here. A type that has changed in two accepted releases differs
        // from the baseline in a third way, which has a digest of its own.
        let accepted_earlier: BTreeSet<&str> =
            request.accepted_earlier.iter().map(|key| without_digest(key)).collect();
        let new_breaks: Vec<_> = verdict
            .breaks
            .iter()
            .filter(|key| !accepted_earlier.contains(without_digest(key)))
            .collect();

        let (status, conclusion) = if request.settings.abi == AbiPolicy::Warn {
            verdict.breaks.clear();
            (CheckStatus::Warned, "this only warns, because verify.abi is \"warn\"".into())
        } else if new_breaks.is_empty() {
            verdict.breaks.clear();
            (CheckStatus::Warned, "this break was accepted when it was released".into())
        } else if let Some(refusal) = refusal(request.accept, &new_breaks, &verdict.abi) {
            (CheckStatus::Failed, refusal)
        } else {
            let accepted = Diagnostic::join(problems(&symbols).chain(problems(&types)));
            verdict.accepted = Some(accepted.unwrap_or_default().message);
            (CheckStatus::Warned, "this break was accepted".into())
        };

        for (gate, findings) in [(SYMBOLS, symbols), (TYPES, types)] {
            let check = if findings.faults.is_empty() {
                findings.into_check(gate)
            } else {
                let detail = Diagnostic::join(problems(&findings).chain([conclusion.clone()]));
                sanitized_check(gate, status, detail.unwrap_or_default())
            };
            verdict.checks.push(check);
        }
        verdict
    }
}

fn problems(findings: &Findings) -> impl Iterator<Item = Diagnostic> {
    findings.faults.iter().map(|fault| fault.diagnostic.clone())
}

fn without_digest(key: &str) -> &str {
    key.split(DIGEST_SEPARATOR).next().unwrap_or_default()
}

/// Explains why these breaks stop the release. Returns `None` if they have been accepted.
fn refusal(accept: &Accept, breaks: &[&String], changes: &[AbiChange]) -> Option<Diagnostic> {
    match accept {
        Accept::Anything => None,
        Accept::Only(shown) if breaks.iter().all(|key| shown.contains(*key)) => None,
        Accept::Only(_) => Some(
            Diagnostic::new(
                "some of this is new since the run last stopped, and --accept-abi-break covers \
                 only what was shown then",
            )
            .cli_hint("to accept everything that is shown here, repeat the command"),
        ),
        Accept::Nothing if breaks.iter().all(|key| key.ends_with(NO_DEBUG_INFO_SUFFIX)) => {
            Some(Diagnostic::new("a change of the types would go unnoticed").cli_hint(
                "to release without the comparison, repeat the command with --accept-abi-break",
            ))
        }
        Accept::Nothing => {
            let mut problem = Diagnostic::new(
                "this would break programs that are linked against the old library",
            );
            // A library that is missing altogether has its own hints, and cannot be ignored.
            if changes.iter().any(|change| !change.removed.is_empty() || change.changed.is_some()) {
                problem = problem
                    .hint("restore the old interface, or raise the SONAME")
                    .hint("to exempt a name permanently, add it to verify.ignore");
            }
            Some(
                problem.cli_hint("to accept the break, repeat the command with --accept-abi-break"),
            )
        }
    }
}
