//! Summarises a channel's release: its version, when it arrived, and its first changes.

use anyhow::Result;
use debwright_engine::journal::{Document, Journal};
use debwright_engine::queries::releases;
use debwright_model::notes::Notes;
use debwright_model::version::Version;
use debwright_model::{Channel, ProjectName};
use maud::{Markup, html};

use super::view::View;

const MAX_CHANGES: usize = 3;

/// Renders a version with the date on which it entered the channel.
pub fn dated_version(
    view: &View,
    journal: &Journal,
    project: &ProjectName,
    channel: &Channel,
    version: &Version,
) -> Result<Markup> {
    let since = releases::entered_at(journal, project, version, channel)?;
    Ok(html! {
        (view.version_link(project, version))
        @if let Some(time) = since {
            " " span.since.muted.small { (view.clock(project).absolute(time)) }
        }
    })
}

/// Renders the first changes of a release, or nothing if the journal does not have the release.
pub fn first_changes(
    view: &View,
    journal: &Journal,
    project: &ProjectName,
    version: &Version,
) -> Result<Markup> {
    let Some(run) = journal.release_run(project, version)? else { return Ok(html! {}) };
    // The run's own page reports damaged notes, so they are ignored here.
    let notes: Notes = journal.document(run, Document::Notes).ok().flatten().unwrap_or_default();
    Ok(html! {
        div.label {
            h3 { "New in " (view.version_link(project, version)) }
            a href={ (view.release_url(project, version)) "#notes" } {
                @if notes.count() > MAX_CHANGES {
                    "All " (notes.count()) " changes"
                } @else {
                    "Details"
                }
            }
        }
        ul.glance {
            @for change in notes.changes.iter().take(MAX_CHANGES) {
                li title=(change.summary) {
                    @if let Some(ticket) = change.tickets.first() {
                        span.muted { (ticket.id) } " "
                    }
                    (change.summary)
                }
            }
            @if notes.changes.is_empty() { li.muted { "No source changes." } }
        }
    })
}
