//! `/actions`: what an action will do, starting it, and what came of each.

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Redirect};
use maud::{Markup, html};
use serde_json::Value;

use super::layout::{Refresh, frame};
use super::parts::{self, Mark, notice, prose};
use super::sign_in::operators_form;
use super::view::View;
use super::{contents, diff, health, withdrawals};
use crate::control::action::Action;
use crate::control::diff::Diff;
use crate::control::releases::Channels;
use crate::journal::{ActionRecord, ActionState, Journal};
use crate::model::{Kind, Outcome, Report};
use crate::web::acting::{self, Preview};
use crate::web::api_actions::PAGE;
use crate::web::params::Params;
use crate::web::refusal::{Answer, Refusal};
use crate::web::site::Shared;

fn wrong(error: serde_json::Error) -> Refusal {
    Refusal::bad_request(format!("wrong action: {error}"))
}

/// A query has only text, where the action has numbers and flags too.
fn action_in(Params(fields): &Params) -> Answer<Action> {
    let typed = |(name, text): (&String, &String)| {
        let is_text = !["run", "after", "force", "with_needs"].contains(&name.as_str());
        let value = text.parse::<Value>().ok().filter(|_| !is_text);
        (name.clone(), value.unwrap_or_else(|| text.as_str().into()))
    };
    serde_json::from_value(fields.iter().map(typed).collect()).map_err(wrong)
}

pub async fn preview(State(site): Shared, view: View) -> Answer {
    let Some(session) = &view.signed_in else {
        return Ok(Redirect::to(&view.sign_in()).into_response());
    };
    let preview =
        acting::preview(site.clone(), &session.operator, action_in(&view.params)?).await?;
    site.work(move |_, journal| Ok(preview_page(&view, journal, &preview)?.into_response())).await
}

fn preview_page(view: &View, journal: &Journal, preview: &Preview) -> anyhow::Result<Markup> {
    let Preview { prepared, plan, notes } = preview;
    let project = &prepared.project;
    let compare = |(from, to): &(_, _)| {
        let sides = [from, to].map(ToString::to_string);
        Diff::read(&view.config, journal, Some(project.as_str()), (&sides[0], &sides[1]))
    };
    let is_idle = plan.as_ref().is_some_and(|plan| plan.outcome == Outcome::Unchanged);
    let is_grave = matches!(
        prepared.request,
        Action::Rollback { .. } | Action::AcceptAbiBreak { .. } | Action::Cancel { .. }
    );
    let content = html! {
        div.heading { h1 { (prepared.title) } }
        section.card id="preview" {
            @if let Some(plan) = plan { (planned(view, plan)) }
            @if is_idle {
                div.buttons { (view.button("Release anyway…", &Action::release(project, true))) }
            } @else {
                ul.will { @for sentence in &prepared.will { li { (sentence) } } }
                form.buttons method="post" action=(view.to("actions")) {
                    (view.form_token())
                    input type="hidden" name="request" value=(serde_json::to_string(&prepared.request)?);
                    button.primary.bad[is_grave] id="confirm" { (prepared.title) }
                    a href=(view.to(&format!("projects/{project}"))) { "Go back" }
                }
            }
        }
        @if let Action::AcceptAbiBreak { run, .. } = prepared.request {
            @let report = journal.existing_run(run)?;
            section.card id="abi" {
                h2 { "What " (view.run(run)) " has found" }
                p.lines { (prose(&report.error.as_ref().map(|it| it.message.clone()).unwrap_or_default())) }
                (contents::abi(view, &report))
            }
        } @else if let Some(change) = &prepared.change {
            (diff::comparison(view, &compare(change)?))
        }
        @if let Some(notes) = notes.as_ref().filter(|notes| notes.count() > 0) {
            section.card id="notes" { h2 { "Changes" } (contents::changes(notes)) }
        }
    };
    Ok(frame(view, &prepared.title, Refresh::Never, content))
}

