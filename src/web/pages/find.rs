//! `/find`: what the search box finds.

use axum::extract::State;
use debwright_engine::queries::find::{Found, Match};
use maud::{Markup, html};

use super::layout::{Refresh, frame};
use super::parts::{self, Mark, short};
use super::view::View;
use crate::web::refusal::Answer;
use crate::web::site::Shared;

pub async fn find(State(site): Shared, view: View) -> Answer<Markup> {
    site.work(move |site, journal| {
        let read = |text| Found::read(&site.config, journal, view.params.get("project"), text);
        let found = view.params.get("text").map(read).transpose()?;
        let content = html! {
            div.heading { h1 { "Find" @if let Some(found) = &found { " " span.version { (found.text) } } } }
            section.card id="found" {
                @if let Some(found) = &found {
                    ol.rows.matches { @for one in &found.matches { (row(&view, one)) } }
                    @for remark in found.remarks() { p.muted { (remark) } }
                } @else {
                    p.muted { "Search for a ticket, a commit or words of a summary, to learn which release first held it." }
                }
            }
        };
        Ok(frame(&view, "Find", Refresh::Never, content))
    })
    .await
}

fn row(view: &View, found: &Match) -> Markup {
    let project = &found.project;
    html! {
        li {
            div {
                p { (found.summary) }
                p.muted.small {
                    (view.project(project))
                    @for ticket in &found.tickets { " · " (parts::ticket(ticket)) }
                    " · " (short(&found.commit)) " · " (found.author)
                }
            }
            dl.first {
                dt { "First in" }
                @if let Some(release) = &found.release {
                    dd {
                        (view.version(project, &release.version))
                        p.muted.small { (view.clock(project).absolute(release.at)) }
                        @if let Some(first) = &found.first_built_against {
                            p.small { "Used from " (view.named_version(&first.project, &first.version)) " on" }
                        }
                        @for channel in &release.withdrawn_from { (parts::pill(Mark::Back, &format!("withdrawn from {channel}"))) }
                    }
                } @else { dd.muted { "No release yet" } }
            }
            dl.now {
                dt { "Now in" }
                @for channel in &found.channels { dd { (channel.name) " " (view.version(project, &channel.version)) } }
                @if found.channels.is_empty() { dd.muted { "No channel" } }
            }
        }
    }
}
