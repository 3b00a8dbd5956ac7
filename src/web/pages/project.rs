//! `/projects/{name}`: a project's state, and its releases.

use axum::extract::{Path, State};
use debwright_engine::queries::releases::{self, Channels};
use debwright_engine::queries::status::Status;
use debwright_model::Outcome;
use maud::{Markup, html};

use super::card::Cards;
use super::layout::{Refresh, frame};
use super::parts;
use super::view::View;
use crate::web::refusal::Answer;
use crate::web::site::Shared;

const PAGE: u32 = 20;

pub async fn project(State(site): Shared, view: View, Path(name): Path<String>) -> Answer<Markup> {
    site.work(move |site, journal| {
        let name = releases::pick_project(&site.config, journal, Some(&name))?;
        let before = view.params.parsed("before")?;
        let status = Status::read(&site.config, journal, view.now)?;
        let project = status.projects.iter().find(|project| project.name == name);
        let mut cards = Cards::new(&view, journal);
        let card = project.map(|project| cards.card(project)).transpose()?;

        let mut runs = journal.releases(&name, before, PAGE + 1)?;
        let has_older = runs.len() > PAGE as usize;
        runs.truncate(PAGE as usize);
        let Cards { channels, .. } = cards;
        let Channels(listings) = &channels;
        let mut names = listings.iter().filter(|it| it.1.current(&name).is_some()).map(|it| it.0);
        let own = project.map(|project| &project.channel);
        let other = names.find(|channel| Some(*channel) != own);
        let clock = view.clock(&name);
        let content = html! {
            div.heading { h1 { (name) } }
            div id="warnings" data-live { @for warning in &status.warnings { (parts::notice(parts::prose(warning))) } }
            @if let Some(card) = card { (card) } @else { p.muted.lead { "The config has no such project now." } }
            section.card id="releases" data-live {
                h2 { "Releases" }
                ol.rows.releases {
                    @for run in &runs { @if let Some(version) = &run.version {
                        li {
                            span { (view.version(&name, version)) }
                            span.pills { @for channel in channels.with(journal, &name, version)? { (parts::channel(&channel)) } }
                            span.muted { (clock.absolute(run.finished_at.unwrap_or(run.started_at))) }
                        }
                    } }
                }
                @if runs.is_empty() { p.muted { "The journal has none." } }
                nav.pager aria-label="Pages" {
                    @if before.is_some() { a href=(view.to(&format!("projects/{name}"))) { "Newest" } }
                    @if let Some(last) = runs.last().and_then(|it| it.run).filter(|_| has_older) {
                        a rel="next" href={ "?before=" (last) "#releases" } { "Older" }
                    }
                }
            }
            section.card {
                h2 { "Compare" }
                (super::diff::form(&view, &name, other.map_or("", |it| it.as_str()), own.map_or("", |it| it.as_str())))
            }
        };
        let last = project.and_then(|project| project.latest());
        let refresh = Refresh::busy_if(last.is_some_and(|run| run.outcome == Outcome::Running));
        Ok(frame(&view, name.as_str(), refresh, content))
    })
    .await
}
