//! What a gate has found, and the status that follows from it.

use std::collections::{BTreeMap, BTreeSet};

use debwright_base::error::Diagnostic;
use debwright_base::text::join_truncated;
use debwright_model::version::Version;
use debwright_model::{Check, CheckStatus};

use super::words::check;

/// Findings by the name of their gate.
pub type ByGate = BTreeMap<&'static str, Findings>;

/// A gate fails with any fault, warns with any warning, is skipped with any gap, and otherwise passes.
#[derive(Default)]
pub struct Findings {
    /// What stops a release.
    pub faults: Vec<Fault>,
    /// What a person should look at.
    pub warnings: Vec<Diagnostic>,
    /// What was found to be right. A check that passes shows these.
    pub facts: Vec<String>,
    /// What could not be examined, and why.
    pub gaps: Vec<String>,
}

pub struct Fault {
    /// Identifies the same fault in any release. A fault without a key stops every release.
    key: Option<String>,
    pub diagnostic: Diagnostic,
}

impl Findings {
    pub fn skipped(reason: impl Into<String>) -> Self {
        Self { gaps: vec![reason.into()], ..Self::default() }
    }

    /// Adds a fault that only warns if the channel's release has a fault with the same key.
    pub fn fault(&mut self, key: String, problem: impl Into<Diagnostic>) {
        self.faults.push(Fault { key: Some(key), diagnostic: problem.into() });
    }

    /// Adds a fault that stops the release, whatever earlier releases had.
    pub fn stop(&mut self, problem: impl Into<Diagnostic>) {
        self.faults.push(Fault { key: None, diagnostic: problem.into() });
    }

    pub fn warn(&mut self, problem: impl Into<Diagnostic>) {
        self.warnings.push(problem.into());
    }

    pub fn add(&mut self, more: Self) {
        for fault in more.faults {
            if self.faults.iter().all(|known| known.diagnostic != fault.diagnostic) {
                self.faults.push(fault);
            }
        }
        self.warnings.extend(more.warnings);
        self.facts.extend(more.facts);
        self.gaps.extend(more.gaps);
    }

    pub fn may_be_excused(&self) -> bool {
        self.faults.iter().any(|fault| fault.key.is_some())
    }

    /// Turns the faults that `version` has too into warnings. Clients have those faults already, so
    /// stopping the release would spare them nothing.
    pub fn excuse(&mut self, earlier: &Self, version: &Version) {
        let known: BTreeSet<_> =
            earlier.faults.iter().filter_map(|fault| fault.key.as_ref()).collect();
        let is_known =
            |fault: &mut Fault| fault.key.as_ref().is_some_and(|key| known.contains(key));
        let excused =
            self.faults.extract_if(.., is_known).map(|Fault { diagnostic, .. }| Diagnostic {
                message: format!(
                    "{diagnostic} (this only warns, because {version} has the same fault)"
                ),
                ..diagnostic
            });
        self.warnings.splice(..0, excused.collect::<Vec<_>>());
    }

    pub fn into_check(self, gate: &str) -> Check {
        if self.faults.is_empty() && self.warnings.is_empty() {
            let status =
                if self.gaps.is_empty() { CheckStatus::Passed } else { CheckStatus::Skipped };
            return check(
                gate,
                status,
                join_truncated(&distinct([self.gaps, self.facts].concat()), "; "),
            );
        }
        let status = if self.faults.is_empty() { CheckStatus::Warned } else { CheckStatus::Failed };
        let problems: Vec<_> =
            self.faults.into_iter().map(|fault| fault.diagnostic).chain(self.warnings).collect();
        let messages = problems.iter().map(|problem| problem.message.clone()).collect();
        let mut detail = Diagnostic::new(join_truncated(&distinct(messages), "\n"));
        for problem in problems.iter().take(MAX_PROBLEMS_WITH_HINTS) {
            detail.hints.extend(&problem.hints);
        }
        check(gate, status, detail)
    }
}

/// A check lists only this many problems.
const MAX_PROBLEMS_WITH_HINTS: usize = 20;

fn distinct(mut lines: Vec<String>) -> Vec<String> {
    let mut seen = BTreeSet::new();
    lines.retain(|line| seen.insert(line.clone()));
    lines
}

pub fn skip_all(gates: &[&'static str], reason: &str) -> ByGate {
    gates.iter().map(|gate| (*gate, Findings::skipped(reason))).collect()
}
