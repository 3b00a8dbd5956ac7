//! `/actions`: what operators have asked for, and what came of each.

use std::collections::BTreeSet;

use anyhow::Result;
use axum::extract::{Path, State};
use debwright_engine::journal::{ActionRecord, ActionState, Journal};
use debwright_engine::queries::releases::{self, Channels};
use debwright_model::{Kind, Outcome, ProjectName, ReleaseId, Report};
use maud::{Markup, html};

use super::layout::{Refresh, frame};
use super::parts::{self, Mark, notice, prose};
use super::view::View;
use super::{health, withdrawals};
use crate::web::acting;
use crate::web::api_actions::PAGE;
use crate::web::refusal::Answer;
use crate::web::site::Shared;

/// The action's run and the others of its change, as they are now.
fn runs_of(view: &View, journal: &Journal, record: &ActionRecord) -> Result<Vec<Report>> {
    let Some(report) = record.run.map(|run| journal.run(run)).transpose()?.flatten() else {
        return Ok(Vec::new());
    };
    let run = journal.load(report.run.unwrap_or_default())?;
    let mut runs = journal.moved_with(&run)?;
    if let (true, Outcome::Released, Some(version)) = (run.is_held, report.outcome, &report.version)
    {
        let need = ReleaseId { project: run.project.clone(), version: version.clone() };
        for dependant in view.config.stack.dependants_of(&run.project) {
            let rebuild = releases::first_built_against(journal, dependant, &need)?;
            let rebuild = rebuild.map(|id| journal.existing_run(id)).transpose()?;
            runs.extend(rebuild.filter(|rebuild| rebuild.needs.contains(&need)));
        }
    }
    runs.push(report);
    runs.sort_by_key(|report| report.run);
    Ok(runs)
}

/// The projects of a rollback that are paused now.
fn paused_projects<'a>(journal: &Journal, runs: &'a [Report]) -> Result<BTreeSet<&'a ProjectName>> {
    let mut paused = BTreeSet::new();
    for run in runs.iter().filter(|run| run.outcome == Outcome::RolledBack) {
        if journal.paused(&run.project)?.is_some() {
            paused.insert(&run.project);
        }
    }
    Ok(paused)
}

/// A run can outlast its action, for example while it waits for a review. So an action is only
/// shown as done while its runs have succeeded.
fn state(record: &ActionRecord, runs: &[Report]) -> Markup {
    let wanted_cancel = record.request["action"] == "cancel";
    let has_succeeded = |run: &&Report| {
        wanted_cancel
            || matches!(run.outcome, Outcome::Released | Outcome::Promoted | Outcome::RolledBack)
    };
    let unsuccessful = runs.iter().find(|run| !has_succeeded(run));
    match (record.state, unsuccessful) {
        (ActionState::Done, Some(run)) => parts::badge(run.kind, run.outcome),
        (ActionState::Done, None) => parts::pill(Mark::Good, "done"),
        (ActionState::Running, _) => parts::pill(Mark::Busy, "running"),
        (ActionState::Failed, None) if !runs.is_empty() => {
            parts::pill(Mark::Quiet, "finished later")
        }
        (ActionState::Failed, Some(run)) if run.outcome != Outcome::Failed && runs.len() == 1 => {
            parts::badge(run.kind, run.outcome)
        }
        (ActionState::Failed, _) => parts::pill(Mark::Bad, "failed"),
        (ActionState::Interrupted, _) => parts::pill(Mark::Warning, "interrupted"),
    }
}

pub async fn one(State(site): Shared, view: View, Path(id): Path<String>) -> Answer<Markup> {
    site.work(move |site, journal| {
        let record = acting::find(journal, &id)?;
        let (project, runs) = (&record.project, runs_of(&view, journal, &record)?);
        let rollback = runs.iter().rfind(|run| run.kind == Kind::Rollback);
        let content = html! {
            div id="action" data-live {
                div.heading { h1 { (record.title) } span id="outcome" { (state(&record, &runs)) } }
                p.muted.lead { "Asked for by " (record.operator) " on " (view.clock(project).absolute(record.at)) " · " (view.project(project)) }
                @match (record.state, &record.message) {
                    _ if !runs.is_empty() => section.card { (health::runs(&view, journal, &runs)?) },
                    (ActionState::Failed, Some(message)) => div.notice.bad { (Mark::Bad.icon()) p.lines.sentence { (prose(message)) } },
                    (ActionState::Interrupted, _) => (notice(html! { "The daemon stopped before this had a run, so ask for it again." })),
                    (ActionState::Running, _) => p.muted { "This page updates when there is a result." },
                    _ => {}
                }
                @if let Some(Report { project, version: Some(version), channel, .. }) = rollback {
                    @let channels = Channels::read(&site.config)?.with(journal, project, version)?;
                    (withdrawals::notices(&view, project, version, channels.iter().filter(|other| other.name == *channel)))
                }
                @let paused = paused_projects(journal, &runs)?;
                @if !paused.is_empty() {
                    div id="paused" { (notice(html! {
                        strong { "Automatic releases are paused for " @for (index, name) in paused.iter().enumerate() { @if index > 0 { ", " } (view.project(name)) } "." }
                        " The withdrawn commits are still in the source. Revert or fix them, and then unpause each project."
                    })) }
                }
                div.buttons { a href=(view.to("")) { "Back to the projects" } }
            }
        };
        let is_busy = record.state == ActionState::Running || runs.iter().any(|run| run.outcome == Outcome::Running);
        Ok(frame(&view, &record.title, Refresh::busy_if(is_busy), content))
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
                            span { (state(record, &runs_of(&view, journal, record)?)) }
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
