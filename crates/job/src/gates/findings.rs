//! What a check has found, and the status that this earns.

use std::collections::{BTreeMap, BTreeSet};

use debwright_base::text::some_of;
use debwright_model::version::Version;
use debwright_model::{Check, CheckStatus};

use super::gate::Gate;
use super::words::check;

pub type ByGate = BTreeMap<Gate, Findings>;

#[derive(Default)]
pub struct Findings {
    /// What stops a release.
    pub faults: Vec<Fault>,
    /// What a person should look at.
    pub doubts: Vec<String>,
    /// What was seen to be right.
    pub facts: Vec<String>,
    /// What could not be looked at, and why.
    pub gaps: Vec<String>,
}

pub struct Fault {
    /// The same for the same fault in any release. One without a key stops every release.
    key: Option<String>,
    pub text: String,
}

impl Findings {
    pub fn skipped(why: impl Into<String>) -> Self {
        Self { gaps: vec![why.into()], ..Self::default() }
    }

    /// A fault that only warns if the channel's release has it too.
    pub fn fault(&mut self, key: String, text: String) {
        self.faults.push(Fault { key: Some(key), text });
    }

    /// A fault that no earlier release excuses.
    pub fn stop(&mut self, text: String) {
        self.faults.push(Fault { key: None, text });
    }

    pub fn add(&mut self, more: Self) {
        for fault in more.faults {
            if self.faults.iter().all(|known| known.text != fault.text) {
                self.faults.push(fault);
            }
        }
        self.doubts.extend(more.doubts);
        self.facts.extend(more.facts);
        self.gaps.extend(more.gaps);
    }

    pub fn may_be_excused(&self) -> bool {
        self.faults.iter().any(|fault| fault.key.is_some())
    }

    /// Clients have these faults already, so stopping the release would spare them nothing.
    pub fn excuse(&mut self, earlier: &Self, version: &Version) {
        let known: BTreeSet<_> = earlier.faults.iter().filter_map(|it| it.key.as_ref()).collect();
        let is_known = |fault: &mut Fault| fault.key.as_ref().is_some_and(|it| known.contains(it));
        let excused = self.faults.extract_if(.., is_known).map(|fault| {
            format!("{} (this only warns, because {version} has the same fault)", fault.text)
        });
        self.doubts.splice(..0, excused.collect::<Vec<_>>());
    }

    pub fn into_check(self, gate: Gate) -> Check {
        let (status, mut lines, separator) = if !self.faults.is_empty() {
            let faults = self.faults.into_iter().map(|fault| fault.text);
            (CheckStatus::Failed, faults.chain(self.doubts).collect(), "\n")
        } else if !self.doubts.is_empty() {
            (CheckStatus::Warned, self.doubts, "\n")
        } else if !self.gaps.is_empty() {
            (CheckStatus::Skipped, [self.gaps, self.facts].concat(), "; ")
        } else {
            (CheckStatus::Passed, self.facts, "; ")
        };
        let mut seen = BTreeSet::new();
        lines.retain(|line| seen.insert(line.clone()));
        check(gate, status, some_of(&lines, separator))
    }
}

pub fn skip_all(gates: &[Gate], why: &str) -> ByGate {
    gates.iter().map(|gate| (*gate, Findings::skipped(why))).collect()
}
