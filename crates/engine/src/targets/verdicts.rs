//! Applies the verdict of the gates to a target.

use anyhow::{Result, bail};
use debwright_base::clock::now;
use debwright_base::error::Diagnostic;
use debwright_job::gates::{self, Verdict};
use debwright_model::{Acceptance, Check, CheckStatus, Findings, Kind, TargetRun};
use itertools::Itertools;

use super::task::TargetTask;

/// Records the verdict in the target. Fails if a check has failed, and otherwise returns a summary
/// of the checks.
pub(crate) fn apply(
    verdict: Verdict,
    target: &mut TargetRun,
    task: &mut TargetTask,
    kind: Kind,
    caller: &str,
) -> Result<String> {
    let Verdict { mut checks, abi, breaks, accepted, .. } = verdict;
    for check in &mut checks {
        check.target = target.name.clone();
    }
    let acceptance = accepted.map(|what| Acceptance { by: caller.to_owned(), at: now(), what });
    target.findings = Findings { checks: checks.clone(), abi, acceptance };
    if !breaks.is_empty() {
        target.breaks = breaks;
    }

    let mut failed = Vec::new();
    for check in &checks {
        task.log
            .remark(&format!("{} {}: {}{}", check.name, check.status, check.detail, check.hints));
        let finding = check.to_diagnostic();
        match check.status {
            CheckStatus::Warned => task.warnings.push(finding.to_text()),
            CheckStatus::Failed => failed.push(finding),
            CheckStatus::Passed | CheckStatus::Skipped => {}
        }
    }
    if let Some(failure) = Diagnostic::join(failed) {
        bail!(failure);
    }

    let is_proof = |check: &Check| {
        check.status != CheckStatus::Skipped
            && gates::find(&check.name).is_some_and(|gate| gate.counts_as_verification)
    };
    target.unverified = None;
    if kind != Kind::Promote && !checks.iter().any(is_proof) {
        let load_check = checks.iter().find(|check| check.name == gates::LOAD);
        let warning = format!(
            "no check could run on these packages, so they are not verified: {}",
            load_check.map_or("", |check| &check.detail)
        );
        task.log.announce_warning(&target.name.label(&warning));
        target.unverified = Some(warning);
    }

    let groups = [
        (CheckStatus::Passed, "passed"),
        (CheckStatus::Warned, "warned"),
        (CheckStatus::Skipped, "skipped"),
    ];
    let mut summaries = groups.into_iter().filter_map(|(status, word)| {
        let with_status = checks.iter().filter(|check| check.status == status);
        let names: Vec<_> = with_status.map(|check| check.name.as_str()).collect();
        (!names.is_empty()).then(|| format!("{word}: {}", names.join(", ")))
    });
    Ok(summaries.join("; "))
}
