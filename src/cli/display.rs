//! The parts of a run as text, for the commands that show one.

use std::fmt::Display;

use debwright_model::{CheckStatus, Failure, Outcome, Report, TargetReport};
use jiff::Timestamp;

use super::console::{BAD, DIM, GOOD, WARN, help_lines, table};

pub fn or_dash(value: &Option<impl Display>) -> String {
    value.as_ref().map_or_else(|| "-".to_owned(), ToString::to_string)
}

pub fn time(time: Timestamp) -> String {
    time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%F %R %Z").to_string()
}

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
    format!("{style}{outcome}{style:#}")
}

pub fn check_status(status: CheckStatus) -> String {
    let style = match status {
        CheckStatus::Passed => GOOD,
        CheckStatus::Warned => WARN,
        CheckStatus::Failed => BAD,
        CheckStatus::Skipped => DIM,
    };
    format!("{style}{status}{style:#}")
}

/// Number, commits, tag and channel, as far as the run has them.
pub fn facts(report: &Report) -> String {
    let unnamed = report.targets.iter().find(|target| !target.name.is_named());
    let facts = [
        ("build", report.build.map(|build| format!("{} -> {}", build.old, build.new))),
        ("commit", report.commit.clone()),
        ("source", report.source_commit.clone()),
        ("review", report.review.as_ref().map(ToString::to_string)),
        ("tag", report.tag.clone()),
        ("job", report.remote_job()),
        ("cached", unnamed.and_then(|target| target.cache).map(|it| it.to_string())),
        ("channel", Some(report.channel.to_string())),
    ];
    facts
        .into_iter()
        .filter_map(|(name, value)| Some(format!("  {DIM}{name:8}{DIM:#}{}\n", value?)))
        .collect()
}

pub fn packages(report: &Report) -> String {
    if report.packages.is_empty() {
        return targets(report);
    }
    let rows = report.packages.iter().map(|package| {
        [
            package.name.clone(),
            indicatif::HumanBytes(package.size).to_string(),
            package.path.display().to_string(),
        ]
    });
    format!("{}\n{}", targets(report), table(["PACKAGE", "SIZE", "FILE"], rows))
}

/// Nothing for the unnamed target.
fn targets(report: &Report) -> String {
    let row = |target: &TargetReport| {
        let took = target.step.map(|_| super::terminal::duration(target.seconds));
        let cached = target.cache.map(|it| it.to_string());
        [
            target.name.to_string(),
            target.state(),
            took.unwrap_or_default(),
            cached.unwrap_or_default(),
        ]
    };
    match report.named_targets().next() {
        Some(_) => {
            format!(
                "\n{}",
                table(["TARGET", "RESULT", "TOOK", "CACHED"], report.named_targets().map(row))
            )
        }
        None => String::new(),
    }
}

pub fn failure(failure: &Failure) -> String {
    let is_far = failure.first_error.first().is_some_and(|line| !failure.log_tail.contains(line));
    let first = failure.first_error.iter().map(String::as_str).chain(["[…]"]).filter(|_| is_far);
    let lines = first.chain(failure.log_tail.iter().map(String::as_str));
    let tail: String = lines.map(|line| format!("  {DIM}|{DIM:#} {line}\n")).collect();
    let help = help_lines(&failure.hints);
    format!(
        "{BAD}error:{BAD:#} the {} step failed: {}{help}\n{tail}",
        failure.step, failure.message
    )
}
