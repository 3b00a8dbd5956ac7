//! `/runs/{id}`: shows what one run did, and what its release contains.

use anyhow::Result;
use axum::extract::{Path, State};
use debwright_engine::journal::Journal;
use debwright_engine::journal::outbox::{Delivery, DeliveryState};
use debwright_engine::queries::releases::{
    ChannelMembership, ChannelState, Channels, is_withdrawn,
};
use debwright_engine::queries::status::RunDetail;
use debwright_model::{
    Artifact, Failure, Kind, Outcome, Report, RunId, Step, StepRecord, StepStatus,
};
use maud::{Markup, html};

use super::layout::{Refresh, frame, section};
use super::log::{self, Tail};
use super::parts::{self, Clock, Mark, notice, prose, short_commit};
use super::view::View;
use super::{contents, health, targets, withdrawals};
use crate::web::error::HttpResult;
use crate::web::site::{SiteState, find_run};

/// What has become of the run's version.
#[derive(Default)]
struct PublicationStatus {
    is_released: bool,
    channels: Vec<ChannelMembership>,
    /// Whether any channel has the version's files.
    is_published: bool,
    /// Whether every channel that had the version has withdrawn it.
    is_withdrawn: bool,
}

impl PublicationStatus {
    fn read(view: &View, journal: &Journal, run: RunId, report: &Report) -> Result<Self> {
        let is_released = report.kind != Kind::Release || journal.is_release(run)?;
        let version = match &report.version {
            Some(version) if is_released => version,
            _ => return Ok(Self::default()),
        };

        // A broken repository must not hide the run that may explain the breakage.
        let all_channels = Channels::read(&view.config).unwrap_or_default();
        let is_published = all_channels.packages(&report.project, version).is_some();
        let channels = all_channels.containing(journal, &report.project, version)?;
        let is_withdrawn = is_withdrawn(journal, &report.project, version, &channels)?;
        Ok(Self { is_released, channels, is_published, is_withdrawn })
    }
}

pub async fn run(State(site): SiteState, view: View, Path(id): Path<String>) -> HttpResult<Markup> {
    site.with_journal(move |site, journal| {
        let (run, _) = find_run(journal, &id)?;
        let detail = RunDetail::read(journal, run)?;
        // The script passes the number of bytes of the log that it already has.
        let log_offset = view.params.parsed("from").ok().flatten().unwrap_or(0);
        let tail = Tail::read(&site.config.state.log(run), log_offset)?;
        Ok(page(&view, journal, run, &detail, tail.as_ref())?)
    })
    .await
}

fn page(
    view: &View,
    journal: &Journal,
    run: RunId,
    detail: &RunDetail,
    tail: Option<&Tail>,
) -> Result<Markup> {
    let report = &detail.report;
    let clock = &view.clock(&report.project);
    let is_running = report.outcome == Outcome::Running;
    let publication = PublicationStatus::read(view, journal, run, report)?;
    let log = log::section(run, tail);
    let notes = detail.notes.as_ref().map(contents::changes);

    let content = html! {
        div id="summary" data-live {
            (summary(view, run, report, &publication))
            (health::advice(view, journal, report)?)
            @for warning in &report.warnings { (notice(prose(warning))) }
        }

        @let others = journal.operations_in_group(&journal.load(run)?)?;
        @let other_runs = health::runs(view, journal, &others)?;
        (section("together", "In the same change", !others.is_empty(), other_runs))

        (section("steps", "Steps", !detail.steps.is_empty() || is_running, steps(detail, clock)))

        @let has_targets = report.named_targets().next().is_some();
        (section("targets", "Targets", has_targets, targets::list(view, report)))

        @let has_earlier_attempts = report.attempts.len() > 1;
        (section("attempts", "Earlier attempts", has_earlier_attempts, attempts(report, clock)))

        @if report.outcome != Outcome::Released { (log) }
        (section("notes", "Changes", notes.is_some(), notes.unwrap_or_default()))

        @let package_list = packages(view, run, report, &publication);
        (section("packages", "Packages", !report.packages.is_empty(), package_list))

        (section("abi", "ABI", !report.abi.is_empty(), contents::abi(view, report)))
        (section("checks", "Checks", !report.checks.is_empty(), checks(report)))

        @let delivery_list = deliveries(&detail.deliveries, clock);
        (section("deliveries", "Notifications", !detail.deliveries.is_empty(), delivery_list))

        @if report.outcome == Outcome::Released { (log) }
    };
    let outcome = parts::outcome_label(report.kind, report.outcome);
    let title = format!("{} run {run}: {outcome}", report.project);
    Ok(frame(view, &title, Refresh::busy_if(is_running), content))
}

