//! Prints the result of `status`.

use std::path::Path;

use anyhow::Result;
use debwright_base::text;
use debwright_engine::channels::scheduled::Upcoming;
use debwright_engine::journal::Automation;
use debwright_engine::queries::status::{BranchStatus, ProjectStatus, Status};
use debwright_model::{Outcome, ReleaseLine, Report, UnresolvedFailure};
use itertools::Itertools;
use jiff::Timestamp;

use super::inspect::{outcome_with_kind, warning_lines};
use crate::cli::console::{BOLD, Console, DIM, WARN};
use crate::cli::display;
use crate::cli::exit::Exit;

/// The length to which `status` shortens the message of a failure.
const MAX_MESSAGE: usize = 200;

pub fn status(
    status: &Status,
    daemon_runs: bool,
    config: &Path,
    console: &Console,
) -> Result<Exit> {
    console.result(&status, || {
        let mut output = String::new();
        for project in &status.projects {
            output += &project_status(project, daemon_runs);
            output.push('\n');
        }
        for promotion in &status.promotions {
            output += &promotion_status(promotion, daemon_runs);
            output.push('\n');
        }
        if status.projects.is_empty() {
            output += &format!("{} has no project yet.\n", config.display());
        }
        output + &warning_lines(&status.warnings)
    })?;
    Ok(Exit::Done)
}

fn project_status(project: &ProjectStatus, daemon_runs: bool) -> String {
    let mut output = format!("{BOLD}{}{BOLD:#}\n", project.name);
    let mut add_row = |name: &str, value: String| output += &row(name, &value);

    for channel in &project.channels {
        add_row(&channel.title(), channel.version.to_string());
    }
    if !project.needs.is_empty() {
        add_row("needs", project.needs.iter().join(", "));
    }
    if let Some(reason) = project.waiting_reason() {
        add_row("waiting", reason);
    }

    let latest = project.latest();
    let last_run = match latest {
        Some(Report { run: Some(run), branch: Some(branch), .. }) => {
            format!("{run}, of the branch {branch}")
        }
        Some(report) => run_summary(report),
        None => format!("none yet; try `debwright release {}`", project.name),
    };
    add_row("last run", last_run);
    output += &failure_row(project.failure.as_ref(), latest);
    let releases = Automation::Releases(project.name.main_line());
    output += &next_row(&releases, project.paused.as_deref(), project.next_firing, daemon_runs);
    for branch in &project.branches {
        output += &branch_status(project, branch, daemon_runs);
    }
    output
}

fn branch_status(project: &ProjectStatus, branch: &BranchStatus, daemon_runs: bool) -> String {
    let line = ReleaseLine { project: project.name.clone(), branch: Some(branch.name.clone()) };
    let mut output = format!("\n{BOLD}{line}{BOLD:#}\n");
    let released = match branch.last_release.as_ref().and_then(|report| report.version.as_ref()) {
        Some(version) => format!("{version} into {}", branch.channel),
        None => format!("nothing yet into {}", branch.channel),
    };
    output += &row("released", &released);
    let last_run = match &branch.last_run {
        Some(report) => run_summary(report),
        None => format!("none yet; try `{}`", line.release_command()),
    };
    output += &row("last run", &last_run);
    output += &failure_row(branch.failure.as_ref(), branch.last_run.as_ref());

    let (paused_line, reason) = match &branch.paused {
        Some(reason) => (line, Some(reason.as_str())),
        None => (project.name.main_line(), project.paused.as_deref()),
    };
    output + &next_row(&Automation::Releases(paused_line), reason, branch.next_firing, daemon_runs)
}

fn promotion_status(upcoming: &Upcoming, daemon_runs: bool) -> String {
    let Upcoming { channel, from, .. } = upcoming;
    let mut output = format!("{BOLD}promotion from {from} to {channel}{BOLD:#}\n");
    if let Some(report) = &upcoming.failure {
        output += &row("last run", &run_summary(report));
    }
    let promotions = Automation::PromotionsInto(channel.clone());
    output += &next_row(&promotions, upcoming.paused.as_deref(), upcoming.next_firing, daemon_runs);
    let releases = match &upcoming.releases[..] {
        [] => "no newer release".to_owned(),
        releases => releases.iter().join(", "),
    };
    output += &row("promotes", &releases);
    for reason in &upcoming.held_back {
        output += &row("held back", reason);
    }
    for obstacle in &upcoming.obstacles {
        output += &row("will stop", &format!("{WARN}{obstacle}{WARN:#}"));
    }
    output
}

fn row(name: &str, value: &str) -> String {
    format!("  {DIM}{name:9}{DIM:#} {}\n", value.replace('\n', "\n            "))
}

/// Formats a line's unresolved failure, unless the row of its last run shows that failure.
fn failure_row(failure: Option<&UnresolvedFailure>, last_run: Option<&Report>) -> String {
    let Some(UnresolvedFailure { run, step, message, at }) = failure else { return String::new() };
    if last_run.is_some_and(|report| report.outcome == Outcome::Failed && report.run == Some(*run))
    {
        return String::new();
    }
    let time = display::time(*at);
    let failed = display::outcome(Outcome::Failed);
    let message = text::line(message, MAX_MESSAGE);
    row("release", &format!("{run} at {time}: {failed} in {step}: {message}"))
}

/// Formats the time of the next scheduled run, or the reason why there is none.
fn next_row(
    automation: &Automation,
    paused: Option<&str>,
    next: Option<Timestamp>,
    daemon_runs: bool,
) -> String {
    let text = match (paused, next) {
        (Some(reason), _) => {
            format!("{WARN}{reason}{WARN:#}; resume with `{}`", automation.unpause_command())
        }
        (None, Some(time)) if daemon_runs => display::time(time),
        (None, Some(time)) => format!("{}, but no daemon runs", display::time(time)),
        (None, None) => "on request only".to_owned(),
    };
    row("next", &text)
}

/// Formats a run's number, start time and outcome, and the cause if it has failed.
fn run_summary(report: &Report) -> String {
    let mut summary = format!(
        "{} at {}: {}",
        display::or_dash(&report.run),
        display::time(report.started_at),
        outcome_with_kind(report.outcome, report.kind)
    );
    if let Some(error) = &report.error {
        summary += &format!(" in {}: {}", error.step, text::line(&error.message, MAX_MESSAGE));
    }
    summary
}
