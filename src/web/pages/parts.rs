//! Components that several pages use: marks for outcomes, times, notices and text to copy.

use debwright_base::error::Hints;
use debwright_base::text;
use debwright_engine::queries::releases::{ChannelMembership, ChannelState};
use debwright_model::config::Config;
use debwright_model::notes::Ticket;
use debwright_model::{Attempt, CheckStatus, Kind, Outcome, ProjectName, Report, Review, Trigger};
use itertools::Itertools;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use maud::{Markup, html};

/// A status symbol. Each mark has a shape of its own, so that colour is never the only signal.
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

    /// Returns the CSS class that gives the mark its colour.
    pub fn css_class(self) -> &'static str {
        match self {
            Self::Good | Self::Forward => "good",
            Self::Bad => "bad",
            Self::Warning | Self::Stopped | Self::Back => "warn",
            Self::Busy => "busy",
            Self::Quiet | Self::Pending => "quiet",
        }
    }

    /// Renders the mark as an icon that screen readers skip.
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
        html! {
            svg class={ "icon " (self.css_class()) } viewBox="0 0 16 16" aria-hidden="true" {
                path d=(path) {}
            }
        }
    }

    /// Renders the icon with a label, which appears only as a tooltip and to screen readers.
    pub fn labelled_icon(self, label: &str) -> Markup {
        html! { span.mark role="img" aria-label=(label) title=(label) { (self.icon()) } }
    }
}

/// Describes an outcome in words. A promotion or rollback is named as such, unless the outcome
/// already implies it.
pub fn outcome_label(kind: Kind, outcome: Outcome) -> String {
    let word = outcome.as_str().replace('_', " ");
    match (kind, outcome) {
        (Kind::Release, _) | (_, Outcome::Promoted | Outcome::RolledBack) => word,
        _ => format!("{} {word}", kind.noun()),
    }
}

/// Renders a run's outcome as a badge.
pub fn badge(kind: Kind, outcome: Outcome) -> Markup {
    pill(Mark::of(outcome), &outcome_label(kind, outcome))
}

/// Renders a badge with any mark and text.
pub fn pill(mark: Mark, text: &str) -> Markup {
    html! {
        span class={ "badge " (mark.css_class()) } { (mark.icon()) span.sentence { (text) } }
    }
}

/// Renders a release's status in one channel.
pub fn channel(channel: &ChannelMembership) -> Markup {
    match channel.state {
        ChannelState::Current => html! { span.badge.good { (Mark::Good.icon()) (channel.name) } },
        ChannelState::Published => {
            html! { span.muted.small { "an older release in " (channel.name) } }
        }
        ChannelState::Withdrawn => pill(Mark::Back, &format!("withdrawn from {}", channel.name)),
    }
}

/// Renders a list of names and values, without the entries that have no value.
pub fn facts<'a>(facts: impl IntoIterator<Item = (&'a str, Option<Markup>)>) -> Markup {
    html! {
        dl.facts.small {
            @for (name, value) in facts {
                @if let Some(value) = value { div { dt { (name) } dd { (value) } } }
            }
        }
    }
}

/// Renders text as a link. The URL may come from a commit message, so only HTTP(S) is linked.
pub fn link(text: &str, url: Option<&str>) -> Markup {
    match url.filter(|url| url.starts_with("https://") || url.starts_with("http://")) {
        Some(url) => html! { a href=(url) { (text) } },
        None => html! { (text) },
    }
}

/// Renders a ticket's id, as a link if the ticket has a URL.
pub fn ticket(ticket: &Ticket) -> Markup {
    link(&ticket.id, ticket.url.as_deref())
}

/// Describes who or what has started a run, in words that follow "started".
pub fn started_by(trigger: Trigger, person: Option<&str>) -> String {
    if let Some(name) = person {
        return format!("by {name}");
    }
    let phrase = match trigger {
        Trigger::Manual => "by hand",
        Trigger::Schedule => "by the schedule",
        Trigger::Api => "through the API",
        Trigger::Hook => "by a push",
        Trigger::Needs => "by a dependency's release",
    };
    phrase.to_owned()
}

/// Returns how many seconds the run took, or has taken so far.
pub fn elapsed(report: &Report, now: Timestamp) -> Option<f64> {
    match report.outcome {
        Outcome::Running => Some(now.duration_since(report.started_at).as_secs_f64()),
        // An attempt that ended by waiting has done part of the same work, so its time counts too.
        _ => {
            let waits =
                report.earlier_attempts().filter(|attempt| attempt.outcome == Outcome::Waiting);
            Some(report.seconds()? + waits.filter_map(Attempt::seconds).sum::<f64>())
        }
    }
}

