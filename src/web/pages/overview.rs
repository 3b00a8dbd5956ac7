//! `/`: how every project is doing.

use anyhow::Result;
use axum::extract::State;
use maud::{Markup, html};

use super::board;
use super::card::Cards;
use super::layout::{Refresh, frame};
use super::parts::{notice, prose};
use super::view::View;
use crate::control::status::Status;
use crate::journal::Journal;
use crate::model::Outcome;
use crate::web::refusal::Answer;
use crate::web::site::Shared;

/// More projects get a row each in place of a card.
const CARDS: usize = 4;

pub async fn overview(State(site): Shared, view: View) -> Answer<Markup> {
    site.work(move |_, journal| Ok(page(&view, journal)?)).await
}

fn page(view: &View, journal: &Journal) -> Result<Markup> {
    let Status { projects, warnings, .. } = Status::read(&view.config, journal, view.now)?;
    let count = |outcome| {
        let last = projects.iter().filter_map(|project| project.latest());
        last.filter(|report| report.outcome == outcome).count()
    };
    let running = count(Outcome::Running);
    let counts = [
        (projects.iter().filter(|project| project.failure.is_some()).count(), "failed"),
        (running, "running"),
        (count(Outcome::Waiting), "waiting"),
        (projects.iter().filter(|project| project.paused.is_some()).count(), "paused"),
    ];
    let summary =
        counts.iter().filter(|it| it.0 > 0).map(|(count, what)| format!("{count} {what}"));
    let summary = Vec::from_iter(summary).join(", ");
    let content = html! {
        div.heading id="summary" data-live {
            h1 { "Projects" }
            p.muted { (summary) }
        }
        div id="warnings" data-live {
            @for warning in &warnings { (notice(prose(warning))) }
        }
        @if projects.len() > CARDS {
            div id="board" data-live { (board::table(view, journal, &projects)?) }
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
