//! `/runs`: every run, a page at a time.

use axum::extract::State;
use debwright_engine::queries::status::History;
use debwright_model::{Outcome, Report};
use maud::{Markup, html};

use super::layout::{Refresh, frame};
use super::parts;
use super::view::View;
use crate::web::api::Paging;
use crate::web::refusal::Answer;
use crate::web::site::Shared;

pub async fn history(State(site): Shared, view: View) -> Answer<Markup> {
    let paging = Paging::parse(&view.params)?;
    site.work(move |site, journal| Ok(page(&view, &paging, &paging.read(site, journal)?))).await
}

fn page(view: &View, paging: &Paging, history: &History) -> Markup {
    let title = paging.project.as_ref().map_or("Runs".to_owned(), |name| format!("Runs of {name}"));
    let link = |before: Option<i64>| {
        let query = [
            paging.project.as_ref().map(|name| format!("project={name}")),
            paging.limit.map(|limit| format!("limit={limit}")),
            before.map(|run| format!("before={run}")),
        ];
        format!("runs?{}", query.into_iter().flatten().collect::<Vec<_>>().join("&"))
    };
    let content = html! {
        div.heading { h1 { (title) } }
        div id="runs" data-live {
            @if history.runs.is_empty() {
                section.card.empty { h2 { "No runs" } p { code { "debwright release" } " starts one." } }
            } @else {
                section.card {
                    ol.rows.runs {
                        @for report in &history.runs { (row(view, report)) }
                    }
                }
            }
            nav.pager aria-label="Pages" {
                @if paging.before.is_some() { a href=(link(None)) { "Newest" } }
                @if history.next_before.is_some() { a rel="next" href=(link(history.next_before)) { "Older" } }
            }
        }
    };
    let running = history.runs.iter().any(|report| report.outcome == Outcome::Running);
    frame(view, &title, Refresh::busy_if(running), content)
}

fn row(view: &View, report: &Report) -> Markup {
    let (run, clock) = (report.run.unwrap_or_default(), view.clock(&report.project));
    html! {
        li {
            a href={ "runs/" (run) } { "Run " (run) }
            span { (parts::badge(report.kind, report.outcome)) }
            span.what { (report.project) @if let Some(version) = &report.version { " " (view.version(&report.project, version)) } }
            span.muted { (clock.absolute(report.started_at)) }
            span.muted.figure { (parts::elapsed(report, clock.now).map(parts::duration).unwrap_or_default()) }
        }
        @for attempt in report.earlier_attempts().filter(|attempt| attempt.outcome != Outcome::Waiting) {
            li {
                a href={ "runs/" (run) "#attempts" } { "Run " (run) }
                span { (parts::badge(report.kind, attempt.outcome)) }
                span.what.muted { (report.project) ", earlier attempt " (attempt.number) ", started " (parts::cause(attempt.trigger, &attempt.by)) }
                span.muted { (clock.absolute(attempt.started_at)) }
                span.muted.figure { (attempt.seconds().map(parts::duration).unwrap_or_default()) }
            }
        }
    }
}
