//! What several pages show: marks for outcomes, times, notices and text to copy.

use debwright_base::error::Hints;
use debwright_base::text;
use debwright_engine::queries::releases::{ChannelState, InChannel};
use debwright_model::config::Config;
use debwright_model::notes::Ticket;
use debwright_model::{Attempt, CheckStatus, Kind, Outcome, ProjectName, Report, Trigger};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use maud::{Markup, html};

/// Each has a shape of its own, so that colour is never the only sign.
#[derive(Clone, Copy)]
pub enum Mark {
    Good,
    Bad,
    Warning,
    Busy,
    Quiet,
    Stopped,
    Forward,
    Back,
    Pending,
}

impl Mark {
    pub fn of(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Released | Outcome::Built => Self::Good,
            Outcome::Failed => Self::Bad,
            Outcome::Running => Self::Busy,
            Outcome::Unchanged | Outcome::Planned => Self::Quiet,
            Outcome::Interrupted => Self::Warning,
            Outcome::Waiting => Self::Pending,
            Outcome::Cancelled => Self::Stopped,
            Outcome::Promoted => Self::Forward,
            Outcome::RolledBack | Outcome::Withdrawn => Self::Back,
        }
    }

    pub fn of_check(status: CheckStatus) -> Self {
        match status {
            CheckStatus::Passed => Self::Good,
            CheckStatus::Warned => Self::Warning,
            CheckStatus::Failed => Self::Bad,
            CheckStatus::Skipped => Self::Quiet,
        }
    }

    /// The CSS class for its colour.
    pub fn tone(self) -> &'static str {
        match self {
            Self::Good | Self::Forward => "good",
            Self::Bad => "bad",
            Self::Warning | Self::Stopped | Self::Back => "warn",
            Self::Busy => "busy",
            Self::Quiet | Self::Pending => "quiet",
        }
    }

    pub fn icon(self) -> Markup {
        let path = match self {
            Self::Good => "M3 8.5l3.5 3.5L13 4.5",
            Self::Bad => "M4 4l8 8M12 4l-8 8",
            Self::Warning => "M8 3v6M8 12.9v.1",
            Self::Busy => "M8 3a5 5 0 1 1-5 5",
            Self::Quiet => "M4.5 8h7",
            Self::Stopped => "M4.5 4.5h7v7h-7z",
            Self::Forward => "M8 13V3M4 7l4-4 4 4",
            Self::Back => "M13 8H3M7 4L3 8l4 4",
            Self::Pending => "M8 5a3 3 0 1 0 0 6 3 3 0 0 0 0-6",
        };
        html! { svg class={ "icon " (self.tone()) } viewBox="0 0 16 16" aria-hidden="true" { path d=(path) {} } }
    }

    /// The icon, with a word that only screen readers and a resting pointer give.
    pub fn named(self, word: &str) -> Markup {
        html! { span.mark role="img" aria-label=(word) title=(word) { (self.icon()) } }
    }
}

/// Only the outcome of a success tells a promotion or a rollback from a release.
pub fn word(kind: Kind, outcome: Outcome) -> String {
    let word = outcome.as_str().replace('_', " ");
    match (kind, outcome) {
        (Kind::Release, _) | (_, Outcome::Promoted | Outcome::RolledBack) => word,
        _ => format!("{} {word}", kind.noun()),
    }
}

pub fn badge(kind: Kind, outcome: Outcome) -> Markup {
    pill(Mark::of(outcome), &word(kind, outcome))
}

pub fn pill(mark: Mark, text: &str) -> Markup {
    html! { span class={ "badge " (mark.tone()) } { (mark.icon()) span.sentence { (text) } } }
}

pub fn channel(channel: &InChannel) -> Markup {
    match channel.state {
        ChannelState::Current => html! { span.badge.good { (Mark::Good.icon()) (channel.name) } },
        ChannelState::Offered => {
            html! { span.muted.small { "an older release in " (channel.name) } }
        }
        ChannelState::Withdrawn => pill(Mark::Back, &format!("withdrawn from {}", channel.name)),
    }
}

/// Those that have a value.
pub fn facts<'a>(facts: impl IntoIterator<Item = (&'a str, Option<Markup>)>) -> Markup {
    html! {
        dl.facts.small {
            @for (name, value) in facts { @if let Some(value) = value { div { dt { (name) } dd { (value) } } } }
        }
    }
}

/// Commit messages name these addresses, so only web addresses become links.
pub fn link(text: &str, url: Option<&str>) -> Markup {
    match url.filter(|url| url.starts_with("https://") || url.starts_with("http://")) {
        Some(url) => html! { a href=(url) { (text) } },
        None => html! { (text) },
    }
}

