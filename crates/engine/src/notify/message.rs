//! Describes an event for people, independently of any service's markup.

use debwright_base::text;
use debwright_model::config::notify::EventType;
use debwright_model::notes::{self, Heading, Notes};
use debwright_model::{Failure, Kind, Outcome, ReleaseLine, Report, Step};
use itertools::Itertools;
use jiff::Timestamp;

use super::event::{Data, Event, Run};
use crate::journal::SnapshotChange;
use crate::recheck::Rechecked;

/// The title and the lines of a notification.
pub(crate) struct Message {
    pub title: String,
    pub lines: Vec<Line>,
}

/// A part of a message. Each text is one printable line, but is otherwise untrusted: it may come
/// from a commit or a log.
pub(crate) enum Line {
    /// A line that starts with debwright's own words.
    Text(String),
    /// A heading, which is a link if it has a URL.
    Heading { text: String, url: Option<String> },
    /// A change in a list, with the URL of its review.
    Item { text: String, review: Option<String> },
    /// The last lines of a log.
    Log(Vec<String>),
}

impl Message {
    /// Describes the event. `budget` limits the length of every list and text. With a budget of
    /// zero, the message has a few hundred bytes, but still gives the project, the version, the
    /// outcome and the link.
    pub(crate) fn of(event: &Event, budget: usize) -> Self {
        let (title, text) = match &event.data {
            Data::Run(run) => return Self::of_run(event.kind, run, budget),
            Data::Broken(broken) => return Self::of_broken(broken, budget),
            Data::Snapshot(SnapshotChange { snapshot, deleted, by, .. }) => (
                format!(
                    "Snapshot {} {}",
                    snapshot.name,
                    if *deleted { "deleted" } else { "created" }
                ),
                format!(
                    "It is {} as of {}. Requested by {}.",
                    snapshot.channel,
                    time(snapshot.at),
                    text::line(by, 64)
                ),
            ),
            Data::Missed { project, branch, first, last, count } => (
                format!(
                    "{} missed {}",
                    ReleaseLine { project: project.clone(), branch: branch.clone() },
                    text::counted(*count as usize, "scheduled release")
                ),
                if *count == 1 {
                    format!("It was due at {}.", time(*first))
                } else {
                    format!("They were due from {} to {}.", time(*first), time(*last))
                },
            ),
            Data::Key { fingerprint, expires_at, expired } => (
                if *expired {
                    format!("The APT signing key expired at {}", time(*expires_at))
                } else {
                    format!("The APT signing key expires at {}", time(*expires_at))
                },
                format!("Extend or replace key {fingerprint}: an expired key stops all releases."),
            ),
            Data::Test { endpoint } => (
                "Test message from debwright".to_owned(),
                format!("Notifications reach the endpoint {endpoint}."),
            ),
        };
        Self { title, lines: vec![Line::Text(text)] }
    }

    fn of_broken(broken: &Rechecked, budget: usize) -> Self {
        let Rechecked { project, version, channels, .. } = broken;
        let version = text::cut(&version.to_string(), 100);
        let channels = text::line(&channels.iter().join(", "), 100);
        let title = format!("{project} {version} no longer works in {channels}");
        let mut message = Self { title, lines: Vec::new() };
        if !broken.changed_packages.is_empty() {
            let changes = broken.describe_changes(budget.clamp(1, 10));
            message.add_text(format!("Changed in the distribution: {changes}"));
        }
        for check in broken.failed_checks().take(budget.div_ceil(4)) {
            let detail = text::line(&check.detail, 150 + 20 * budget);
            message.add_text(format!("Failed: {}: {detail}", check.title()));
        }
        message.add_heading(format!("Details: debwright recheck {project}"));
        message
    }

    fn of_run(kind: EventType, run: &Run, budget: usize) -> Self {
        let report = &run.report;
        let mut message = Self { title: title(kind, run), lines: Vec::new() };
        if run.recovered {
            message.add_text("Recovered: releases work again after the last failure.".to_owned());
        }
        if let Some(branch) = &report.branch {
            message.add_text(format!("Branch: {}", text::line(branch.as_str(), 100)));
        } else if let Some(build) = report.build {
            message.add_text(format!("Build: {} → {}", build.old, build.new));
        }
        if let Some(review) = &report.review
            && kind == EventType::Waiting
            && review.is_pending()
        {
            message.lines.push(match &review.url {
                Some(url) => {
                    Line::Heading { text: "Review the bump".to_owned(), url: Some(url.clone()) }
                }
                None => Line::Text(format!("Review: {}", text::line(&review.to_string(), 200))),
            });
        }
        if let Some(previous) = &report.previous_version
            && kind == EventType::RolledBack
        {
            message.add_text(format!("The channel is back at {previous}."));
        }
        if !report.packages.is_empty() && report.error.is_none() {
            let names =
                report.packages.iter().map(|package| package.name.clone()).unique().collect_vec();
            message.add_text(format!("Packages: {}", text::list(&names, budget.min(20), 0)));
        }
        message.add_targets(report, budget);
        if let Some(acceptance) = &report.abi_break_accepted {
            message.add_text(format!("ABI break accepted by {}", text::line(&acceptance.by, 64)));
        }
        message.add_warnings(report, budget);

        match (&report.error, &run.notes) {
            (Some(failure), _) => message.add_failure(failure, budget),
            (None, Some(notes)) if kind != EventType::RolledBack => {
                message.add_notes(notes, budget);
            }
            _ => {}
        }

        if let Some(id) = report.run {
            match &run.url {
                Some(url) if url.len() <= 300 => {
                    let url = Some(url.clone());
                    message.lines.push(Line::Heading { text: format!("Run {id}"), url });
                }
                _ => message.add_heading(format!("Details: debwright show {id}")),
            }
        }
        message
    }

