//! Prints the results of commands that cover several projects, such as `release --all`.

use anyhow::Result;
use debwright_model::{Outcome, Report};
use serde::Serialize;

use super::release::explain_failure;
use crate::cli::console::{Console, Frame, table};
use crate::cli::display;
use crate::cli::exit::Exit;

/// The JSON object. Besides `runs`, it has the fields of the named project's run, if there is one.
#[derive(Serialize)]
struct Several<'a> {
    #[serde(flatten)]
    subject: Option<&'a Report>,
    runs: &'a [Report],
}

/// Prints the failures and a table of the runs. The command fails if any run has failed.
pub fn several(runs: &[Report], subject: Option<&Report>, console: &Console) -> Result<Exit> {
    explain_failures(runs, console);
    console.result(&Several { subject, runs }, || {
        if runs.is_empty() { "There is nothing to promote.".to_owned() } else { overview(runs) }
    })?;
    Ok(Exit::done_if(runs.iter().all(|report| report.error.is_none())))
}

/// Explains each run's failure under its project's name.
pub fn explain_failures(runs: &[Report], console: &Console) {
    // A run that was stopped before it began has no failure to explain.
    let has_begun = |report: &&Report| report.run.is_some() || report.outcome == Outcome::Failed;
    for report in runs.iter().filter(|report| report.error.is_some()).filter(has_begun) {
        console.send(Frame::Err(format!("{}: ", report.project)));
        explain_failure(report, console);
    }
}

/// Formats a table with one row for each run.
pub fn overview(runs: &[Report]) -> String {
    let row = |report: &Report| {
        [
            report.project.to_string(),
            display::or_dash(&report.run),
            display::outcome(report.outcome),
            display::or_dash(&report.version.as_ref().or(report.previous_version.as_ref())),
            report.channel.to_string(),
        ]
    };
    table(["project", "run", "outcome", "version", "channel"], runs.iter().map(row))
}
