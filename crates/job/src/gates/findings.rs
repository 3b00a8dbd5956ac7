//! What a gate has found, and how that becomes a check.

use std::collections::{BTreeMap, BTreeSet};

use debwright_base::error::Diagnostic;
use debwright_base::text::join_truncated;
use debwright_model::version::Version;
use debwright_model::{Check, CheckStatus};
use itertools::Itertools;

use super::wording::sanitized_check;

/// A check lists only this many problems, so the hints of any further ones are left out.
const MAX_PROBLEMS_WITH_HINTS: usize = 20;

/// Findings by the name of their gate.
pub(crate) type ByGate = BTreeMap<&'static str, Findings>;

/// What one gate has found.
///
/// The gate fails if there is a fault. Otherwise it warns if there is a warning, is skipped if
/// there is a gap, and passes if there is neither.
#[derive(Default)]
pub(crate) struct Findings {
    /// Problems that stop a release.
    pub faults: Vec<Fault>,
    /// Problems that a person should review.
    pub warnings: Vec<Diagnostic>,
    /// What was found to be correct. A check that passes shows these.
    pub facts: Vec<String>,
    /// What could not be examined, and why.
    pub gaps: Vec<String>,
    /// The exit status of a smoke test that has failed.
    pub exit_status: Option<u8>,
}

/// A problem that stops a release.
pub(crate) struct Fault {
    /// Identifies the same fault in any release. A fault without a key stops every release.
    key: Option<String>,
    pub diagnostic: Diagnostic,
}

impl Findings {
    pub(crate) fn skipped(reason: impl Into<String>) -> Self {
        Self { gaps: vec![reason.into()], ..Self::default() }
    }

    /// Adds a fault that becomes a warning if the current release has a fault with the same key.
    pub(crate) fn fail_if_new(&mut self, key: String, problem: impl Into<Diagnostic>) {
        self.faults.push(Fault { key: Some(key), diagnostic: problem.into() });
    }

    /// Adds a fault that stops the release, even if earlier releases had it too.
    pub(crate) fn fail(&mut self, problem: impl Into<Diagnostic>) {
        self.faults.push(Fault { key: None, diagnostic: problem.into() });
    }

    pub(crate) fn warn(&mut self, problem: impl Into<Diagnostic>) {
        self.warnings.push(problem.into());
    }

    /// Adds other findings of the same gate, without repeating a fault.
    pub(crate) fn merge(&mut self, other: Self) {
        for fault in other.faults {
            if self.faults.iter().all(|known| known.diagnostic != fault.diagnostic) {
                self.faults.push(fault);
            }
        }
        self.warnings.extend(other.warnings);
        self.facts.extend(other.facts);
        self.gaps.extend(other.gaps);
        self.exit_status = self.exit_status.or(other.exit_status);
    }

    /// Whether [`Self::downgrade_known_faults`] could turn any fault into a warning.
    pub(crate) fn has_keyed_faults(&self) -> bool {
        self.faults.iter().any(|fault| fault.key.is_some())
    }

    /// Turns the faults that `version` has too into warnings. Clients have those faults already, so
    /// stopping the release would not help them.
    pub(crate) fn downgrade_known_faults(&mut self, earlier: &Self, version: &Version) {
        let known_keys: BTreeSet<_> =
            earlier.faults.iter().filter_map(|fault| fault.key.as_ref()).collect();
        let is_known =
            |fault: &mut Fault| fault.key.as_ref().is_some_and(|key| known_keys.contains(key));
        let to_warning = |Fault { diagnostic, .. }| Diagnostic {
            message: format!(
                "{diagnostic} (this only warns, because {version} has the same fault)"
            ),
            ..diagnostic
        };
        let downgraded = self.faults.extract_if(.., is_known).map(to_warning).collect_vec();
        self.warnings.splice(..0, downgraded);
    }

    /// Makes a gap decide the status even if there are warnings, so that no warning hides the gap.
    pub(crate) fn let_gaps_outrank_warnings(&mut self) {
        if self.faults.is_empty() && !self.gaps.is_empty() {
            self.gaps.extend(self.warnings.drain(..).map(|warning| warning.message));
        }
    }

    pub(crate) fn into_check(self, gate: &str) -> Check {
        if self.faults.is_empty() && self.warnings.is_empty() {
            let status =
                if self.gaps.is_empty() { CheckStatus::Passed } else { CheckStatus::Skipped };
            let statements = self.gaps.into_iter().chain(self.facts).unique().collect_vec();
            return sanitized_check(gate, status, join_truncated(&statements, "; "));
        }

        let status = if self.faults.is_empty() { CheckStatus::Warned } else { CheckStatus::Failed };
        let problems: Vec<_> =
            self.faults.into_iter().map(|fault| fault.diagnostic).chain(self.warnings).collect();
        let messages =
            problems.iter().map(|problem| problem.message.clone()).unique().collect_vec();
        let mut detail = Diagnostic::new(join_truncated(&messages, "\n"));
        for problem in problems.iter().take(MAX_PROBLEMS_WITH_HINTS) {
            detail.hints.extend(&problem.hints);
        }
        Check { exit_status: self.exit_status, ..sanitized_check(gate, status, detail) }
    }
}

/// Marks each of these gates as skipped for the same reason.
pub(crate) fn skip_all(gates: &[&'static str], reason: &str) -> ByGate {
    gates.iter().map(|gate| (*gate, Findings::skipped(reason))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_warning_does_not_hide_the_gap_of_a_required_gate() {
        let mut findings = Findings::skipped("no loader");
        findings.warn("an odd file");
        findings.let_gaps_outrank_warnings();

        let check = findings.into_check("smoke");
        assert_eq!(check.status, CheckStatus::Skipped);
        assert_eq!(check.detail, "no loader; an odd file");
    }
}
