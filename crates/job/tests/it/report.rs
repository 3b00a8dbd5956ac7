//! The result of a job, and assertions on its checks.

use std::fmt;

use debwright_model::{AbiChange, Artifact, Check, CheckStatus};

/// What a job has made and found.
///
/// Each `assert_` method requires a status of one gate's check, and fragments of text that the
/// check's detail or hints must contain.
pub struct Report {
    pub packages: Vec<Artifact>,
    pub checks: Vec<Check>,
    pub abi: Vec<AbiChange>,
}

impl Report {
    #[track_caller]
    pub fn assert_passed(&self, gate: &str, fragments: &[&str]) {
        self.assert_check(gate, CheckStatus::Passed, fragments);
    }

    #[track_caller]
    pub fn assert_warned(&self, gate: &str, fragments: &[&str]) {
        self.assert_check(gate, CheckStatus::Warned, fragments);
    }

    #[track_caller]
    pub fn assert_failed(&self, gate: &str, fragments: &[&str]) {
        self.assert_check(gate, CheckStatus::Failed, fragments);
    }

    #[track_caller]
    pub fn assert_skipped(&self, gate: &str, fragments: &[&str]) {
        self.assert_check(gate, CheckStatus::Skipped, fragments);
    }

    /// Asserts that each of the gates has this status.
    #[track_caller]
    pub fn assert_all(&self, status: CheckStatus, gates: &[&str]) {
        for gate in gates {
            self.assert_check(gate, status, &[]);
        }
    }

    pub fn has_failure(&self) -> bool {
        self.checks.iter().any(|check| check.status == CheckStatus::Failed)
    }

    #[track_caller]
    pub fn package(&self, name: &str) -> &Artifact {
        let Some(package) = self.packages.iter().find(|package| package.name == name) else {
            panic!("no package {name} in {:#?}", self.packages);
        };
        package
    }

    #[track_caller]
    fn assert_check(&self, gate: &str, status: CheckStatus, fragments: &[&str]) {
        let Some(check) = self.checks.iter().find(|check| check.name == gate) else {
            panic!("no check {gate} in:\n{self}");
        };
        assert_eq!(check.status, status, "the status of {gate} in:\n{self}");

        let text = format!("{}{}", check.detail, check.hints);
        for fragment in fragments {
            assert!(text.contains(fragment), "no {fragment:?} in the check {gate}:\n{text}");
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        for Check { name, status, detail, hints, .. } in &self.checks {
            writeln!(formatter, "{name}: {status:?}: {detail}{hints}")?;
        }
        Ok(())
    }
}
