//! Events: which endpoints hear of what, and their way out through the journal's outbox.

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
use debwright_base::error::describe;
use debwright_base::secret::redact;
use debwright_model::config::Config;
use debwright_model::{Failure, Kind, Outcome, ProjectName, Report};
use jiff::{SignedDuration, Timestamp};
use sha2::{Digest, Sha256};

use crate::journal::outbox::NewEvent;
use crate::journal::{Document, Journal};
pub use debwright_model::config::notify::EventType;
pub use dispatcher::{Dispatcher, Flushed, Tested, flush, test};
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
    let healthy = match kind {
        _ if report.kind != Kind::Release || report.outcome == Outcome::Cancelled => None,
        EventType::Succeeded | EventType::Skipped => Some(true),
        EventType::Failed => Some(false),
        _ => None,
    };
    let failure = report.error.as_ref().filter(|_| healthy == Some(false));
    let topic = failure.map(|failure| failure_topic(&report.project, failure));
    journal.transaction(|| {
        let run = Run {
            report: redacted(report.clone()),
            // Damaged notes are no reason to keep the event from anyone.
            notes: report.run.and_then(|run| journal.document(run, Document::Notes).ok()?),
            url: config.base_url().zip(report.run).map(|(base, run)| format!("{base}/runs/{run}")),
            recovered: healthy == Some(true) && journal.is_failing(&report.project)?,
        };
        let event = Event { kind, timestamp, data: Data::Run(Box::new(run)) };
        store(journal, config, &event, topic.as_deref(), healthy)
    })
}

/// Records that `count` firings of the schedule, from `first` to `last`, were missed.
pub fn record_missed(
    journal: &Journal,
    config: &Config,
    project: &ProjectName,
    first: Timestamp,
    last: Timestamp,
    count: u64,
) -> Result<()> {
    let data = Data::Missed { project: project.clone(), first, last, count };
    let event = Event { kind: EventType::ScheduleMissed, timestamp: now(), data };
    store(journal, config, &event, None, None)
}

/// Records an event at most once in 24 hours for each key, however often it is called.
pub fn record_key_expiring(
    journal: &Journal,
    config: &Config,
    fingerprint: &str,
    expires_at: Timestamp,
    now: Timestamp,
) -> Result<()> {
    let topic = format!("key {fingerprint}");
    journal.transaction(|| {
        let recent = |last| now.duration_since(last).abs() < SignedDuration::from_hours(24);
        if journal.last_event_on(&topic)?.is_some_and(recent) {
            return Ok(());
        }
        let expired = expires_at <= now;
        let data = Data::Key { fingerprint: fingerprint.to_owned(), expires_at, expired };
        let event = Event { kind: EventType::KeyExpiring, timestamp: now, data };
        store(journal, config, &event, Some(&topic), None)
    })
}

/// Unreadable secrets and malformed URLs. It contacts nobody.
pub fn problems(config: &Config) -> Vec<String> {
    let of = |endpoint: &Endpoint| -> Vec<String> {
        let line = |error| format!("the endpoint {}: {}", endpoint.name, describe(error));
        endpoint.problems().iter().map(line).collect()
    };
    Endpoint::all(config).iter().flat_map(of).collect()
}

fn store(
    journal: &Journal,
    config: &Config,
    event: &Event,
    topic: Option<&str>,
    healthy: Option<bool>,
) -> Result<()> {
    let (project, run, recovered) = match &event.data {
        Data::Run(run) => (Some(&run.report.project), run.report.run, run.recovered),
        Data::Missed { project, .. } => (Some(project), None, false),
        Data::Key { .. } | Data::Test { .. } => (None, None, false),
    };
    let all = Endpoint::all(config);
    let mut endpoints = Vec::new();
    for endpoint in all.iter().filter(|endpoint| endpoint.wants(event.kind, recovered)) {
        let told = match project.zip(topic).filter(|_| endpoint.is_for_people()) {
            Some((project, topic)) => journal.last_told(&endpoint.name, project, topic)?,
            None => None,
        };
        if told.is_none_or(|told| is_another_day(told, event.timestamp)) {
            endpoints.push(endpoint.name.as_str());
        }
    }
    let body = (!endpoints.is_empty()).then(|| event.body()).transpose()?;
    let (id, kind, at, body) = (&event::new_id(), event.kind, event.timestamp, body.as_deref());
    journal.add_event(&NewEvent { id, kind, at, project, run, topic, healthy, body }, &endpoints)
}

/// Asking for a full 24 hours would hide every nightly failure that comes a second earlier than
/// the night before.
fn is_another_day(told: Timestamp, now: Timestamp) -> bool {
    let day = |time: Timestamp| time.as_second().div_euclid(24 * 3600);
    day(told) != day(now) && now.duration_since(told).abs() >= SignedDuration::from_hours(20)
}

/// What makes two failures the same: the project, the step, the message and the log's error lines,
/// in any order, and without the words that hold a number, a commit or a temporary path.
fn failure_topic(project: &ProjectName, failure: &Failure) -> String {
    let steady = |line: &String| {
        let varies =
            |word: &str| word.contains(|c: char| c.is_ascii_digit()) || word.contains("tmp");
        line.split_whitespace().filter(|word| !varies(word)).collect::<Vec<_>>().join(" ")
    };
    let errors = failure.log_tail.iter().filter(|line| line.to_lowercase().contains("error:"));
    let lines: BTreeSet<_> = errors.chain([&failure.message]).map(steady).collect();
    let digest = Sha256::digest(Vec::from_iter(lines).join("\n"));
    format!("failure {project} {} {}", failure.step, hex::encode(&digest[..8]))
}

fn redacted(mut report: Report) -> Report {
    let failure_hints = report.error.iter_mut().map(|failure| &mut failure.hints);
    for hints in failure_hints.chain(report.checks.iter_mut().map(|check| &mut check.hints)) {
        hints.rewrite(redact);
    }
    let failure = report.error.iter_mut().flat_map(|failure| {
        failure.log_tail.iter_mut().chain(&mut failure.command).chain([&mut failure.message])
    });
    let checks = report.checks.iter_mut().map(|check| &mut check.detail);
    for text in failure.chain(checks).chain(&mut report.warnings) {
        *text = redact(text);
    }
    report
}
