//! Formats the parts of a run that several commands show.

use std::fmt::Display;

use debwright_model::{BuildChange, CheckStatus, Failure, Outcome, Report};
use indicatif::HumanBytes;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::console::{BAD, DIM, GOOD, WARN, help_lines, table};
use super::terminal::duration;

/// Formats the value, or a dash if there is none.
pub fn or_dash(value: &Option<impl Display>) -> String {
    value.as_ref().map_or_else(|| "-".to_owned(), ToString::to_string)
}

/// Formats a time to the minute, in the system's time zone.
pub fn time(time: Timestamp) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime("%F %R %Z").to_string()
}

/// Formats an outcome in its colour.
pub fn outcome(outcome: Outcome) -> String {
    let style = match outcome {
        Outcome::Released | Outcome::Promoted | Outcome::Built => GOOD,
        Outcome::Failed => BAD,
        Outcome::Unchanged | Outcome::Planned => DIM,
        Outcome::Running
        | Outcome::Interrupted
        | Outcome::Waiting
        | Outcome::Cancelled
        | Outcome::RolledBack
        | Outcome::Withdrawn => WARN,
    };
    format!("{style}{}{style:#}", outcome.as_str().replace('_', " "))
}

/// Formats a check's status in its colour.
pub fn check_status(status: CheckStatus) -> String {
    let style = match status {
        CheckStatus::Passed => GOOD,
        CheckStatus::Warned => WARN,
        CheckStatus::Failed => BAD,
        CheckStatus::Skipped => DIM,
    };
    format!("{style}{status}{style:#}")
}

/// Lists the run's build number, commits, tag, channel and similar facts, one per line.
pub fn facts(report: &Report) -> String {
    let unnamed = report.targets.iter().find(|target| !target.name.is_named());
    let facts =
        [
            (
                "build",
                report.build.map(|BuildChange { old, new }| {
                    if old == new { new.to_string() } else { format!("{old} -> {new}") }
                }),
            ),
            ("branch", report.branch.as_ref().map(ToString::to_string)),
            ("commit", report.commit.clone()),
            ("source", report.source_commit.clone()),
            ("review", report.review.as_ref().map(ToString::to_string)),
            ("tag", report.tag.clone()),
            ("job", report.remote_job()),
            ("cached", unnamed.and_then(|target| target.cache).map(|hits| hits.to_string())),
            ("channel", Some(report.channel.to_string())),
        ];
    facts
        .into_iter()
        .filter_map(|(name, value)| Some(format!("  {DIM}{name:8}{DIM:#}{}\n", value?)))
        .collect()
}

/// Formats the tables of the run's targets and packages.
pub fn packages(report: &Report) -> String {
    if report.packages.is_empty() {
        return targets(report);
    }
    let rows = report.packages.iter().map(|package| {
        [
            package.name.clone(),
            HumanBytes(package.size).to_string(),
            package.path.display().to_string(),
        ]
    });
    format!("{}\n{}", targets(report), table(["PACKAGE", "SIZE", "FILE"], rows))
}

/// Formats the table of named targets. It is empty for a project without `distributions`.
fn targets(report: &Report) -> String {
    if report.named_targets().next().is_none() {
        return String::new();
    }
    let rows = report.named_targets().map(|target| {
        let took = if target.step.is_some() { duration(target.seconds) } else { String::new() };
        let cached = target.cache.map(|hits| hits.to_string()).unwrap_or_default();
        [target.name.to_string(), target.state(), took, cached]
    });
    format!("\n{}", table(["TARGET", "RESULT", "TOOK", "CACHED"], rows))
}

/// Formats a failed step as an error, followed by its hints and the end of the log.
pub fn failure(failure: &Failure) -> String {
    let mut lines = Vec::new();
    // Show the first error separately if it comes before the end of the log that is shown anyway.
    if failure.first_error.first().is_some_and(|line| !failure.log_tail.contains(line)) {
        lines.extend(failure.first_error.iter().map(String::as_str));
        lines.push("[…]");
    }
    lines.extend(failure.log_tail.iter().map(String::as_str));
    let tail: String = lines.iter().map(|line| format!("  {DIM}|{DIM:#} {line}\n")).collect();
    let help = help_lines(&failure.hints);
    format!(
        "{BAD}error:{BAD:#} the {} step failed: {}{help}\n{tail}",
        failure.step, failure.message
    )
}
