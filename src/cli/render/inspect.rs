//! Prints the results of `status`, `history` and `show`.

use std::path::Path;

use anyhow::Result;
use debwright_base::text;
use debwright_engine::queries::status::{History, ProjectStatus, RunDetail, Status};
use debwright_model::{Kind, Outcome, Report, Trigger, UnresolvedFailure};
use itertools::Itertools;

use crate::cli::console::{BOLD, Console, DIM, WARN, help_lines, table};
use crate::cli::display;
use crate::cli::exit::Exit;
use crate::cli::terminal::duration;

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
        if status.projects.is_empty() {
            output += &format!("{} has no project yet.\n", config.display());
        }
        output + &warning_lines(&status.warnings)
    })?;
    Ok(Exit::Done)
}

fn warning_lines(warnings: &[String]) -> String {
    warnings.iter().map(|warning| format!("{WARN}warning:{WARN:#} {warning}\n")).collect()
}

fn project_status(project: &ProjectStatus, daemon_runs: bool) -> String {
    let mut output = format!("{BOLD}{}{BOLD:#}\n", project.name);
    let mut add_row = |name: &str, value: String| {
        output += &format!("  {DIM}{name:9}{DIM:#} {value}\n");
    };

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
        Some(report) => run_summary(report),
        None => format!("none yet; try `debwright release {}`", project.name),
    };
    add_row("last run", last_run);
    if let Some(UnresolvedFailure { run, step, message, at }) = &project.failure {
        let is_shown_as_last_run = latest
            .is_some_and(|report| report.outcome == Outcome::Failed && report.run == Some(*run));
        if !is_shown_as_last_run {
            let time = display::time(*at);
            let failed = display::outcome(Outcome::Failed);
            let message = text::line(message, MAX_MESSAGE);
            add_row("release", format!("{run} at {time}: {failed} in {step}: {message}"));
        }
    }

    let next = match (&project.paused, project.next_firing) {
        (Some(reason), _) => {
            format!("{WARN}{reason}{WARN:#}; resume with `debwright unpause {}`", project.name)
        }
        (None, Some(time)) if daemon_runs => display::time(time),
        (None, Some(time)) => format!("{}, but no daemon runs", display::time(time)),
        (None, None) => "on request only".to_owned(),
    };
    add_row("next", next);
    output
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

pub fn history(history: &History, console: &Console) -> Result<Exit> {
    console.result(&history, || {
        if history.runs.is_empty() {
            "No runs yet.".to_owned()
        } else {
            table(
                ["RUN", "PROJECT", "OUTCOME", "VERSION", "CHANNEL", "TRIGGER", "STARTED", "TOOK"],
                history.runs.iter().flat_map(history_rows),
            )
        }
    })?;
    Ok(Exit::Done)
}

/// Returns a row for the run, followed by a row for each of its earlier attempts.
fn history_rows(report: &Report) -> Vec<[String; 8]> {
    let row = |label, outcome, trigger: Trigger, started_at, seconds: Option<f64>| {
        [
            label,
            report.project.to_string(),
            outcome_with_kind(outcome, report.kind),
            display::or_dash(&report.version),
            report.channel.to_string(),
            trigger.to_string(),
            display::time(started_at),
            display::or_dash(&seconds.map(duration)),
        ]
    };
    let run = display::or_dash(&report.run);
    let mut rows =
        vec![row(run.clone(), report.outcome, report.trigger, report.started_at, report.seconds())];
    for attempt in report.earlier_attempts() {
        let label = format!("{run} (attempt {})", attempt.number);
        rows.push(row(
            label,
            attempt.outcome,
            attempt.trigger,
            attempt.started_at,
            attempt.seconds(),
        ));
    }
    rows
}

/// Formats an outcome, and adds the kind of run if the outcome does not imply it.
///
/// Without the kind, a failed promotion or rollback would look like a failed release.
fn outcome_with_kind(outcome: Outcome, kind: Kind) -> String {
    let text = display::outcome(outcome);
    if kind == Kind::Release || matches!(outcome, Outcome::Promoted | Outcome::RolledBack) {
        text
    } else {
        format!("{text} {kind}")
    }
}

pub fn show(detail: &RunDetail, console: &Console) -> Result<Exit> {
    console.result(&detail, || {
        let report = &detail.report;
        let steps = detail.steps.iter().map(|step| {
            [
                step.step.to_string(),
                step.status.to_string(),
                display::or_dash(&step.seconds.map(duration)),
                step.summary.clone(),
            ]
        });
        let checks = report.checks.iter().map(|check| {
            [
                check.title(),
                display::check_status(check.status),
                check.detail.clone() + &help_lines(&check.hints),
            ]
        });
        let deliveries = detail.deliveries.iter().map(|delivery| {
            [
                delivery.event.to_string(),
                delivery.endpoint.clone(),
                delivery.state.to_string(),
                delivery.last_error.clone().unwrap_or_default(),
            ]
        });
        let accepted_break = report.abi_break_accepted.as_ref().map(|acceptance| {
            let time = display::time(acceptance.at);
            format!("{} accepted an ABI break at {time}: {}", acceptance.by, acceptance.what)
        });

        let sections = [
            run_heading(report),
            attempts_table(report),
            table(["STEP", "STATUS", "TOOK", ""], steps),
            display::packages(report),
            table(["CHECK", "STATUS", ""], checks),
            accepted_break.unwrap_or_default(),
            detail.notes.as_ref().map(|notes| notes.text()).unwrap_or_default(),
            table(["EVENT", "ENDPOINT", "STATE", ""], deliveries),
            warning_lines(&report.warnings),
            report.error.as_ref().map(display::failure).unwrap_or_default(),
        ];
        sections
            .iter()
            .map(|section| section.trim_matches('\n'))
            .filter(|section| !section.is_empty())
            .join("\n\n")
    })?;
    Ok(Exit::Done)
}

fn run_heading(report: &Report) -> String {
    let run = display::or_dash(&report.run);
    let version = report.version.as_ref().map(ToString::to_string).unwrap_or_default();
    let title = format!("{BOLD}Run {run}: {} {version}{BOLD:#}", report.project);
    let by = report.by.as_ref().map(|name| format!(", by {name}")).unwrap_or_default();
    format!(
        "{title}\n  {}, started {} ({}{by})\n{}",
        outcome_with_kind(report.outcome, report.kind),
        display::time(report.started_at),
        report.trigger,
        display::facts(report)
    )
}

/// Formats the run's attempts. The table is empty unless there are several.
fn attempts_table(report: &Report) -> String {
    if report.attempts.len() <= 1 {
        return String::new();
    }
    let rows = report.attempts.iter().map(|attempt| {
        let cause = match (attempt.step, &attempt.message) {
            (Some(step), Some(message)) => format!("in {step}: {message}"),
            _ => String::new(),
        };
        [
            attempt.number.to_string(),
            display::time(attempt.started_at),
            attempt.trigger.to_string(),
            display::outcome(attempt.outcome),
            cause,
        ]
    });
    table(["ATTEMPT", "STARTED", "TRIGGER", "OUTCOME", ""], rows)
}
