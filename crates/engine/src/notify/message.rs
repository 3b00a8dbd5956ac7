//! What an event tells people, in no service's markup yet.

use debwright_base::text;
use debwright_model::config::notify::EventType;
use debwright_model::notes::{self, Heading, Notes};
use debwright_model::{Failure, Outcome};
use jiff::Timestamp;

use super::event::{Data, Event, Run};

pub struct Message {
    pub title: String,
    pub lines: Vec<Line>,
}

/// Every text is one printable line, and may hold anything else that a stranger wrote.
pub enum Line {
    /// Starts with words of our own.
    Text(String),
    Heading {
        text: String,
        url: Option<String>,
    },
    Item {
        text: String,
        review: Option<String>,
    },
    Log(Vec<String>),
}

impl Message {
    /// `room` bounds every list and text. With none, the message is a few hundred bytes that still
    /// give the project, the version, the outcome and the link.
    pub fn of(event: &Event, room: usize) -> Self {
        let (title, text) = match &event.data {
            Data::Run(run) => return Self::of_run(event.kind, run, room),
            Data::Missed { project, first, last, count } => (
                format!("{project} missed {}", text::counted(*count as usize, "scheduled release")),
                match count {
                    1 => format!("It was due at {}.", time(*first)),
                    _ => format!("They were due from {} to {}.", time(*first), time(*last)),
                },
            ),
            Data::Key { fingerprint, expires_at, expired } => (
                match expired {
                    true => format!("The APT signing key expired at {}", time(*expires_at)),
                    false => format!("The APT signing key expires at {}", time(*expires_at)),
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

    fn of_run(kind: EventType, run: &Run, room: usize) -> Self {
        let report = &run.report;
        let mut message = Self { title: title(kind, run), lines: Vec::new() };
        if run.recovered {
            message.say("Recovered: releases work again after the last failure.");
        }
        if let Some(build) = report.build {
            message.say(&format!("Build: {} → {}", build.old, build.new));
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
            message.say(&format!("The channel offers {previous} again."));
        }
        if !report.packages.is_empty() && report.error.is_none() {
            let mut seen = std::collections::BTreeSet::new();
            let names = report.packages.iter().map(|deb| deb.name.clone());
            let names = Vec::from_iter(names.filter(|name| seen.insert(name.clone())));
            message.say(&format!("Packages: {}", text::list(&names, room.min(20), 0)));
        }
        let targets = report.named_targets().map(|it| match report.error {
            Some(_) => format!("{} {}", it.name, it.state()),
            None => it.name.to_string(),
        });
        if let targets @ [_, ..] = &Vec::from_iter(targets)[..] {
            message.say(&format!("Targets: {}", text::list(targets, room.min(20), 0)));
        }
        if let Some(acceptance) = &report.abi_break_accepted {
            message.say(&format!("ABI break accepted by {}", text::line(&acceptance.by, 64)));
        }
        // However little room there is.
        let (unchecked, others) =
            report.warnings.split_at(usize::from(report.unverified).min(report.warnings.len()));
        for warning in unchecked {
            message.say(&format!("Warning: {}", text::line(warning, 150)));
        }
        let warnings = others.len().min(room.div_ceil(4));
        for warning in &others[..warnings] {
            message.say(&format!("Warning: {}", text::line(warning, 300)));
        }
        if let more @ 1.. = others.len() - warnings {
            message.say(&format!("And {}.", text::counted(more, "more warning")));
        }
        match (&report.error, &run.notes) {
            (Some(failure), _) => message.add_failure(failure, room),
            (None, Some(notes)) if kind != EventType::RolledBack => message.add_notes(notes, room),
            _ => {}
        }
        match (report.run, run.url.clone().filter(|url| url.len() <= 300)) {
            (Some(id), url @ Some(_)) => {
                message.lines.push(Line::Heading { text: format!("Run {id}"), url });
            }
            (Some(id), None) => message.heading(format!("Details: debwright show {id}")),
            (None, _) => {}
        }
        message
    }

    fn add_failure(&mut self, failure: &Failure, room: usize) {
        self.say(&format!("Error: {}", text::line(&failure.message, 150 + 50 * room)));
        for hint in failure.hints.iter().take(room.div_ceil(4)) {
            self.say(&format!("Help: {}", text::line(hint, 300)));
        }
        let tail = &failure.log_tail[failure.log_tail.len().saturating_sub(room.min(30))..];
        if !tail.is_empty() {
            self.heading(format!("Last {} of the log", text::counted(tail.len(), "line")));
            let lines = tail.iter().map(|line| text::cut(&text::printable(line), 300));
            self.lines.push(Line::Log(lines.collect()));
        }
    }

    fn add_notes(&mut self, notes: &Notes, room: usize) {
        for line in notes.abi_breaks.iter().take(room.min(5)) {
            self.say(&format!("ABI break: {}", text::line(line, 300)));
        }
        if !notes.added_symbols.is_empty() {
            let symbols = text::list(&notes.added_symbols, room.min(10), notes.more_added_symbols);
            self.say(&format!("New symbols: {symbols}"));
        }
        for (heading, change) in notes.headed().take(room) {
            match heading {
                Some(Heading::Ticket(ticket)) => {
                    self.lines
                        .push(Line::Heading { text: ticket.id.clone(), url: ticket.url.clone() });
                }
                Some(Heading::Plain(name)) => self.heading(name.to_owned()),
                None => {}
            }
            let others = change.tickets.iter().skip(1).map(|ticket| format!(" ({})", ticket.id));
            let text = change.summary.clone() + &others.collect::<String>();
            self.lines.push(Line::Item { text, review: change.reviews.first().cloned() });
        }
        let shown = notes.changes.len().min(room);
        self.lines.extend(notes::left_out(notes.count() - shown).map(Line::Text));
    }

    fn say(&mut self, text: &str) {
        self.lines.push(Line::Text(text.to_owned()));
    }

    fn heading(&mut self, text: String) {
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
