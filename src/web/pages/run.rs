//! `/runs/{id}`: what one run did, and what is in its release.

use axum::extract::{Path, Query, State};
use jiff::Timestamp;
use maud::{Markup, html};
use serde::Deserialize;

use super::layout::{Refresh, frame};
use super::log::{self, Tail};
use super::parts::{self, Clock, Mark, notice, prose, short};
use super::targets;
use crate::control::status::RunDetail;
use crate::journal::outbox::{Delivery, DeliveryState};
use crate::model::{
    AbiChange, CheckStatus, Kind, Outcome, Report, RunId, Step, StepRecord, StepStatus,
};
use crate::notes::{self, Change, Heading, Notes, Ticket, plain};
use crate::web::refusal::Answer;
use crate::web::site::{Shared, find_run};

const SYMBOLS: usize = 200;

#[derive(Deserialize)]
pub struct Known {
    /// How much of the log the script already has.
    #[serde(default)]
    from: u64,
}

pub async fn run(
    State(site): Shared,
    Path(id): Path<String>,
    Query(Known { from }): Query<Known>,
) -> Answer<Markup> {
    site.work(move |site, journal| {
        let (run, _) = find_run(journal, &id)?;
        let detail = RunDetail::read(journal, run)?;
        let tail = Tail::read(&site.config.state.log(run), from)?;
        let clock = Clock::new(&site.config, &detail.report.project, Timestamp::now());
        Ok(page(run, &detail, tail.as_ref(), &clock))
    })
    .await
}

fn page(run: RunId, detail: &RunDetail, tail: Option<&Tail>, clock: &Clock) -> Markup {
    let report = &detail.report;
    let running = report.outcome == Outcome::Running;

    let log = log::section(run, tail);
    // Each is there even when empty, for the script to fill.
    let section = |id: &str, title: &str, shown: bool, content: Markup| {
        html! { section.card id=(id) data-live hidden[!shown] { h2 { (title) } (content) } }
    };
    let notes = detail.notes.as_ref().map(changes);
    let content = html! {
        div id="summary" data-live { (summary(run, report, clock)) }
        (section("steps", "Steps", !detail.steps.is_empty() || running, steps(detail, clock)))
        (section("targets", "Targets", report.named_targets().next().is_some(), targets::list(run, report)))
        (section("attempts", "Earlier attempts", report.attempts.len() > 1, attempts(report, clock)))
        @if report.outcome != Outcome::Released { (log) }
        (section("notes", "Changes", notes.is_some(), notes.unwrap_or_default()))
        (section("packages", "Packages", !report.packages.is_empty(), packages(run, report)))
        (section("abi", "ABI", !report.abi.is_empty(), abi(report, clock)))
        (section("checks", "Checks", !report.checks.is_empty(), checks(report)))
        (section("deliveries", "Notifications", !detail.deliveries.is_empty(), deliveries(&detail.deliveries, clock)))
        @if report.outcome == Outcome::Released { (log) }
    };
    let title = format!("{} run {run}: {}", report.project, parts::word(report.outcome));
    frame(&title, 1, Refresh::busy_if(running), content)
}

