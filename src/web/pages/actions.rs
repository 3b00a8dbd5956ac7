//! `/actions`: lists the actions that operators have requested, and their results.

use std::collections::BTreeSet;

use anyhow::Result;
use axum::extract::{Path, State};
use debwright_engine::journal::{ActionRecord, ActionState, Automation, Journal};
use debwright_engine::queries::releases::{self, Channels};
use debwright_model::{Kind, Outcome, ProjectName, ReleaseId, Report};
use maud::{Markup, html};

use super::layout::{Refresh, frame};
use super::parts::{self, Mark, notice, prose};
use super::view::View;
use super::{health, withdrawals};
use crate::web::acting;
use crate::web::api_actions::PAGE_SIZE;
use crate::web::error::HttpResult;
use crate::web::site::SiteState;

/// Returns the current reports of the action's run and of the other runs in the same change.
fn runs_of(view: &View, journal: &Journal, record: &ActionRecord) -> Result<Vec<Report>> {
    let Some(report) = record.run.map(|run| journal.run(run)).transpose()?.flatten() else {
        return Ok(Vec::new());
    };
    let run = journal.load(report.run.unwrap_or_default())?;
    let mut runs = journal.operations_in_group(&run)?;
    if run.is_held
        && report.outcome == Outcome::Released
        && let Some(version) = &report.version
    {
        let release = ReleaseId { project: run.project.clone(), version: version.clone() };
        for dependant in view.config.stack.dependants_of(&run.project) {
            let rebuild = releases::first_built_against(journal, dependant, &release)?;
            let rebuild = rebuild.map(|id| journal.existing_run(id)).transpose()?;
            runs.extend(rebuild.filter(|rebuild| rebuild.needs.contains(&release)));
        }
    }
    runs.push(report);
    runs.sort_by_key(|report| report.run);
    Ok(runs)
}

/// Returns the projects that these runs have rolled back and that are still paused.
fn paused_projects<'a>(journal: &Journal, runs: &'a [Report]) -> Result<BTreeSet<&'a ProjectName>> {
    let mut paused = BTreeSet::new();
    for run in runs.iter().filter(|run| run.outcome == Outcome::RolledBack) {
        if journal.paused(&run.project)?.is_some() {
            paused.insert(&run.project);
        }
    }
    Ok(paused)
}

/// Returns the maintenance branches and the scheduled promotions that these runs have paused.
fn paused_automations(
    view: &View,
    journal: &Journal,
    runs: &[Report],
) -> Result<BTreeSet<Automation>> {
    let mut paused = BTreeSet::new();
    for run in runs.iter().filter(|run| run.outcome == Outcome::RolledBack) {
        paused.extend(journal.other_pauses(&view.config, &run.project, &run.channel)?);
    }
    Ok(paused)
}

/// Renders an action's state. A run can outlast its action, for example while it waits for a
/// review, so an action is shown as done only if its runs have succeeded.
fn state_badge(record: &ActionRecord, runs: &[Report]) -> Markup {
    let is_cancellation = record.request["action"] == "cancel";
    let has_succeeded = |run: &&Report| {
        is_cancellation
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

/// Serves the page of one action.
pub async fn detail(
    State(site): SiteState,
    view: View,
    Path(id): Path<String>,
) -> HttpResult<Markup> {
    site.with_journal(move |_, journal| {
        let record = acting::find(journal, &id)?;
        Ok(detail_page(&view, journal, &record)?)
    })
    .await
}

fn detail_page(view: &View, journal: &Journal, record: &ActionRecord) -> Result<Markup> {
    let runs = runs_of(view, journal, record)?;
    let rollback = runs.iter().rfind(|run| run.kind == Kind::Rollback);
    let content = html! {
        div id="action" data-live {
            div.heading {
                h1 { (record.title) }
                span id="outcome" { (state_badge(record, &runs)) }
            }
            p.muted.lead {
                "Asked for by " (record.operator)
                " on " (view.clock(&record.project).absolute(record.at))
                " · " (view.project_link(&record.project))
            }
            @if runs.is_empty() {
                (result_without_runs(record))
            } @else {
                section.card { (health::runs(view, journal, &runs)?) }
            }
            @if let Some(Report { project, version: Some(version), channel, .. }) = rollback {
                @let channels = Channels::read(&view.config)?.containing(journal, project, version)?;
                @let rolled_back = channels.iter().filter(|other| other.name == *channel);
                (withdrawals::notices(view, project, version, rolled_back))
            }
            @let paused = paused_projects(journal, &runs)?;
            @if !paused.is_empty() { div id="paused" { (paused_notice(view, &paused)) } }
            @for automation in paused_automations(view, journal, &runs)? {
                (notice(html! {
                    strong { "The " (automation) " are paused." }
                    " You can resume them on the front page."
                }))
            }
            div.buttons { a href=(view.url("")) { "Back to the projects" } }
        }
    };
    let is_busy = record.state == ActionState::Running
        || runs.iter().any(|run| run.outcome == Outcome::Running);
    Ok(frame(view, &record.title, Refresh::busy_if(is_busy), content))
}

/// Explains the state of an action that has not started a run.
fn result_without_runs(record: &ActionRecord) -> Markup {
    match (record.state, &record.message) {
        (ActionState::Failed, Some(message)) => html! {
            div.notice.bad {
                (Mark::Bad.icon())
                p.lines.sentence { (prose(message)) (parts::hints(&record.hints)) }
            }
        },
        (ActionState::Interrupted, _) => notice(html! {
            "The daemon stopped before this action started a run, so ask for it again."
        }),
        (ActionState::Running, _) => html! {
            p.muted { "This page updates when there is a result." }
        },
        _ => html! {},
    }
}

fn paused_notice(view: &View, paused: &BTreeSet<&ProjectName>) -> Markup {
    notice(html! {
        strong {
            "Automatic releases are paused for "
            @for (index, name) in paused.iter().enumerate() {
                @if index > 0 { ", " }
                (view.project_link(name))
            }
            "."
        }
        " The withdrawn commits are still in the source."
        " Revert or fix them, and then unpause each project."
    })
}

/// Serves the list of actions, newest first.
pub async fn list(State(site): SiteState, view: View) -> HttpResult<Markup> {
    site.with_journal(move |_, journal| {
        let records = journal.actions(view.params.parsed("before")?, PAGE_SIZE)?;
        Ok(list_page(&view, journal, &records)?)
    })
    .await
}

fn list_page(view: &View, journal: &Journal, records: &[ActionRecord]) -> Result<Markup> {
    let content = html! {
        div.heading { h1 { "Actions" } }
        section.card id="actions" data-live {
            ol.rows.actions {
                @for record in records {
                    li {
                        a.what href=(view.url(&format!("actions/{}", record.id))) { (record.title) }
                        span { (state_badge(record, &runs_of(view, journal, record)?)) }
                        span { (record.operator) }
                        span.muted { (view.clock(&record.project).absolute(record.at)) }
                    }
                }
            }
            @if records.is_empty() { p.muted { "No operator has asked for anything here." } }
            @if let Some(last) = records.get(PAGE_SIZE as usize - 1) {
                nav.pager aria-label="Pages" {
                    a rel="next" href={ "?before=" (last.id) } { "Older" }
                }
            }
        }
    };
    Ok(frame(view, "Actions", Refresh::Idle, content))
}
