//! Collects the results of `check`.

use anyhow::Result;
use debwright_base::error::Diagnostic;
use debwright_git::PushPrediction;
use debwright_model::{Check, CheckStatus};

/// The checks so far, in the order in which they are shown.
#[derive(Default)]
pub struct Findings {
    pub checks: Vec<Check>,
}

impl Findings {
    pub fn add(&mut self, name: &str, status: CheckStatus, detail: impl Into<Diagnostic>) {
        self.push(Check::new(name, status, detail));
    }

    /// Adds a check, unless it is a failure whose text has already been reported.
    pub fn push(&mut self, check: Check) {
        let is_repeated_failure = check.status == CheckStatus::Failed
            && self.checks.iter().any(|earlier| earlier.detail == check.detail);
        if !is_repeated_failure {
            self.checks.push(check);
        }
    }

    /// Adds a failed check for the error.
    pub fn add_error(&mut self, name: &str, error: &anyhow::Error) {
        self.add(name, CheckStatus::Failed, Diagnostic::of(error));
    }

    /// Adds a check that has passed with the given detail, or has failed with the error.
    pub fn add_result(&mut self, name: &str, result: Result<String>) {
        match result {
            Ok(detail) => self.add(name, CheckStatus::Passed, detail),
            Err(error) => self.add_error(name, &error),
        }
    }

    /// Adds the result of a trial push. The string describes what a release would push.
    pub fn add_prediction(&mut self, name: &str, result: Result<(PushPrediction, String)>) {
        match result {
            Ok((PushPrediction::Accepted, pushed)) => {
                let detail = format!("the repository has no hook or rule against {pushed}");
                self.add(name, CheckStatus::Passed, detail);
            }
            Ok((PushPrediction::Unknown, pushed)) => {
                let detail = format!(
                    "only a real push shows whether the server's protection and hooks allow \
                     {pushed}"
                );
                self.add(name, CheckStatus::Skipped, detail);
            }
            Err(error) => self.add_error(name, &error),
        }
    }

    /// Adds a check with the same name and status for each problem.
    pub fn add_problems(
        &mut self,
        name: &str,
        status: CheckStatus,
        problems: impl IntoIterator<Item = impl Into<Diagnostic>>,
    ) {
        for problem in problems {
            self.add(name, status, problem);
        }
    }

    pub fn has_passed(&self, name: &str) -> bool {
        self.checks.iter().any(|check| check.name == name && check.status == CheckStatus::Passed)
    }

    pub fn has_failure(&self) -> bool {
        self.checks.iter().any(|check| check.status == CheckStatus::Failed)
    }
}
