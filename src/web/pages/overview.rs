//! `/`: how every project is doing.

use std::collections::BTreeSet;

use anyhow::Result;
use axum::extract::State;
use debwright_engine::journal::Journal;
use debwright_engine::queries::status::{ProjectStatus, Status};
use debwright_model::{Channel, Outcome};
use maud::{Markup, html};

use super::board;
use super::card::Cards;
use super::layout::{Refresh, frame};
use super::parts::{notice, prose};
use super::view::View;
use crate::commands::action::Action;
use crate::web::refusal::Answer;
use crate::web::site::Shared;

/// More projects get a row each in place of a card.
const CARDS: usize = 4;

pub async fn overview(State(site): Shared, view: View) -> Answer<Markup> {
    site.work(move |_, journal| Ok(page(&view, journal)?)).await
}

fn page(view: &View, journal: &Journal) -> Result<Markup> {
    let Status { projects, warnings, .. } = Status::read(&view.config, journal, view.now)?;
    let latest = projects.iter().filter_map(ProjectStatus::latest);
    let running = latest.filter(|report| report.outcome == Outcome::Running).count();
    let counts = [
        (projects.iter().filter(|project| project.failure.is_some()).count(), "failed"),
        (running, "running"),
        (
            projects
                .iter()
                .filter(|project| project.in_review.is_some() || project.held.is_some())
                .count(),
            "waiting",
        ),
        (projects.iter().filter(|project| project.paused.is_some()).count(), "paused"),
    ];
    let summary =
        counts.iter().filter(|it| it.0 > 0).map(|(count, what)| format!("{count} {what}"));
    let summary = Vec::from_iter(summary).join(", ");
    let content = html! {
        div.heading id="summary" data-live {
            h1 { "Projects" }
            p.muted { (summary) }
            @if projects.len() > 1 {
                @for (from, to) in promotions(&projects) {
                    @let action = Action::PromoteAll { from: from.clone(), to: to.clone(), accept_abi_break: false };
                    (view.button(&format!("Promote everything from {from} to {to}…"), &action))
                }
            }
        }
        div id="warnings" data-live {
            @for warning in &warnings { (notice(prose(warning))) }
        }
        @if projects.len() > CARDS {
            div id="board" data-live { (board::list(view, journal, &projects)?) }
        } @else {
            @let mut cards = Cards::new(view, journal);
            @for project in &projects { (cards.card(project)?) }
        }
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
    Ok(frame(view, title, Refresh::busy_if(running > 0), content))
}

/// Each pair of channels in which a project's own is ahead of the other.
fn promotions(projects: &[ProjectStatus]) -> BTreeSet<(&Channel, &Channel)> {
    let mut pairs = BTreeSet::new();
    for project in projects {
        let own = project.channels.iter().filter(|channel| channel.name == project.channel);
        let current = own.map(|channel| &channel.version).max();
        let behind = project
            .channels
            .iter()
            .filter(|other| other.name != project.channel && Some(&other.version) < current);
        pairs.extend(behind.map(|other| (&project.channel, &other.name)));
    }
    pairs
}
