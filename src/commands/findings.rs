//! The rows that `check` collects.

use anyhow::Result;
use debwright_base::error::Diagnostic;
use debwright_git::Outlook;
use debwright_model::{Check, CheckStatus};

#[derive(Default)]
pub struct Findings(pub Vec<Check>);

impl Findings {
    pub fn add(&mut self, name: &str, status: CheckStatus, detail: impl Into<Diagnostic>) {
        self.push(Check::new(name, status, detail));
    }

    pub fn push(&mut self, check: Check) {
        if check.status != CheckStatus::Failed || !self.0.iter().any(|it| it.detail == check.detail)
        {
            self.0.push(check);
        }
    }

    pub fn result<T>(&mut self, name: &str, result: Result<(T, String)>) -> Option<T> {
        match &result {
            Ok((_, detail)) => self.add(name, CheckStatus::Passed, detail.clone()),
            Err(error) => self.add(name, CheckStatus::Failed, Diagnostic::of(error)),
        }
        result.ok().map(|(value, _)| value)
    }

    /// The text names what is to be pushed.
    pub fn outlook(&mut self, name: &str, result: Result<(Outlook, String)>) {
        let (status, detail) = match result {
            Ok((Outlook::Accepted, what)) => {
                (CheckStatus::Passed, format!("the repository has no hook or rule against {what}"))
            }
            Ok((Outlook::Unknown, what)) => (
                CheckStatus::Skipped,
                format!(
                    "only a real push shows whether the server's protection and hooks allow {what}"
                ),
            ),
            Err(error) => return self.add(name, CheckStatus::Failed, Diagnostic::of(&error)),
        };
        self.add(name, status, detail);
    }

    pub fn list(
        &mut self,
        name: &str,
        status: CheckStatus,
        problems: Vec<impl Into<Diagnostic>>,
        all_well: &str,
    ) {
        if problems.is_empty() && !all_well.is_empty() {
            self.add(name, CheckStatus::Passed, all_well.to_owned());
        }
        problems.into_iter().for_each(|problem| self.add(name, status, problem));
    }
}