fn summary(view: &View, run: RunId, report: &Report, publication: &PublicationStatus) -> Markup {
    let project = &report.project;
    let clock = view.clock(project);
    let duration = parts::elapsed(report, clock.now).map(parts::duration);
    let previous_label = if report.kind == Kind::Rollback { "Back to" } else { "Previous" };
    let previous = report.previous_version.as_ref();
    let facts = [
        ("Duration", duration.map(|duration| html! { (duration) })),
        ("Channel", Some(html! { (report.channel) })),
        (previous_label, previous.map(|version| view.version_link(project, version))),
        ("Source", report.source_commit.as_deref().map(short_commit)),
        ("Bump", report.commit.as_deref().map(short_commit)),
        ("Review", report.review.as_ref().map(parts::review)),
        ("Job", report.remote_job().map(|state| html! { (state) })),
        ("Tag", parts::tag(report)),
        ("Built against", contents::dependencies(view, report)),
    ];

    let is_undone = matches!(report.outcome, Outcome::Released | Outcome::Promoted)
        && publication.channels.iter().any(|channel| {
            channel.name == report.channel && channel.state == ChannelState::Withdrawn
        });
    let outcome = if is_undone { Outcome::Withdrawn } else { report.outcome };

    html! {
        div.heading {
            h1 {
                (view.project_link(project)) " "
                @if let Some(version) = &report.version {
                    @if publication.is_released {
                        (view.version_link(project, version))
                    } @else {
                        span.version { (version) }
                    }
                }
            }
            span id="outcome" { (parts::badge(report.kind, outcome)) }
        }
        p.muted.lead {
            "Run " (run)
            " · started " (parts::started_by(report.trigger, report.by.as_deref()))
            " on " (clock.absolute(report.started_at))
        }
        (parts::facts(facts))
        @if let Some(version) = &report.version {
            (withdrawals::notices(view, project, version, &publication.channels))
        }
        @if let Some(failure) = &report.error { (failure_notice(report.outcome, failure)) }
    }
}

fn failure_notice(outcome: Outcome, failure: &Failure) -> Markup {
    let mark = Mark::of(outcome);
    let verb = if outcome == Outcome::Failed { "Failed" } else { "Stopped" };
    let output = |label: &str, lines: &[String]| {
        html! { pre tabindex="0" role="group" aria-label=(label) { code { (lines.join("\n")) } } }
    };
    html! {
        div id="failure" class={ "notice " (mark.css_class()) } {
            (mark.icon())
            div {
                p.lines {
                    strong { (verb) " in " (failure.step) ": " }
                    (prose(&failure.message))
                    (parts::hints(&failure.hints))
                }
                @if !failure.first_error.is_empty() {
                    (output("The first error", &failure.first_error))
                    details {
                        summary { "The command's last lines" }
                        (output("The command's last lines", &failure.log_tail))
                    }
                } @else if !failure.log_tail.is_empty() {
                    (output("The command's last lines", &failure.log_tail))
                }
            }
        }
    }
}

fn packages(view: &View, run: RunId, report: &Report, publication: &PublicationStatus) -> Markup {
    let download_url = |package: &Artifact, file: &str| {
        if publication.is_withdrawn {
            None
        } else if package.path.is_file() {
            Some(format!("{run}/packages/{file}"))
        } else if publication.is_published
            && let Some(version) = &report.version
        {
            Some(format!("{}/packages/{file}", view.release_url(&report.project, version)))
        } else {
            None
        }
    };
    let unavailable_reason = if publication.is_withdrawn { "withdrawn" } else { "no longer kept" };
    html! {
        @if !publication.is_released {
            (notice(html! {
                strong { "Unreleased." }
                " No channel has these packages, so use them only to investigate this run."
            }))
        }
        (contents::packages(&report.packages, download_url, unavailable_reason))
    }
}

