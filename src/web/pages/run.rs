//! `/runs/{id}`: what one run did, and what is in its release.

use anyhow::Result;
use axum::extract::{Path, State};
use debwright_engine::journal::Journal;
use debwright_engine::journal::outbox::{Delivery, DeliveryState};
use debwright_engine::queries::releases::{ChannelState, Channels, InChannel, is_withdrawn};
use debwright_engine::queries::status::RunDetail;
use debwright_model::{
    Artifact, Failure, Kind, Outcome, Report, RunId, Step, StepRecord, StepStatus,
};
use maud::{Markup, html};

use super::layout::{Refresh, frame, section};
use super::log::{self, Tail};
use super::parts::{self, Clock, Mark, notice, prose, short};
use super::view::View;
use super::{contents, health, targets, withdrawals};
use crate::web::refusal::Answer;
use crate::web::site::{Shared, find_run};

/// What has become of the run's version.
#[derive(Default)]
struct Fate {
    is_released: bool,
    channels: Vec<InChannel>,
    /// Whether a channel has its files.
    is_offered: bool,
    /// Whether every channel that had it has withdrawn it.
    is_withdrawn: bool,
}

pub async fn run(State(site): Shared, view: View, Path(id): Path<String>) -> Answer<Markup> {
    site.work(move |site, journal| {
        let (run, _) = find_run(journal, &id)?;
        let detail = RunDetail::read(journal, run)?;
        // How much of the log the script already has.
        let known = view.params.parsed("from").ok().flatten().unwrap_or(0);
        let tail = Tail::read(&site.config.state.log(run), known)?;
        Ok(page(&view, journal, run, &detail, tail.as_ref())?)
    })
    .await
}

fn fate(view: &View, journal: &Journal, run: RunId, report: &Report) -> Result<Fate> {
    let is_released = report.kind != Kind::Release || journal.is_release(run)?;
    let Some(version) = report.version.as_ref().filter(|_| is_released) else {
        return Ok(Fate::default());
    };
    // A broken repository must not hide the run that may tell why.
    let all = Channels::read(&view.config).unwrap_or_default();
    let is_offered = all.packages(&report.project, version).is_some();
    let channels = all.with(journal, &report.project, version)?;
    let is_withdrawn = is_withdrawn(journal, &report.project, version, &channels)?;
    Ok(Fate { is_released, channels, is_offered, is_withdrawn })
}

fn page(
    view: &View,
    journal: &Journal,
    run: RunId,
    detail: &RunDetail,
    tail: Option<&Tail>,
) -> Result<Markup> {
    let (report, clock) = (&detail.report, &view.clock(&detail.report.project));
    let (running, fate) = (report.outcome == Outcome::Running, fate(view, journal, run, report)?);
    let log = log::section(run, tail);
    let notes = detail.notes.as_ref().map(contents::changes);
    let content = html! {
        div id="summary" data-live {
            (summary(view, run, report, &fate))
            (health::advice(view, journal, report)?)
            @for warning in &report.warnings { (notice(prose(warning))) }
        }
        @let others = journal.moved_with(&journal.load(run)?)?;
        (section("together", "In the same change", !others.is_empty(), health::runs(view, journal, &others)?))
        (section("steps", "Steps", !detail.steps.is_empty() || running, steps(detail, clock)))
        (section("targets", "Targets", report.named_targets().next().is_some(), targets::list(view, report)))
        (section("attempts", "Earlier attempts", report.attempts.len() > 1, attempts(report, clock)))
        @if report.outcome != Outcome::Released { (log) }
        (section("notes", "Changes", notes.is_some(), notes.unwrap_or_default()))
        (section("packages", "Packages", !report.packages.is_empty(), packages(view, run, report, &fate)))
        (section("abi", "ABI", !report.abi.is_empty(), contents::abi(view, report)))
        (section("checks", "Checks", !report.checks.is_empty(), checks(report)))
        (section("deliveries", "Notifications", !detail.deliveries.is_empty(), deliveries(&detail.deliveries, clock)))
        @if report.outcome == Outcome::Released { (log) }
    };
    let title =
        format!("{} run {run}: {}", report.project, parts::word(report.kind, report.outcome));
    Ok(frame(view, &title, Refresh::busy_if(running), content))
}

