//! Commands that work on several projects.

use anyhow::Result;
use debwright_model::{Outcome, Report};
use serde::Serialize;

use crate::cli::console::{Console, Frame, table};
use crate::cli::display;
use crate::cli::exit::Exit;

/// Beside `runs`, it has the fields of the run that the command has named, if it has named one.
#[derive(Serialize)]
struct Several<'a> {
    #[serde(flatten)]
    subject: Option<&'a Report>,
    runs: &'a [Report],
}

pub fn several(runs: &[Report], subject: Option<&Report>, console: &Console) -> Result<Exit> {
    explain_failures(runs, console);
    console.result(&Several { subject, runs }, || overview(runs))?;
    Ok(Exit::done_if(runs.iter().all(|report| report.error.is_none())))
}

pub fn explain_failures(runs: &[Report], console: &Console) {
    // One that was stopped before it began has nothing to explain.
    let has_begun = |report: &&Report| report.run.is_some() || report.outcome == Outcome::Failed;
    for report in runs.iter().filter(|report| report.error.is_some()).filter(has_begun) {
        console.send(Frame::Err(format!("{}: ", report.project)));
        super::release::explain_failure(report, console);
    }
}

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