fn summary(run: RunId, report: &Report, clock: &Clock) -> Markup {
    let project = &report.project;
    let code = |text: String| html! { code { (text) } };
    let previous = if report.kind == Kind::Rollback { "Back to" } else { "Previous" };
    let facts = [
        ("Duration", parts::elapsed(report, clock.now).map(|s| html! { (parts::duration(s)) })),
        ("Channel", Some(html! { (report.channel) })),
        (previous, report.previous_version.as_ref().map(|version| code(version.to_string()))),
        ("Source", report.source_commit.as_deref().map(short)),
        ("Bump", report.commit.as_deref().map(short)),
        ("Review", report.review.as_ref().map(parts::review)),
        ("Job", report.far_job().map(|state| html! { (state) })),
        // Until then the tag is only a plan.
        ("Tag", report.tag.clone().filter(|_| report.outcome == Outcome::Released).map(code)),
    ];
    html! {
        div.heading {
            h1 { (project) @if let Some(version) = &report.version { " " span.version { (version) } } }
            span id="outcome" { (parts::badge(report.outcome)) }
        }
        p.muted.lead {
            "Run " (run) " · started " (parts::cause(report.trigger)) " on " (clock.absolute(report.started_at))
        }
        dl.facts.small {
            @for (name, value) in facts { @if let Some(value) = value { div { dt { (name) } dd { (value) } } } }
        }
        @if let Some(failure) = &report.error {
            @let failed = report.outcome == Outcome::Failed;
            @let mark = Mark::of(report.outcome);
            div class={ "notice " (mark.tone()) } {
                (mark.icon())
                div {
                    p.lines { strong { @if failed { "Failed" } @else { "Stopped" } " in " (failure.step) ": " } (prose(&failure.message)) }
                    @if !failure.log_tail.is_empty() {
                        pre tabindex="0" role="group" aria-label="The command's last lines" { code { (failure.log_tail.join("\n")) } }
                    }
                }
            }
        }
        @if report.outcome == Outcome::Waiting {
            p.muted.lead { "It goes on once the review has landed. " code { "debwright cancel " (run) } " gives it up." }
        } @else if report.resumable && report.outcome != Outcome::Running {
            p.muted.lead { code { "debwright release " (project) } " goes on with this run." }
        }
        @for warning in &report.warnings { (notice(prose(warning))) }
    }
}

fn steps(detail: &RunDetail, clock: &Clock) -> Markup {
    let running = detail.report.outcome == Outcome::Running;
    let begun = |record: &StepRecord| {
        let (mark, word, seconds) = match record.status {
            StepStatus::Done => (Mark::Good, "done", record.seconds),
            StepStatus::Failed => (Mark::Bad, "failed", record.seconds),
            StepStatus::Running if running => {
                let seconds = clock.now.duration_since(record.started_at).as_secs_f64();
                (Mark::Busy, "running", Some(seconds))
            }
            StepStatus::Stopped if detail.report.outcome == Outcome::Waiting => {
                (Mark::Pending, "waiting", None)
            }
            StepStatus::Running | StepStatus::Stopped => (Mark::Stopped, "stopped", record.seconds),
        };
        html! {
            li {
                (mark.named(word))
                span.name { (record.step) }
                span.detail {
                    @if record.summary.is_empty() { (word) } @else { (record.summary) }
                    @if record.attempts > 1 { " (attempt " (record.attempts) ")" }
                }
                span.figure title={ "Started " (clock.text(record.started_at)) } { (seconds.map(parts::duration).unwrap_or_default()) }
            }
        }
    };
    html! {
        ol.rows.marked {
            @for step in detail.report.kind.steps() {
                @if let Some(record) = detail.steps.iter().find(|record| record.step == *step) {
                    (begun(record))
                } @else if detail.report.outcome != Outcome::Unchanged && ![Step::Sync, Step::Review].contains(step) {
                    li.muted { (Mark::Pending.named(if running { "to come" } else { "not run" })) span.name { (step) } }
                }
            }
        }
    }
}

fn attempts(report: &Report, clock: &Clock) -> Markup {
    html! {
        ul.rows.marked {
            @for attempt in report.earlier_attempts() {
                li {
                    (Mark::of(attempt.outcome).named(&parts::word(attempt.outcome)))
                    span.name { "attempt " (attempt.number) }
                    span.detail {
                        "Started " (parts::cause(attempt.trigger)) " on " (clock.absolute(attempt.started_at))
                        @if let Some(message) = &attempt.message { " · " (message) }
                    }
                    span.figure { (attempt.seconds().map(parts::duration).unwrap_or_default()) }
                }
            }
        }
    }
}

/// Commit messages name these addresses, so only web addresses become links.
fn link(text: &str, url: Option<&str>) -> Markup {
    match url.filter(|url| url.starts_with("https://") || url.starts_with("http://")) {
        Some(url) => html! { a href=(url) { (text) } },
        None => html! { (text) },
    }
}