fn summary(view: &View, run: RunId, report: &Report, fate: &Fate) -> Markup {
    let (project, clock) = (&report.project, view.clock(&report.project));
    let previous = if report.kind == Kind::Rollback { "Back to" } else { "Previous" };
    let facts = [
        ("Duration", parts::elapsed(report, clock.now).map(|s| html! { (parts::duration(s)) })),
        ("Channel", Some(html! { (report.channel) })),
        (previous, report.previous_version.as_ref().map(|version| view.version(project, version))),
        ("Source", report.source_commit.as_deref().map(short)),
        ("Bump", report.commit.as_deref().map(short)),
        ("Review", report.review.as_ref().map(parts::review)),
        ("Job", report.remote_job().map(|state| html! { (state) })),
        // Until then the tag is only a plan.
        (
            "Tag",
            report
                .tag
                .as_ref()
                .filter(|_| report.outcome == Outcome::Released)
                .map(|tag| html! { code { (tag) } }),
        ),
        ("Built against", contents::needs(view, report)),
    ];
    let is_undone = matches!(report.outcome, Outcome::Released | Outcome::Promoted)
        && fate.channels.iter().any(|channel| {
            channel.name == report.channel && channel.state == ChannelState::Withdrawn
        });
    html! {
        div.heading {
            h1 {
                (view.project(project)) " "
                @match &report.version {
                    Some(version) if fate.is_released => (view.version(project, version)),
                    Some(version) => span.version { (version) },
                    None => {}
                }
            }
            span id="outcome" { (parts::badge(report.kind, if is_undone { Outcome::Withdrawn } else { report.outcome })) }
        }
        p.muted.lead {
            "Run " (run) " · started " (parts::cause(report.trigger, &report.by)) " on " (clock.absolute(report.started_at))
        }
        (parts::facts(facts))
        @if let Some(version) = &report.version { (withdrawals::notices(view, project, version, &fate.channels)) }
        @if let Some(error) = &report.error { (failure(report.outcome, error)) }
    }
}

fn failure(outcome: Outcome, failure: &Failure) -> Markup {
    let mark = Mark::of(outcome);
    let lines = |label: &str, lines: &[String]| {
        html! { pre tabindex="0" role="group" aria-label=(label) { code { (lines.join("\n")) } } }
    };
    html! {
        div id="failure" class={ "notice " (mark.tone()) } {
            (mark.icon())
            div {
                p.lines { strong { @if outcome == Outcome::Failed { "Failed" } @else { "Stopped" } " in " (failure.step) ": " } (prose(&failure.message)) (parts::hints(&failure.hints)) }
                @if !failure.first_error.is_empty() {
                    (lines("The first error", &failure.first_error))
                    details { summary { "The command's last lines" } (lines("The command's last lines", &failure.log_tail)) }
                } @else if !failure.log_tail.is_empty() {
                    (lines("The command's last lines", &failure.log_tail))
                }
            }
        }
    }
}

fn packages(view: &View, run: RunId, report: &Report, fate: &Fate) -> Markup {
    let is_withdrawn = fate.is_withdrawn;
    let download = |package: &Artifact, file: &str| match &report.version {
        _ if is_withdrawn => None,
        _ if package.path.is_file() => Some(format!("{run}/packages/{file}")),
        Some(version) if fate.is_offered => {
            Some(format!("{}/packages/{file}", view.release(&report.project, version)))
        }
        _ => None,
    };
    html! {
        @if !fate.is_released {
            (notice(html! { strong { "Unreleased." } " No channel has these packages, so use them only to look into this run." }))
        }
        (contents::packages(&report.packages, download, if is_withdrawn { "withdrawn" } else { "no longer kept" }))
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
                    (Mark::of(attempt.outcome).named(&parts::word(report.kind, attempt.outcome)))
                    span.name { "attempt " (attempt.number) }
                    span.detail {
                        "Started " (parts::cause(attempt.trigger, &attempt.by)) " on " (clock.absolute(attempt.started_at))
                        @match &attempt.message {
                            Some(message) => { " · " (message) }
                            None => { " · ended as " (parts::word(report.kind, attempt.outcome)) }
                        }
                    }
                    span.figure { (attempt.seconds().map(parts::duration).unwrap_or_default()) }
                }
            }
        }
    }
}

fn checks(report: &Report) -> Markup {
    html! {
        ul.rows.marked {
            @for check in &report.checks {
                @let mark = Mark::of_check(check.status);
                li { (mark.icon()) span.name { (check.name) } span.detail.lines { (prose(&check.target.label(&check.detail))) (parts::hints(&check.hints)) } span.figure { (check.status) } }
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
