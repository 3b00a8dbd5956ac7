//! Notifications: sends events, such as a release or a failure, to webhooks, chats and mail.
//!
//! Notifications go through an outbox in the journal, so that none is lost in a crash and a slow
//! endpoint never holds up a release. There are two stages:
//!
//! 1. [`record`] and the other `record_` functions store an `event`, and queue a delivery for each
//!    `endpoint` that subscribes to it. They contact nobody.
//! 2. A [`Dispatcher`] works through each endpoint's `queue` in order, on a background thread. It
//!    retries a failed `attempt` with growing delays, and gives up after three days.
//!
//! `webhook` and `email` are the two transports. A JSON webhook gets the stored event as it is.
//! For people, `message` turns the event into lines of text, which `chat` renders for Slack,
//! Discord or Teams, and `email` renders as plain text.

mod attempt;
mod chat;
mod dispatcher;
mod email;
mod endpoint;
mod event;
mod message;
mod queue;
#[cfg(test)]
mod tests;
mod webhook;

use std::collections::BTreeSet;

use anyhow::Result;
use debwright_base::clock::now;
use debwright_base::error::Diagnostic;
use debwright_base::secret::redact;
use debwright_model::config::Config;
use debwright_model::{Failure, Kind, Outcome, ProjectName, ReleaseLine, Report};
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use sha2::{Digest, Sha256};

use crate::journal::outbox::NewEvent;
use crate::journal::{Document, Journal, SnapshotChange};
use crate::recheck::Rechecked;
pub use debwright_model::config::notify::EventType;
pub use dispatcher::{Dispatcher, FlushResult, TestResult, flush, test};
use endpoint::Endpoint;
use event::{Data, Event, Run};

/// Stores the event and queues its deliveries, in the caller's transaction if there is one. It
/// reads no secret and contacts nobody.
pub fn record(journal: &Journal, config: &Config, event: EventType, report: &Report) -> Result<()> {
    record_at(journal, config, event, report, now())
}

fn record_at(
    journal: &Journal,
    config: &Config,
    kind: EventType,
    report: &Report,
    timestamp: Timestamp,
) -> Result<()> {
    // Only the end of a release run shows whether the project's releases work.
    let is_release = report.kind == Kind::Release && report.outcome != Outcome::Cancelled;
    let healthy = match kind {
        EventType::Succeeded | EventType::Skipped if is_release => Some(true),
        EventType::Failed if is_release => Some(false),
        _ => None,
    };
    let topic = match &report.error {
        Some(failure) if healthy == Some(false) => Some(failure_topic(&report.project, failure)),
        _ => None,
    };

    journal.transaction(|| {
        let run = Run {
            report: redacted(report.clone()),
            // The event is sent even if the notes are damaged.
            notes: report.run.and_then(|run| journal.document(run, Document::Notes).ok()?),
            url: config.base_url().zip(report.run).map(|(base, run)| format!("{base}/runs/{run}")),
            recovered: healthy == Some(true) && journal.is_failing(&report.line())?,
        };
        let event = Event { kind, timestamp, data: Data::Run(Box::new(run)) };
        store(journal, config, &event, topic.as_deref(), healthy)
    })
}

/// Records that `count` scheduled runs, from `first` to `last`, were missed.
pub fn record_missed(
    journal: &Journal,
    config: &Config,
    line: &ReleaseLine,
    first: Timestamp,
    last: Timestamp,
    count: u64,
) -> Result<()> {
    let ReleaseLine { project, branch } = line.clone();
    let data = Data::Missed { project, branch, first, last, count };
    let event = Event { kind: EventType::ScheduleMissed, timestamp: now(), data };
    store(journal, config, &event, None, None)
}

/// Records that a snapshot has been created or deleted.
pub(crate) fn record_snapshot(
    journal: &Journal,
    config: &Config,
    change: &SnapshotChange,
) -> Result<()> {
    let kind = if change.deleted { EventType::SnapshotDeleted } else { EventType::SnapshotCreated };
    let event = Event { kind, timestamp: now(), data: Data::Snapshot(change.clone()) };
    store(journal, config, &event, None, None)
}

/// Records that a published release has stopped working.
pub(crate) fn record_broken(journal: &Journal, config: &Config, result: &Rechecked) -> Result<()> {
    let event =
        Event { kind: EventType::Broken, timestamp: now(), data: Data::Broken(result.clone()) };
    store(journal, config, &event, None, None)
}

