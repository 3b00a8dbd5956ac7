//! Puts a report's packages through gates, for a release or a promotion, and records the verdict.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::log::Log;
use super::progress::Session;
use crate::base::clock::now;
use crate::config::Project;
use crate::journal;
use crate::model::{Acceptance, CheckStatus, Report};
use crate::verify::{Request, Verdict};

type Checks = fn(&Request, &mut dyn FnMut(&str)) -> Result<Verdict>;

pub struct Gate<'a> {
    pub session: Session<'a>,
    pub project: &'a Project,
    pub checks: Checks,
    /// The packages that the channel's users have.
    pub baseline: Vec<PathBuf>,
    pub accept_abi_break: bool,
}

impl Gate<'_> {
    /// Fails if a check did; else returns which checks ran. Needs the project's lock.
    pub fn pass(self, report: &mut Report, log: &mut Log) -> Result<String> {
        let Self { session, project, accept_abi_break, .. } = self;
        let scratch = session.config.state.disposable(&project.name).join("verify");
        crate::base::fs::remove_tree(&scratch)?;
        crate::base::fs::create_dir(&scratch, 0o700)?;
        let request = Request {
            config: session.config,
            project,
            packages: &report.packages,
            baseline: &self.baseline,
            accept_abi_break,
            scratch: &scratch,
            stop: session.stop,
        };
        let verdict = (self.checks)(&request, &mut |line| drop(log.line(line)));
        crate::base::fs::remove_tree(&scratch)?;
        let Verdict { checks, abi, accepted } = verdict?;
        (report.checks, report.abi) = (checks.clone(), abi);
        report.abi_break_accepted =
            accepted.map(|what| Acceptance { by: session.caller.to_owned(), at: now(), what });

        let mut failed = Vec::new();
        for check in &checks {
            log.remark(&format!("{} {}: {}", check.name, check.status, check.detail));
            let finding = format!("{}: {}", check.name, check.detail);
            match check.status {
                CheckStatus::Warned => log.warn(report, finding),
                CheckStatus::Failed => failed.push(finding),
                CheckStatus::Passed | CheckStatus::Skipped => {}
            }
        }
        ensure!(failed.is_empty(), "{}", failed.join("\n"));
        let parts = [
            (CheckStatus::Passed, "passed"),
            (CheckStatus::Warned, "warned"),
            (CheckStatus::Skipped, "not run"),
        ];
        let parts = parts.into_iter().filter_map(|(status, word)| {
            let with_status = checks.iter().filter(|check| check.status == status);
            let names: Vec<_> = with_status.map(|check| check.name.as_str()).collect();
            (!names.is_empty()).then(|| format!("{word}: {}", names.join(", ")))
        });
        Ok(parts.collect::<Vec<_>>().join("; "))
    }
}