/// Lists the steps that have started, and those that the run has not reached.
fn steps(detail: &RunDetail, clock: &Clock) -> Markup {
    let outcome = detail.report.outcome;
    let pending_label = if outcome == Outcome::Running { "to come" } else { "not run" };
    // Not every run has these steps, so they are listed only once they have started.
    let optional_steps = [Step::Sync, Step::Review];
    html! {
        ol.rows.marked {
            @for step in detail.report.kind.steps() {
                @if let Some(record) = detail.steps.iter().find(|record| record.step == *step) {
                    (started_step(record, outcome, clock))
                } @else if outcome != Outcome::Unchanged && !optional_steps.contains(step) {
                    li.muted { (Mark::Pending.labelled_icon(pending_label)) span.name { (step) } }
                }
            }
        }
    }
}

fn started_step(record: &StepRecord, run_outcome: Outcome, clock: &Clock) -> Markup {
    let (mark, label, seconds) = match record.status {
        StepStatus::Done => (Mark::Good, "done", record.seconds),
        StepStatus::Failed => (Mark::Bad, "failed", record.seconds),
        StepStatus::Running if run_outcome == Outcome::Running => {
            let seconds = clock.now.duration_since(record.started_at).as_secs_f64();
            (Mark::Busy, "running", Some(seconds))
        }
        StepStatus::Stopped if run_outcome == Outcome::Waiting => (Mark::Pending, "waiting", None),
        StepStatus::Running | StepStatus::Stopped => (Mark::Stopped, "stopped", record.seconds),
    };
    html! {
        li {
            (mark.labelled_icon(label))
            span.name { (record.step) }
            span.detail {
                @if record.summary.is_empty() { (label) } @else { (record.summary) }
                @if record.attempts > 1 { " (attempt " (record.attempts) ")" }
            }
            span.figure title={ "Started " (clock.text(record.started_at)) } {
                (seconds.map(parts::duration).unwrap_or_default())
            }
        }
    }
}

fn attempts(report: &Report, clock: &Clock) -> Markup {
    html! {
        ul.rows.marked {
            @for attempt in report.earlier_attempts() {
                @let outcome = parts::outcome_label(report.kind, attempt.outcome);
                li {
                    (Mark::of(attempt.outcome).labelled_icon(&outcome))
                    span.name { "attempt " (attempt.number) }
                    span.detail {
                        "Started " (parts::started_by(attempt.trigger, attempt.by.as_deref()))
                        " on " (clock.absolute(attempt.started_at))
                        @match &attempt.message {
                            Some(message) => { " · " (message) }
                            None => { " · ended as " (outcome) }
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
                li {
                    (Mark::of_check(check.status).icon())
                    span.name { (check.name) }
                    span.detail.lines {
                        (prose(&check.target.label(&check.detail)))
                        (parts::hints(&check.hints))
                    }
                    span.figure { (check.status) }
                }
            }
        }
    }
}

fn deliveries(deliveries: &[Delivery], clock: &Clock) -> Markup {
    html! {
        ul.rows.marked {
            @for delivery in deliveries {
                @let (mark, label) = match delivery.state {
                    DeliveryState::Delivered => (Mark::Good, "delivered"),
                    DeliveryState::Waiting => (Mark::Pending, "waiting"),
                    DeliveryState::GivenUp => (Mark::Bad, "given up"),
                };
                li {
                    (mark.icon())
                    span.name { (delivery.endpoint) }
                    span.detail {
                        (delivery.event)
                        @if delivery.attempts > 1 { " · " (delivery.attempts) " attempts" }
                        @if let Some(error) = &delivery.last_error { " · " (error) }
                        @if delivery.state == DeliveryState::Waiting
                            && let Some(next) = delivery.next_attempt_at
                            && next > clock.now
                        {
                            " · next attempt " (clock.relative(next))
                        }
                    }
                    span.figure { (label) }
                }
            }
        }
    }
}