    /// Lists the named targets. After a failure, the list gives the state of each.
    fn add_targets(&mut self, report: &Report, budget: usize) {
        let targets = report
            .named_targets()
            .map(|target| {
                if report.error.is_some() {
                    format!("{} {}", target.name, target.state())
                } else {
                    target.name.to_string()
                }
            })
            .collect_vec();
        if !targets.is_empty() {
            self.add_text(format!("Targets: {}", text::list(&targets, budget.min(20), 0)));
        }
    }

    fn add_warnings(&mut self, report: &Report, budget: usize) {
        // The first warning of an unverified release reports that, and is shown with any budget.
        let mut warnings = &report.warnings[..];
        if report.unverified
            && let Some((first, rest)) = warnings.split_first()
        {
            self.add_text(format!("Warning: {}", text::line(first, 150)));
            warnings = rest;
        }

        let shown = warnings.len().min(budget.div_ceil(4));
        for warning in &warnings[..shown] {
            self.add_text(format!("Warning: {}", text::line(warning, 300)));
        }
        let omitted = warnings.len() - shown;
        if omitted > 0 {
            self.add_text(format!("And {}.", text::counted(omitted, "more warning")));
        }
    }

    fn add_failure(&mut self, failure: &Failure, budget: usize) {
        self.add_text(format!("Error: {}", text::line(&failure.message, 150 + 50 * budget)));
        for hint in failure.hints.iter().take(budget.div_ceil(4)) {
            self.add_text(format!("Help: {}", text::line(hint, 300)));
        }
        let tail = &failure.log_tail[failure.log_tail.len().saturating_sub(budget.min(30))..];
        if !tail.is_empty() {
            self.add_heading(format!("Last {} of the log", text::counted(tail.len(), "line")));
            let lines = tail.iter().map(|line| text::cut(&text::printable(line), 300));
            self.lines.push(Line::Log(lines.collect()));
        }
    }

    fn add_notes(&mut self, notes: &Notes, budget: usize) {
        for line in notes.abi_breaks.iter().take(budget.min(5)) {
            self.add_text(format!("ABI break: {}", text::line(line, 300)));
        }
        if !notes.added_symbols.is_empty() {
            let symbols =
                text::list(&notes.added_symbols, budget.min(10), notes.more_added_symbols);
            self.add_text(format!("New symbols: {symbols}"));
        }

        for (heading, change) in notes.changes_with_headings().take(budget) {
            match heading {
                Some(Heading::Ticket(ticket)) => {
                    self.lines
                        .push(Line::Heading { text: ticket.id.clone(), url: ticket.url.clone() });
                }
                Some(Heading::Plain(name)) => self.add_heading(name.to_owned()),
                None => {}
            }
            let other_tickets: String =
                change.tickets.iter().skip(1).map(|ticket| format!(" ({})", ticket.id)).collect();
            let text = format!("{}{other_tickets}", change.summary);
            self.lines.push(Line::Item { text, review: change.reviews.first().cloned() });
        }
        let shown = notes.changes.len().min(budget);
        if let Some(line) = notes::left_out(notes.count() - shown) {
            self.add_text(line);
        }
    }

    fn add_text(&mut self, text: String) {
        self.lines.push(Line::Text(text));
    }

    fn add_heading(&mut self, text: String) {
        self.lines.push(Line::Heading { text, url: None });
    }
}

fn title(kind: EventType, Run { report, .. }: &Run) -> String {
    let subject = match &report.version {
        Some(version) => format!("{} {}", report.project, text::cut(&version.to_string(), 100)),
        None => report.project.to_string(),
    };
    let channel = &report.channel;
    match (kind, &report.error) {
        _ if report.outcome == Outcome::Cancelled => format!("{subject} was cancelled"),
        (EventType::Failed, Some(error))
            if report.kind == Kind::Promote && error.step == Step::Verify =>
        {
            format!("{subject} was not promoted to {channel}")
        }
        (EventType::Failed, Some(error)) => format!("{subject} failed at the {} step", error.step),
        (EventType::Failed, None) => format!("{subject} failed"),
        (EventType::Bumped, _) => format!("{subject}: number reserved"),
        (EventType::Waiting, _) => format!("{subject} is waiting {}", report.reason_for_waiting()),
        (EventType::Packaged, _) => format!("{subject} packaged"),
        (EventType::Succeeded, _) => format!("{subject} released to {channel}"),
        (EventType::Skipped, _) => format!("{}: nothing to release", report.project),
        (EventType::Promoted, _) => format!("{subject} promoted to {channel}"),
        (EventType::RolledBack, _) => format!("{subject} withdrawn from {channel}"),
        _ => format!("{subject}: release started"),
    }
}

fn time(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M UTC").to_string()
}