/// Formats a duration, such as "2 min 5 s".
pub fn duration(seconds: f64) -> String {
    match seconds.round() as u64 {
        0..10 => format!("{:.1} s", seconds.max(0.0)),
        total @ 10..60 => format!("{total} s"),
        total @ 60..3600 => format!("{} min {} s", total / 60, total % 60),
        total => format!("{} h {} min", total / 3600, total % 3600 / 60),
    }
}

/// Formats times in the time zone of a project's schedule, which is where its team works.
pub struct Clock {
    pub now: Timestamp,
    zone: TimeZone,
}

impl Clock {
    pub fn new(config: &Config, project: &ProjectName, now: Timestamp) -> Self {
        let name = config.projects.get(project).map(|project| project.timezone.to_string());
        Self::in_zone(name.as_deref(), now)
    }

    /// Returns a clock for the named time zone. The default is UTC.
    pub fn in_zone(name: Option<&str>, now: Timestamp) -> Self {
        let zone = name.and_then(|name| TimeZone::get(name).ok()).unwrap_or(TimeZone::UTC);
        Self { now, zone }
    }

    /// Formats a date and time. The year appears only if it is not the current year.
    pub fn text(&self, time: Timestamp) -> String {
        let local = |time: Timestamp| time.to_zoned_datetime(self.zone.clone());
        let this_year = local(time).year() == local(self.now).year();
        let format = if this_year { "%a %-d %b, %R %Z" } else { "%-d %b %Y, %R %Z" };
        local(time).strftime(format).to_string()
    }

    /// Renders a date and time.
    pub fn absolute(&self, time: Timestamp) -> Markup {
        html! { time datetime=(time) { (self.text(time)) } }
    }

    /// Renders the distance from the present, such as "in 5 min" or "3 h ago".
    pub fn relative(&self, time: Timestamp) -> Markup {
        let seconds_ahead = time.as_second() - self.now.as_second();
        let amount = match seconds_ahead.abs() / 60 {
            0 => "under a minute".to_owned(),
            minutes @ 1..60 => format!("{minutes} min"),
            minutes @ 60..2880 => format!("{} h", (minutes + 30) / 60),
            minutes => format!("{} days", (minutes + 720) / 1440),
        };
        html! {
            time datetime=(time) title=(self.text(time)) {
                @if seconds_ahead > 0 { "in " (amount) } @else { (amount) " ago" }
            }
        }
    }
}

/// Renders a message, with the text between backticks as code.
pub fn prose(message: &str) -> Markup {
    let has_unpaired_backtick = message.matches('`').count() % 2 == 1;
    if has_unpaired_backtick {
        return html! { (message) };
    }
    html! {
        @for (index, part) in message.split('`').enumerate() {
            @if index % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

/// Renders the hints that make sense on a page, each on a line of its own.
pub fn hints(hints: &Hints) -> Markup {
    html! { @for hint in hints.for_page() { span.hint { (prose(hint)) } } }
}

/// Renders a message of several lines as one line of at most `limit` characters.
pub fn one_line(message: &str, limit: usize) -> Markup {
    let joined = message.lines().map(str::trim).filter(|line| !line.is_empty()).join("; ");
    prose(&text::line(&joined.replace(":; ", ": ").replace(".; ", ". "), limit))
}

/// Renders a box with a warning.
pub fn notice(content: Markup) -> Markup {
    html! {
        div.notice.warn { (Mark::Warning.labelled_icon("warning")) p.sentence { (content) } }
    }
}

/// Renders a block of text with a copy button, which is visible only if the script runs.
pub fn copyable(label: &str, text: &str) -> Markup {
    html! {
        div.copyable {
            pre tabindex="0" role="group" aria-label=(label) { code { (text) } }
            button.copy type="button" aria-live="polite" { "Copy" }
        }
    }
}

/// Renders an abbreviated commit id, with the full id as its tooltip.
pub fn short_commit(commit: &str) -> Markup {
    html! { code title=(commit) { (commit[..commit.floor_char_boundary(10)]) } }
}

/// Renders a link to a review, or its description if it has no URL.
pub fn review(review: &Review) -> Markup {
    match &review.url {
        Some(url) => html! { a href=(url) rel="noreferrer" { "Open the review" } },
        None => html! { code { (review) } },
    }
}

/// Renders a run's tag once the release has succeeded. Until then the tag is only planned.
pub fn tag(report: &Report) -> Option<Markup> {
    match &report.tag {
        Some(tag) if report.outcome == Outcome::Released => Some(html! { code { (tag) } }),
        _ => None,
    }
}
