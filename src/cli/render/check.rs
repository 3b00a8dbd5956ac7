//! Prints the result of `check`.

use anyhow::Result;
use debwright_job::gates;
use debwright_model::{Check, CheckStatus};
use serde_json::json;

use crate::cli::console::{BAD, Console, GOOD, help_lines, table};
use crate::cli::display;
use crate::cli::exit::Exit;
use crate::commands::{CheckReport, Finding};

/// Prints a table of the checks, and a verdict.
pub fn report(report: &CheckReport, console: &Console) -> Result<Exit> {
    let findings = &report.findings;
    let failures =
        findings.iter().filter(|finding| finding.check.status == CheckStatus::Failed).count();
    console.result(&json!({ "ok": failures == 0, "checks": findings }), || {
        let rows = findings.iter().map(|Finding { project, check }| {
            [
                display::or_dash(project),
                check.title(),
                status(check),
                check.detail.clone() + &help_lines(&check.hints),
            ]
        });
        let table = table(["PROJECT", "CHECK", "STATUS", ""], rows);
        format!("{table}\n{}", verdict(report, failures))
    })?;
    Ok(if report.incomplete { Exit::Usage } else { Exit::done_if(failures == 0) })
}

/// `check` does not run the gates. It only finds out whether a release could run them.
fn status(check: &Check) -> String {
    if check.status == CheckStatus::Passed && gates::find(&check.name).is_some() {
        format!("{GOOD}enabled{GOOD:#}")
    } else {
        display::check_status(check.status)
    }
}

fn verdict(report: &CheckReport, failures: usize) -> String {
    let all_passed =
        report.findings.iter().all(|finding| finding.check.status == CheckStatus::Passed);
    let next = "Next: debwright release --dry-run";
    match failures {
        0 if !report.has_projects => format!("Next: add a project to {}", report.config.display()),
        0 if all_passed => format!("{GOOD}Nothing stands in the way.{GOOD:#} {next}"),
        0 => format!(
            "{GOOD}No problem found{GOOD:#}, but review the skipped checks and warnings. {next}"
        ),
        1 => format!("{BAD}1 problem.{BAD:#}"),
        _ => format!("{BAD}{failures} problems.{BAD:#}"),
    }
}