fn changes(notes: &Notes) -> Markup {
    let ticket = |ticket: &Ticket| link(&ticket.id, ticket.url.as_deref());
    let change = |change: &Change| {
        html! {
            p { (change.summary) }
            p.muted.small {
                (short(&change.commit)) " · " (change.author)
                @for other in change.tickets.iter().skip(1) { " · " (ticket(other)) }
                @for review in &change.reviews { " · " (link("review", Some(review))) }
                @if !change.files.is_empty() { " · " (plain::list(&change.files, 3, change.more_files)) }
            }
        }
    };
    html! {
        div.changes {
            @for (heading, item) in notes.headed() {
                @match heading {
                    Some(Heading::Ticket(first)) => h3 { (ticket(first)) },
                    Some(Heading::Plain(_)) => h3.muted { "No ticket" },
                    None => {}
                }
                div { (change(item)) }
            }
        }
        @if notes.count() == 0 { p.muted { "No source changes since the last release." } }
        @if let Some(line) = notes::left_out(notes.more_changes) { p.muted { (line) } }
    }
}

fn packages(run: RunId, report: &Report) -> Markup {
    html! {
        ul.rows.packages {
            @for package in &report.packages {
                @let file = package.path.file_name().unwrap_or_default().to_string_lossy();
                li {
                    @if package.path.is_file() {
                        a href={ (run) "/packages/" (file) } download { (file) }
                    } @else { span { (file) span.muted { " (no longer kept with this run)" } } }
                    span.figure { (indicatif::HumanBytes(package.size)) }
                    span.sum.muted.small { "SHA-256 " code { (package.sha256) } }
                }
            }
        }
    }
}

fn abi(report: &Report, clock: &Clock) -> Markup {
    let symbols = |library: &AbiChange, what: &str, names: &[String]| {
        html! {
            @if !names.is_empty() {
                details id={ "abi:" (library.soname) ":" (what) } open[names.len() <= 10] {
                    summary { (plain::counted(names.len(), "symbol")) " " (what) }
                    ul.symbols { @for name in names.iter().take(SYMBOLS) { li { code { (name) } } } }
                    @if names.len() > SYMBOLS { p.muted.small { "And " (names.len() - SYMBOLS) " more, which the API lists." } }
                }
            }
        }
    };
    html! {
        @if let Some(accepted) = &report.abi_break_accepted {
            (notice(html! { "A break was accepted by " (accepted.by) " on " (clock.absolute(accepted.at)) ": " (accepted.what) }))
        }
        div.changes {
            @for library in &report.abi {
                h3 { (library.soname) }
                div {
                    (symbols(library, "removed", &library.removed))
                    (symbols(library, "added", &library.added))
                    @if let Some(changed) = &library.changed {
                        pre tabindex="0" role="group" aria-label="Incompatible changes" { code { (changed) } }
                    } @else if library.added.is_empty() && library.removed.is_empty() { p.muted { "No change." } }
                }
            }
        }
    }
}

fn checks(report: &Report) -> Markup {
    html! {
        ul.rows.marked {
            @for check in &report.checks {
                @let mark = match check.status {
                    CheckStatus::Passed => Mark::Good,
                    CheckStatus::Warned => Mark::Warning,
                    CheckStatus::Failed => Mark::Bad,
                    CheckStatus::Skipped => Mark::Quiet,
                };
                li { (mark.icon()) span.name { (check.name) } span.detail.lines { (prose(&check.target.label(&check.detail))) } span.figure { (check.status) } }
            }
        }
    }
}

fn deliveries(deliveries: &[Delivery], clock: &Clock) -> Markup {
    html! {
        ul.rows.marked {
            @for delivery in deliveries {
                @let (mark, word) = match delivery.state {
                    DeliveryState::Delivered => (Mark::Good, "delivered"),
                    DeliveryState::Waiting => (Mark::Pending, "waiting"),
                    DeliveryState::GivenUp => (Mark::Bad, "given up"),
                };
                @let waiting = delivery.state == DeliveryState::Waiting;
                @let next = delivery.next_attempt_at.filter(|next| waiting && *next > clock.now);
                li {
                    (mark.icon())
                    span.name { (delivery.endpoint) }
                    span.detail {
                        (delivery.event)
                        @if delivery.attempts > 1 { " · " (delivery.attempts) " attempts" }
                        @if let Some(error) = &delivery.last_error { " · " (error) }
                        @if let Some(next) = next { " · next try " (clock.relative(next)) }
                    }
                    span.figure { (word) }
                }
            }
        }
    }
}
