//! `status`, `history` and `show`.

use std::path::Path;

use anyhow::Result;
use debwright_engine::queries::status::{History, ProjectStatus, RunDetail, Status};
use debwright_model::{Kind, Outcome, Report, Trigger, UnresolvedFailure};

use crate::cli::console::{BOLD, Console, DIM, WARN, help_lines, table};
use crate::cli::display;
use crate::cli::exit::Exit;
use crate::cli::terminal::duration;

pub fn status(status: &Status, daemon: bool, config: &Path, console: &Console) -> Result<Exit> {
    console.result(&status, || {
        let mut words: String =
            status.projects.iter().map(|project| project_status(project, daemon) + "\n").collect();
        if status.projects.is_empty() {
            words += &format!("{} has no project yet.\n", config.display());
        }
        words + &warnings(&status.warnings)
    })?;
    Ok(Exit::Done)
}

fn warnings(warnings: &[String]) -> String {
    warnings.iter().map(|warning| format!("{WARN}warning:{WARN:#} {warning}\n")).collect()
}

fn project_status(project: &ProjectStatus, daemon: bool) -> String {
    let channels = Vec::from_iter(project.channels.iter().map(|it| (it.title(), &it.version)));
    let mut rows = Vec::from_iter(
        channels.iter().map(|(title, version)| (title.as_str(), version.to_string())),
    );
    let needs = Vec::from_iter(project.needs.iter().map(|need| need.as_str())).join(", ");
    rows.extend((!needs.is_empty()).then_some(("needs", needs)));
    rows.extend(project.wait().map(|words| ("waiting", words)));
    let last_run = project.latest().map(|report| {
        let cause = report.error.as_ref().map(|error| {
            format!(" in {}: {}", error.step, debwright_base::text::line(&error.message, 200))
        });
        format!(
            "{} at {}: {}{}",
            display::or_dash(&report.run),
            display::time(report.started_at),
            display::outcome(report.outcome) + &kind_of_unfinished(report, report.outcome),
            cause.unwrap_or_default()
        )
    });
    rows.push((
        "last run",
        last_run.unwrap_or_else(|| format!("none yet; try `debwright release {}`", project.name)),
    ));
    let shown = project.latest().filter(|it| it.outcome == Outcome::Failed);
    if let Some(UnresolvedFailure { run, step, message, at }) = &project.failure
        && shown.is_none_or(|report| report.run != Some(*run))
    {
        let (at, failed) = (display::time(*at), display::outcome(Outcome::Failed));
        let message = debwright_base::text::line(message, 200);
        rows.push(("release", format!("{run} at {at}: {failed} in {step}: {message}")));
    }
    let next = match (&project.paused, project.next_firing) {
        (Some(why), _) => {
            format!("{WARN}{why}{WARN:#}; `debwright unpause {}` ends that", project.name)
        }
        (None, Some(time)) => {
            display::time(time) + if daemon { "" } else { ", but no daemon runs" }
        }
        (None, None) => "on request only".to_owned(),
    };
    rows.push(("next", next));
    let lines: String =
        rows.iter().map(|(name, value)| format!("  {DIM}{name:9}{DIM:#} {value}\n")).collect();
    format!("{BOLD}{}{BOLD:#}\n{lines}", project.name)
}

pub fn history(history: &History, console: &Console) -> Result<Exit> {
    let rows = |report: &Report| {
        let row = |run, outcome, trigger: Trigger, started_at, seconds: Option<f64>| {
            [
                run,
                report.project.to_string(),
                display::outcome(outcome) + &kind_of_unfinished(report, outcome),
                display::or_dash(&report.version),
                report.channel.to_string(),
                trigger.to_string(),
                display::time(started_at),
                display::or_dash(&seconds.map(duration)),
            ]
        };
        let run = display::or_dash(&report.run);
        let mut rows = vec![row(
            run.clone(),
            report.outcome,
            report.trigger,
            report.started_at,
            report.seconds(),
        )];
        rows.extend(report.earlier_attempts().map(|it| {
            row(
                format!("{run} (attempt {})", it.number),
                it.outcome,
                it.trigger,
                it.started_at,
                it.seconds(),
            )
        }));
        rows
    };
    console.result(&history, || {
        if history.runs.is_empty() {
            "No runs yet.".to_owned()
        } else {
            table(
                ["RUN", "PROJECT", "OUTCOME", "VERSION", "CHANNEL", "TRIGGER", "STARTED", "TOOK"],
                history.runs.iter().flat_map(rows),
            )
        }
    })?;
    Ok(Exit::Done)
}

/// Only the outcome of a success tells a promotion or a rollback from a release.
fn kind_of_unfinished(report: &Report, outcome: Outcome) -> String {
    let is_clear =
        report.kind == Kind::Release || matches!(outcome, Outcome::Promoted | Outcome::RolledBack);
    if is_clear { String::new() } else { format!(" {}", report.kind) }
}

pub fn show(detail: &RunDetail, console: &Console) -> Result<Exit> {
    let run = display::or_dash(&detail.report.run);
    console.result(&detail, || {
        let report = &detail.report;
        let title = format!(
            "{BOLD}Run {run}: {} {}{BOLD:#}",
            report.project,
            report.version.as_ref().map(ToString::to_string).unwrap_or_default()
        );
        let head = format!(
            "{title}\n  {}, started {} ({}{})\n{}",
            display::outcome(report.outcome) + &kind_of_unfinished(report, report.outcome),
            display::time(report.started_at),
            report.trigger,
            report.by.as_ref().map(|name| format!(", by {name}")).unwrap_or_default(),
            display::facts(report)
        );
        let steps = detail.steps.iter().map(|step| {
            [
                step.step.to_string(),
                step.status.to_string(),
                display::or_dash(&step.seconds.map(duration)),
                step.summary.clone(),
            ]
        });
        let attempts = report.attempts.iter().filter(|_| report.attempts.len() > 1).map(|it| {
            let cause =
                it.step.zip(it.message.as_ref()).map(|(step, why)| format!("in {step}: {why}"));
            [
                it.number.to_string(),
                display::time(it.started_at),
                it.trigger.to_string(),
                display::outcome(it.outcome),
                cause.unwrap_or_default(),
            ]
        });
        let checks = report.checks.iter().map(|check| {
            [
                check.title(),
                display::check_status(check.status),
                check.detail.clone() + &help_lines(&check.hints),
            ]
        });
        let deliveries = detail.deliveries.iter().map(|d| {
            [
                d.event.to_string(),
                d.endpoint.clone(),
                d.state.to_string(),
                d.last_error.clone().unwrap_or_default(),
            ]
        });
        let accepted = report.abi_break_accepted.as_ref().map(|it| {
            format!("{} accepted an ABI break at {}: {}", it.by, display::time(it.at), it.what)
        });
        let sections = [
            head,
            table(["ATTEMPT", "STARTED", "TRIGGER", "OUTCOME", ""], attempts),
            table(["STEP", "STATUS", "TOOK", ""], steps),
            display::packages(report),
            table(["CHECK", "STATUS", ""], checks),
            accepted.unwrap_or_default(),
            detail.notes.as_ref().map(|notes| notes.text()).unwrap_or_default(),
            table(["EVENT", "ENDPOINT", "STATE", ""], deliveries),
            warnings(&report.warnings),
            report.error.as_ref().map(display::failure).unwrap_or_default(),
        ];
        let filled: Vec<_> = sections
            .iter()
            .map(|section| section.trim_matches('\n'))
            .filter(|section| !section.is_empty())
            .collect();
        filled.join("\n\n")
    })?;
    Ok(Exit::Done)
}