/// Records that a signing key expires soon or has expired, at most once in 24 hours for each key.
pub fn record_key_expiring(
    journal: &Journal,
    config: &Config,
    fingerprint: &str,
    expires_at: Timestamp,
    now: Timestamp,
) -> Result<()> {
    let topic = format!("key {fingerprint}");
    journal.transaction(|| {
        let is_recent = |last| now.duration_since(last).abs() < SignedDuration::from_hours(24);
        if journal.last_event_on(&topic)?.is_some_and(is_recent) {
            return Ok(());
        }
        let expired = expires_at <= now;
        let data = Data::Key { fingerprint: fingerprint.to_owned(), expires_at, expired };
        let event = Event { kind: EventType::KeyExpiring, timestamp: now, data };
        store(journal, config, &event, Some(&topic), None)
    })
}

/// Describes each endpoint's unreadable secrets and malformed URLs. It contacts nobody.
pub fn problems(config: &Config) -> Vec<Diagnostic> {
    let mut problems = Vec::new();
    for endpoint in Endpoint::all(config) {
        for error in endpoint.problems() {
            problems
                .push(Diagnostic::of(&error).context(format!("the endpoint {}", endpoint.name)));
        }
    }
    problems
}

/// Stores an event and queues its deliveries.
///
/// Events with the same `topic` report the same problem, and an endpoint for people gets only one
/// of a project's such events a day. `healthy` is whether the event shows that releases work.
fn store(
    journal: &Journal,
    config: &Config,
    event: &Event,
    topic: Option<&str>,
    healthy: Option<bool>,
) -> Result<()> {
    let (line, run, recovered) = match &event.data {
        Data::Run(run) => (Some(run.report.line()), run.report.run, run.recovered),
        Data::Missed { project, .. } => (Some(project.main_line()), None, false),
        Data::Broken(broken) => (Some(broken.project.main_line()), None, false),
        Data::Snapshot(_) | Data::Key { .. } | Data::Test { .. } => (None, None, false),
    };

    let endpoints = Endpoint::all(config);
    let mut recipients = Vec::new();
    for endpoint in &endpoints {
        if !endpoint.subscribes_to(event.kind, recovered) {
            continue;
        }
        let last_notified = match (&line, topic) {
            (Some(line), Some(topic)) if endpoint.is_for_people() => {
                journal.last_notified(&endpoint.name, line, topic)?
            }
            _ => None,
        };
        if last_notified.is_none_or(|last| is_another_day(last, event.timestamp)) {
            recipients.push(endpoint.name.as_str());
        }
    }

    let body = if recipients.is_empty() { None } else { Some(event.body()?) };
    let new_event = NewEvent {
        id: &event::new_id(),
        kind: event.kind,
        at: event.timestamp,
        line: line.as_ref(),
        run,
        topic,
        healthy,
        body: body.as_deref(),
    };
    journal.add_event(&new_event, &recipients)
}

/// Whether the date has changed and most of a day has passed. Requiring a full 24 hours would hide
/// every nightly failure that comes a second earlier than the night before.
fn is_another_day(earlier: Timestamp, now: Timestamp) -> bool {
    let day = |time: Timestamp| time.as_second().div_euclid(24 * 3600);
    day(earlier) != day(now) && now.duration_since(earlier).abs() >= SignedDuration::from_hours(20)
}

/// Returns a key that is equal for repeats of the same failure.
///
/// It covers the project, the step, the message and the log's error lines in any order. It leaves
/// out the words that contain a number, a commit or a temporary path.
fn failure_topic(project: &ProjectName, failure: &Failure) -> String {
    let varies = |word: &str| word.contains(|c: char| c.is_ascii_digit()) || word.contains("tmp");
    let stable_words =
        |line: &String| line.split_whitespace().filter(|word| !varies(word)).join(" ");
    let errors = failure.log_tail.iter().filter(|line| line.to_lowercase().contains("error:"));
    let lines: BTreeSet<_> = errors.chain([&failure.message]).map(stable_words).collect();
    let digest = Sha256::digest(lines.iter().join("\n"));
    format!("failure {project} {} {}", failure.step, hex::encode(&digest[..8]))
}

/// Removes secrets from the report's failure, checks and warnings.
fn redacted(mut report: Report) -> Report {
    if let Some(failure) = &mut report.error {
        failure.message = redact(&failure.message);
        failure.hints.rewrite(redact);
        failure.command = failure.command.as_deref().map(redact);
        for line in &mut failure.log_tail {
            *line = redact(line);
        }
    }
    for check in &mut report.checks {
        check.detail = redact(&check.detail);
        check.hints.rewrite(redact);
    }
    for warning in &mut report.warnings {
        *warning = redact(warning);
    }
    report
}
