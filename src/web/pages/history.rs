//! `/runs`: lists every run, a page at a time.

use axum::extract::State;
use debwright_engine::journal::SnapshotChange;
use debwright_engine::queries::status::History;
use debwright_model::{Outcome, Report};
use itertools::Itertools;
use maud::{Markup, html};

use super::layout::{Refresh, frame};
use super::parts;
use super::view::View;
use crate::web::api::Paging;
use crate::web::error::HttpResult;
use crate::web::site::SiteState;

pub async fn history(State(site): SiteState, view: View) -> HttpResult<Markup> {
    let paging = Paging::parse(&view.params)?;
    site.with_journal(move |site, journal| Ok(page(&view, &paging, &paging.read(site, journal)?)))
        .await
}

fn page(view: &View, paging: &Paging, history: &History) -> Markup {
    let title = match &paging.project {
        Some(name) => format!("Runs of {name}"),
        None => "Runs".to_owned(),
    };
    let page_url = |before: Option<i64>| {
        let fields = [
            paging.project.as_ref().map(|name| format!("project={name}")),
            paging.limit.map(|limit| format!("limit={limit}")),
            before.map(|run| format!("before={run}")),
        ];
        format!("runs?{}", fields.into_iter().flatten().join("&"))
    };

    let content = html! {
        div.heading { h1 { (title) } }
        div id="runs" data-live {
            @if history.runs.is_empty() {
                section.card.empty {
                    h2 { "No runs" }
                    p { code { "debwright release" } " starts one." }
                }
            } @else {
                section.card {
                    ol.rows.runs { @for report in &history.runs { (rows(view, report)) } }
                }
            }
            @if !history.snapshots.is_empty() {
                section.card id="snapshots" {
                    h2 { "Snapshots" }
                    ol.rows.actions {
                        @for change in &history.snapshots { (snapshot_row(view, change)) }
                    }
                }
            }
            nav.pager aria-label="Pages" {
                @if paging.before.is_some() { a href=(page_url(None)) { "Newest" } }
                @if history.next_before.is_some() {
                    a rel="next" href=(page_url(history.next_before)) { "Older" }
                }
            }
        }
    };
    let is_running = history.runs.iter().any(|report| report.outcome == Outcome::Running);
    frame(view, &title, Refresh::busy_if(is_running), content)
}

fn snapshot_row(view: &View, change: &SnapshotChange) -> Markup {
    let clock = parts::Clock::in_zone(None, view.now);
    let snapshot = &change.snapshot;
    let (mark, verb) = if change.deleted {
        (parts::Mark::Quiet, "deleted")
    } else {
        (parts::Mark::Good, "created")
    };
    html! {
        li {
            span.what {
                strong { (snapshot.name) } ": "
                (snapshot.channel) " on " (clock.absolute(snapshot.at))
            }
            span { (parts::pill(mark, verb)) }
            span { (change.by) }
            span.muted { (clock.absolute(change.recorded_at)) }
        }
    }
}

/// Renders a row for the run, and a row for each earlier attempt that did not end by waiting.
fn rows(view: &View, report: &Report) -> Markup {
    let run = report.run.unwrap_or_default();
    let clock = view.clock(&report.project);
    let duration = parts::elapsed(report, clock.now).map(parts::duration).unwrap_or_default();
    let attempts = report.earlier_attempts().filter(|attempt| attempt.outcome != Outcome::Waiting);
    html! {
        li {
            a href={ "runs/" (run) } { "Run " (run) }
            span { (parts::badge(report.kind, report.outcome)) }
            span.what {
                (report.line())
                @if let Some(version) = &report.version {
                    " " (view.version_link(&report.project, version))
                }
            }
            span.muted { (clock.absolute(report.started_at)) }
            span.muted.figure { (duration) }
        }
        @for attempt in attempts {
            li {
                a href={ "runs/" (run) "#attempts" } { "Run " (run) }
                span { (parts::badge(report.kind, attempt.outcome)) }
                span.what.muted {
                    (report.project) ", earlier attempt " (attempt.number)
                    ", started " (parts::started_by(attempt.trigger, attempt.by.as_deref()))
                }
                span.muted { (clock.absolute(attempt.started_at)) }
                span.muted.figure { (attempt.seconds().map(parts::duration).unwrap_or_default()) }
            }
        }
    }
}
