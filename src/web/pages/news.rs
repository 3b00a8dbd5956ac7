//! What a channel's release is, since when, and what is new in it.

use anyhow::Result;
use debwright_engine::journal::{Document, Journal};
use debwright_engine::queries::releases;
use debwright_model::notes::Notes;
use debwright_model::version::Version;
use debwright_model::{Channel, ProjectName};
use maud::{Markup, html};

use super::view::View;

const CHANGES: usize = 3;

/// With the date at which the channel got it.
pub fn dated_version(
    view: &View,
    journal: &Journal,
    project: &ProjectName,
    channel: &Channel,
    version: &Version,
) -> Result<Markup> {
    let since = releases::entered_at(journal, project, version, channel)?;
    Ok(html! {
        (view.version(project, version))
        @if let Some(time) = since { " " span.since.muted.small { (view.clock(project).absolute(time)) } }
    })
}

/// The first changes of a release. Nothing if the journal lacks it.
pub fn first_changes(
    view: &View,
    journal: &Journal,
    project: &ProjectName,
    version: &Version,
) -> Result<Markup> {
    let Some(run) = releases::run_of(journal, project, version)? else { return Ok(html! {}) };
    // Damaged notes are for the run's own page to report.
    let notes: Notes = journal.document(run, Document::Notes).ok().flatten().unwrap_or_default();
    Ok(html! {
        div.label {
            h3 { "New in " (view.version(project, version)) }
            a href={ (view.release(project, version)) "#notes" } {
                @if notes.count() > CHANGES { "All " (notes.count()) " changes" } @else { "Details" }
            }
        }
        ul.glance {
            @for change in notes.changes.iter().take(CHANGES) {
                li title=(change.summary) {
                    @if let Some(ticket) = change.tickets.first() { span.muted { (ticket.id) } " " }
                    (change.summary)
                }
            }
            @if notes.changes.is_empty() { li.muted { "No source changes." } }
        }
    })
}
