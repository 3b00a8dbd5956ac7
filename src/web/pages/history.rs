//! `/runs`: lists every run, a page at a time.

use axum::extract::State;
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
                (report.project)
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
