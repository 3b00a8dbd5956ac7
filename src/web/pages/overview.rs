//! `/`: the front page, which shows the state of every project.

use std::collections::BTreeSet;

use anyhow::Result;
use axum::extract::State;
use debwright_engine::journal::Journal;
use debwright_engine::queries::status::{ProjectStatus, Status};
use debwright_model::{Channel, Outcome};
use itertools::Itertools;
use maud::{Markup, html};

use super::card::{Cards, channels_behind};
use super::layout::{Refresh, frame};
use super::parts::{notice, prose};
use super::view::View;
use super::{board, scheduled_promotion};
use crate::commands::action::Action;
use crate::web::error::HttpResult;
use crate::web::site::SiteState;

/// With more projects than this, each gets a row in place of a card.
const MAX_CARDS: usize = 4;

pub async fn overview(State(site): SiteState, view: View) -> HttpResult<Markup> {
    site.with_journal(move |_, journal| Ok(page(&view, journal)?)).await
}

fn page(view: &View, journal: &Journal) -> Result<Markup> {
    let Status { projects, promotions, warnings, .. } =
        Status::read(&view.config, journal, view.now)?;
    let summary = summary(&projects);
    let content = html! {
        div.heading id="summary" data-live {
            h1 { "Projects" }
            p.muted { (summary) }
            @if projects.len() > 1 {
                @for (from, to) in possible_promotions(&projects) {
                    (promote_all_button(view, from, to))
                }
            }
        }
        div id="warnings" data-live {
            @for warning in &warnings { (notice(prose(warning))) }
        }
        @if projects.len() > MAX_CARDS {
            div id="board" data-live { (board::list(view, journal, &projects)?) }
        } @else {
            @let mut cards = Cards::new(view, journal);
            @for project in &projects { (cards.card(project)?) }
        }
        @for upcoming in &promotions { (scheduled_promotion::card(view, journal, upcoming)?) }
        @if projects.is_empty() {
            section.card.empty {
                h2 { "No projects yet" }
                p {
                    code { "debwright init" } " writes a project's tables for a repository. "
                    "Add them to the config, then reload the daemon."
                }
            }
        }
    };
    let title = if summary.is_empty() { "Projects" } else { &summary };
    Ok(frame(view, title, Refresh::busy_if(projects.iter().any(is_running)), content))
}

fn is_running(project: &ProjectStatus) -> bool {
    project.latest().is_some_and(|report| report.outcome == Outcome::Running)
}

/// Counts the projects in each notable state, as in "1 failed, 2 paused".
fn summary(projects: &[ProjectStatus]) -> String {
    let count = |matches: fn(&ProjectStatus) -> bool| {
        projects.iter().filter(|project| matches(project)).count()
    };
    let counts = [
        (count(ProjectStatus::has_failure), "failed"),
        (count(is_running), "running"),
        (count(|project| project.in_review.is_some() || project.held.is_some()), "waiting"),
        (count(|project| project.paused.is_some()), "paused"),
    ];
    counts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, state)| format!("{count} {state}"))
        .join(", ")
}

/// Returns each pair of a project's own channel and a channel that is behind it.
fn possible_promotions(projects: &[ProjectStatus]) -> BTreeSet<(&Channel, &Channel)> {
    let mut pairs = BTreeSet::new();
    for project in projects {
        for behind in channels_behind(project) {
            pairs.insert((&project.channel, behind));
        }
    }
    pairs
}

fn promote_all_button(view: &View, from: &Channel, to: &Channel) -> Markup {
    let action = Action::PromoteAll {
        from: from.clone(),
        to: to.clone(),
        accept_abi_break: false,
        drop_changes: false,
    };
    view.action_button(&format!("Promote everything from {from} to {to}…"), &action)
}