pub fn ticket(ticket: &Ticket) -> Markup {
    link(&ticket.id, ticket.url.as_deref())
}

pub fn cause(trigger: Trigger, by: &Option<String>) -> String {
    let words = match trigger {
        Trigger::Manual => "by hand",
        Trigger::Schedule => "by the schedule",
        Trigger::Api => "through the API",
        Trigger::Hook => "by a push",
        Trigger::Needs => "by a dependency's release",
    };
    by.as_ref().map_or(words.to_owned(), |name| format!("by {name}"))
}

/// How long the run took, or has taken so far.
pub fn elapsed(report: &Report, now: Timestamp) -> Option<f64> {
    match report.outcome {
        Outcome::Running => Some(now.duration_since(report.started_at).as_secs_f64()),
        // An attempt that ended in a wait has done a part of the same work.
        _ => {
            let waits =
                report.earlier_attempts().filter(|attempt| attempt.outcome == Outcome::Waiting);
            Some(report.seconds()? + waits.filter_map(Attempt::seconds).sum::<f64>())
        }
    }
}

pub fn duration(seconds: f64) -> String {
    match seconds.round() as u64 {
        0..10 => format!("{:.1} s", seconds.max(0.0)),
        whole @ 10..60 => format!("{whole} s"),
        whole @ 60..3600 => format!("{} min {} s", whole / 60, whole % 60),
        whole => format!("{} h {} min", whole / 3600, whole % 3600 / 60),
    }
}

/// Tells times as a project's team reads them: in the zone of its schedule.
pub struct Clock {
    pub now: Timestamp,
    zone: TimeZone,
}

impl Clock {
    pub fn new(config: &Config, project: &ProjectName, now: Timestamp) -> Self {
        let name = config.projects.get(project).map(|project| project.timezone.to_string());
        let zone = name.and_then(|name| TimeZone::get(&name).ok()).unwrap_or(TimeZone::UTC);
        Self { now, zone }
    }

    pub fn text(&self, time: Timestamp) -> String {
        let local = |time: Timestamp| time.to_zoned_datetime(self.zone.clone());
        let this_year = local(time).year() == local(self.now).year();
        let form = if this_year { "%a %-d %b, %R %Z" } else { "%-d %b %Y, %R %Z" };
        local(time).strftime(form).to_string()
    }

    pub fn absolute(&self, time: Timestamp) -> Markup {
        html! { time datetime=(time) { (self.text(time)) } }
    }

    pub fn relative(&self, time: Timestamp) -> Markup {
        let ahead = time.as_second() - self.now.as_second();
        let amount = match ahead.abs() / 60 {
            0 => "under a minute".to_owned(),
            minutes @ 1..60 => format!("{minutes} min"),
            minutes @ 60..2880 => format!("{} h", (minutes + 30) / 60),
            minutes => format!("{} days", (minutes + 720) / 1440),
        };
        html! {
            time datetime=(time) title=(self.text(time)) {
                @if ahead > 0 { "in " (amount) } @else { (amount) " ago" }
            }
        }
    }
}

/// A message whose commands stand between backticks.
pub fn prose(message: &str) -> Markup {
    html! {
        @if message.matches('`').count() % 2 == 1 { (message) } @else {
            @for (index, part) in message.split('`').enumerate() {
                @if index % 2 == 1 { code { (part) } } @else { (part) }
            }
        }
    }
}

/// The hints that make sense on a page, each on a line of its own.
pub fn hints(hints: &Hints) -> Markup {
    html! { @for hint in hints.for_page() { span.hint { (prose(hint)) } } }
}

/// A message of several lines as one, of at most `limit` characters.
pub fn one_line(message: &str, limit: usize) -> Markup {
    let lines: Vec<_> = message.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    prose(&text::line(&lines.join("; ").replace(":; ", ": ").replace(".; ", ". "), limit))
}

pub fn notice(content: Markup) -> Markup {
    html! { div.notice.warn { (Mark::Warning.named("warning")) p.sentence { (content) } } }
}

/// The script shows the button, where the browser lets it copy.
pub fn copyable(label: &str, text: &str) -> Markup {
    html! {
        div.copyable {
            pre tabindex="0" role="group" aria-label=(label) { code { (text) } }
            button.copy type="button" aria-live="polite" { "Copy" }
        }
    }
}

pub fn short(commit: &str) -> Markup {
    html! { code title=(commit) { (commit[..commit.floor_char_boundary(10)]) } }
}

pub fn review(review: &debwright_model::Review) -> Markup {
    match &review.url {
        Some(url) => html! { a href=(url) rel="noreferrer" { "Open the review" } },
        None => html! { code { (review) } },
    }
}
