//! `/find`: the results of the search box.

use axum::extract::State;
use debwright_engine::queries::find::{Match, SearchResult};
use maud::{Markup, html};

use super::layout::{Refresh, frame};
use super::parts::{self, Mark, short_commit};
use super::view::View;
use crate::web::error::HttpResult;
use crate::web::site::SiteState;

pub async fn find(State(site): SiteState, view: View) -> HttpResult<Markup> {
    site.with_journal(move |site, journal| {
        let search =
            |text| SearchResult::read(&site.config, journal, view.params.get("project"), text);
        let found = view.params.get("text").map(search).transpose()?;
        Ok(page(&view, found.as_ref()))
    })
    .await
}

fn page(view: &View, found: Option<&SearchResult>) -> Markup {
    let content = html! {
        div.heading {
            h1 { "Find" @if let Some(found) = found { " " span.version { (found.text) } } }
        }
        section.card id="found" {
            @if let Some(found) = found {
                ol.rows.matches { @for change in &found.matches { (row(view, change)) } }
                @for remark in found.remarks() { p.muted { (remark) } }
            } @else {
                p.muted {
                    "Search for a ticket, a commit or words of a summary, "
                    "to learn which release first contained it."
                }
            }
        }
    };
    frame(view, "Find", Refresh::Never, content)
}

/// Renders a matching change, with its first release and the channels that have it.
fn row(view: &View, change: &Match) -> Markup {
    let project = &change.project;
    html! {
        li {
            div {
                p { (change.summary) }
                p.muted.small {
                    (view.project_link(project))
                    @for ticket in &change.tickets { " · " (parts::ticket(ticket)) }
                    " · " (short_commit(&change.commit)) " · " (change.author)
                }
            }
            dl.first {
                dt { "First in" }
                @if let Some(release) = &change.release {
                    dd {
                        (view.version_link(project, &release.version))
                        p.muted.small { (view.clock(project).absolute(release.at)) }
                        @if let Some(first) = &change.first_built_against {
                            p.small {
                                "Used from "
                                (view.named_version_link(&first.project, &first.version))
                                " on"
                            }
                        }
                        @for channel in &release.withdrawn_from {
                            (parts::pill(Mark::Back, &format!("withdrawn from {channel}")))
                        }
                    }
                } @else {
                    dd.muted { "No release yet" }
                }
            }
            dl.now {
                dt { "Now in" }
                @for channel in &change.channels {
                    dd { (channel.name) " " (view.version_link(project, &channel.version)) }
                }
                @if change.channels.is_empty() { dd.muted { "No channel" } }
            }
        }
    }
}