fn planned(view: &View, plan: &Report) -> Markup {
    html! {
        p.plan {
            @match (&plan.error, &plan.version, plan.run) {
                (Some(failure), ..) => { strong { "As things stand, it would fail: " } (prose(&failure.message)) }
                (_, Some(version), Some(run)) => { "It finishes " (view.run(run)) " first, as " strong { (version) } ". Later commits wait for the next release." }
                (_, Some(version), None) => {
                    "As things stand, it makes " strong { (version) }
                    @if let Some(commit) = &plan.source_commit { " from " (parts::short(commit)) } "."
                }
                (_, None, _) => {
                    "Nothing has changed"
                    @if let Some(last) = &plan.previous_version { " since " (view.version(&plan.project, last)) } "."
                }
            }
        }
        @for warning in &plan.warnings { (notice(prose(warning))) }
    }
}

pub async fn start(State(site): Shared, view: View, headers: HeaderMap, body: Body) -> Answer {
    let (session, form) = operators_form(&site, &headers, body).await?;
    let action = serde_json::from_str(form.require("request")?).map_err(wrong)?;
    let start =
        move |site: &_, journal: &_| acting::start(site, journal, &session.operator, &action);
    let id = site.work(start).await?.id;
    Ok(Redirect::to(&view.to(&format!("actions/{id}"))).into_response())
}

fn state(record: &ActionRecord) -> Markup {
    let mark = match record.state {
        ActionState::Running => Mark::Busy,
        ActionState::Done => Mark::Good,
        ActionState::Failed => Mark::Bad,
        ActionState::Interrupted => Mark::Warning,
    };
    parts::pill(mark, record.state.as_str())
}

pub async fn one(State(site): Shared, view: View, Path(id): Path<String>) -> Answer<Markup> {
    site.work(move |site, journal| {
        let record = acting::find(journal, &id)?;
        let project = &record.project;
        let run = record.run.map(|run| journal.run(run)).transpose()?.flatten();
        let content = html! {
            div id="action" data-live {
                div.heading { h1 { (record.title) } span id="outcome" { (state(&record)) } }
                p.muted.lead { "Asked for by " (record.operator) " on " (view.clock(project).absolute(record.at)) " · " (view.project(project)) }
                @match (record.state, &record.message) {
                    (ActionState::Failed, Some(message)) => div.notice.bad { (Mark::Bad.icon()) p.lines.sentence { (prose(message)) } },
                    (ActionState::Interrupted, _) if run.is_none() => (notice(html! { "The daemon stopped before this had a run, so ask for it again." })),
                    (ActionState::Running, _) if run.is_none() => p.muted { "It waits for its turn." },
                    _ => {}
                }
                @if let Some(run) = &run {
                    section.card {
                        p.pills {
                            (view.run(run.run.unwrap_or_default())) (parts::badge(run.kind, run.outcome))
                            @if let Some(version) = &run.version { (view.version(project, version)) }
                        }
                        (health::advice(&view, journal, run)?)
                    }
                    @if let (Kind::Rollback, Some(version)) = (run.kind, &run.version) {
                        (withdrawals::notices(&view, project, version, &Channels::read(&site.config)?.with(journal, project, version)?))
                    }
                }
            }
        };
        Ok(frame(&view, &record.title, Refresh::busy_if(record.state == ActionState::Running), content))
    })
    .await
}

pub async fn list(State(site): Shared, view: View) -> Answer<Markup> {
    site.work(move |_, journal| {
        let records = journal.actions(view.params.parsed("before")?, PAGE)?;
        let content = html! {
            div.heading { h1 { "Actions" } }
            section.card id="actions" data-live {
                ol.rows.actions {
                    @for record in &records {
                        li {
                            a.what href=(view.to(&format!("actions/{}", record.id))) { (record.title) }
                            span { (state(record)) }
                            span { (record.operator) }
                            span.muted { (view.clock(&record.project).absolute(record.at)) }
                        }
                    }
                }
                @if records.is_empty() { p.muted { "No operator has asked for anything here." } }
                @if let Some(last) = records.get(PAGE as usize - 1) {
                    nav.pager aria-label="Pages" { a rel="next" href={ "?before=" (last.id) } { "Older" } }
                }
            }
        };
        Ok(frame(&view, "Actions", Refresh::Idle, content))
    })
    .await
}
