//! Prints the results of `history` and `show`.

use anyhow::Result;
use debwright_engine::queries::status::{History, RunDetail};
use debwright_model::{Kind, Outcome, Report, Trigger};
use debwright_repository::Snapshot;
use itertools::Itertools;

use crate::cli::console::{BOLD, Console, WARN, help_lines, table};
use crate::cli::display;
use crate::cli::exit::Exit;
use crate::cli::terminal::duration;

pub(super) fn warning_lines(warnings: &[String]) -> String {
    warnings.iter().map(|warning| format!("{WARN}warning:{WARN:#} {warning}\n")).collect()
}

pub fn history(history: &History, console: &Console) -> Result<Exit> {
    console.result(&history, || {
        let snapshots = history.snapshots.iter().map(|change| {
            let Snapshot { name, channel, .. } = &change.snapshot;
            let action = if change.deleted { "deleted" } else { "created" };
            [
                name.to_string(),
                action.to_owned(),
                channel.to_string(),
                change.by.clone(),
                display::time(change.recorded_at),
            ]
        });
        let runs = if history.runs.is_empty() {
            "No runs yet.\n".to_owned()
        } else {
            table(
                ["RUN", "PROJECT", "OUTCOME", "VERSION", "CHANNEL", "TRIGGER", "STARTED", "TOOK"],
                history.runs.iter().flat_map(history_rows),
            )
        };
        let text = runs + "\n" + &table(["SNAPSHOT", "CHANGE", "CHANNEL", "BY", "TIME"], snapshots);
        text.trim_end().to_owned()
    })?;
    Ok(Exit::Done)
}

/// Returns a row for the run, followed by a row for each of its earlier attempts.
fn history_rows(report: &Report) -> Vec<[String; 8]> {
    let row = |label, outcome, trigger: Trigger, started_at, seconds: Option<f64>| {
        [
            label,
            report.line().to_string(),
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
pub(super) fn outcome_with_kind(outcome: Outcome, kind: Kind) -> String {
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
