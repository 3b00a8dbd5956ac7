//! `/projects/{name}`: shows a project's state and its releases.

use anyhow::Result;
use axum::extract::{Path, State};
use debwright_engine::journal::Journal;
use debwright_engine::queries::releases::{self, Channels};
use debwright_engine::queries::status::Status;
use debwright_model::{Outcome, ProjectName, RunId};
use maud::{Markup, html};

use super::card::Cards;
use super::layout::{Refresh, frame};
use super::view::View;
use super::{diff, parts};
use crate::web::error::HttpResult;
use crate::web::site::SiteState;

const PAGE_SIZE: u32 = 20;

pub async fn project(
    State(site): SiteState,
    view: View,
    Path(name): Path<String>,
) -> HttpResult<Markup> {
    site.with_journal(move |site, journal| {
        let name = releases::pick_project(&site.config, journal, Some(&name))?;
        let before = view.params.parsed("before")?;
        Ok(page(&view, journal, &name, before)?)
    })
    .await
}

fn page(
    view: &View,
    journal: &Journal,
    name: &ProjectName,
    before: Option<RunId>,
) -> Result<Markup> {
    let status = Status::without_promotions(&view.config, journal, view.now)?;
    let project = status.projects.iter().find(|project| project.name == *name);
    let mut cards = Cards::new(view, journal);
    let card = project.map(|project| cards.card(project)).transpose()?;

    // The form offers to compare the project's own channel with any other that has the project.
    let Channels(listings) = &cards.channels;
    let own_channel = project.map(|project| &project.channel);
    let other_channel = listings
        .iter()
        .filter(|(_, listing)| listing.current(name).is_some())
        .map(|(channel, _)| channel)
        .find(|channel| Some(*channel) != own_channel);
    let from = other_channel.map_or("", |channel| channel.as_str());
    let to = own_channel.map_or("", |channel| channel.as_str());

    let content = html! {
        div.heading { h1 { (name) } }
        div id="warnings" data-live {
            @for warning in &status.warnings { (parts::notice(parts::prose(warning))) }
        }
        @if let Some(card) = card {
            (card)
        } @else {
            p.muted.lead { "The config has no such project now." }
        }
        (release_list(view, journal, &cards.channels, name, before)?)
        section.card {
            h2 { "Compare" }
            (diff::form(view, name, from, to))
        }
    };
    let latest = project.and_then(|project| project.latest());
    let refresh = Refresh::busy_if(latest.is_some_and(|run| run.outcome == Outcome::Running));
    Ok(frame(view, name.as_str(), refresh, content))
}

/// Renders one page of the project's releases, with the channels that have each.
fn release_list(
    view: &View,
    journal: &Journal,
    channels: &Channels,
    name: &ProjectName,
    before: Option<RunId>,
) -> Result<Markup> {
    let mut runs = journal.releases(name, before, PAGE_SIZE + 1)?;
    let has_older = runs.len() > PAGE_SIZE as usize;
    runs.truncate(PAGE_SIZE as usize);

    let clock = view.clock(name);
    Ok(html! {
        section.card id="releases" data-live {
            h2 { "Releases" }
            ol.rows.releases {
                @for run in &runs {
                    @if let Some(version) = &run.version {
                        @let released_at = run.finished_at.unwrap_or(run.started_at);
                        li {
                            span {
                                (view.version_link(name, version))
                                @if let Some(branch) = &run.branch {
                                    span.muted.small { " " (branch) }
                                }
                            }
                            span.pills {
                                @for channel in channels.containing(journal, name, version)? {
                                    (parts::channel(&channel))
                                }
                            }
                            span.muted { (clock.absolute(released_at)) }
                        }
                    }
                }
            }
            @if runs.is_empty() { p.muted { "The journal has no releases." } }
            nav.pager aria-label="Pages" {
                @if before.is_some() { a href=(view.url(&format!("projects/{name}"))) { "Newest" } }
                @if has_older && let Some(last) = runs.last().and_then(|report| report.run) {
                    a rel="next" href={ "?before=" (last) "#releases" } { "Older" }
                }
            }
        }
    })
}
