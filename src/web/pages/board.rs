//! Many projects as one table: a row for each, and a column for each target.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use maud::{Markup, html};

use super::view::View;
use super::{health, parts, targets};
use crate::control::status::ProjectStatus;
use crate::journal::Journal;
use crate::model::{Outcome, TargetName};
use crate::notes::plain;

pub fn table(view: &View, journal: &Journal, projects: &[ProjectStatus]) -> Result<Markup> {
    let all = view.config.projects.values().flat_map(|project| &project.targets);
    let columns = BTreeSet::from_iter(all.map(|it| &it.name).filter(|name| name.is_named()));
    let mut projects = Vec::from_iter(projects);
    projects.sort_by_key(|project| urgency(project));
    Ok(html! {
        section.card { div.scroll tabindex="0" role="group" aria-label="All projects" {
            table.board {
                thead { tr {
                    th scope="col" { "Project" } th scope="col" { "Health" } th scope="col" { "Channels" }
                    @for name in &columns {
                        th.target scope="col" { (name.to_string().replace('/', "\n")) }
                    }
                } }
                tbody { @for project in projects { (row(view, journal, project, &columns)?) } }
            }
        } }
    })
}

/// What needs someone comes first.
fn urgency(project: &ProjectStatus) -> u8 {
    match project.latest().map(|run| run.outcome) {
        _ if project.failure.is_some() => 0,
        Some(Outcome::Failed | Outcome::Interrupted) => 1,
        _ if project.paused.is_some() => 2,
        _ => 3,
    }
}

fn row(
    view: &View,
    journal: &Journal,
    project: &ProjectStatus,
    columns: &BTreeSet<&TargetName>,
) -> Result<Markup> {
    let name = &project.name;
    let own = view.config.projects.get(name).map_or(&[][..], |project| &project.targets);
    let built = if columns.is_empty() { None } else { journal.last_numbered(name)? };
    let mut channels = Vec::from_iter(project.channels.iter().map(|it| (&it.name, &it.version)));
    channels.sort();
    Ok(html! {
        tr id={ "project:" (name) } {
            th scope="row" { (view.project(name)) }
            td.health {
                (health::badges(project))
                @if project.paused.is_some() { (parts::pill(parts::Mark::Stopped, "paused")) }
                @if let Some(setback) = &project.failure {
                    p.small.muted { (view.run(setback.run)) ", in " (setback.step) ": " (parts::prose(&plain::line(&setback.message, 80))) }
                } @else if let Some(last) = project.latest() {
                    span.small.muted { (view.clock(name).relative(last.finished_at.unwrap_or(last.started_at))) }
                } @else { span.small.muted { "No runs yet" } }
            }
            td.versions {
                @for (channel, version) in BTreeMap::from_iter(channels) {
                    div { span.muted { (channel) } " " (view.version(name, version)) }
                }
            }
            @for &column in columns {
                td.target { @if own.iter().any(|it| it.name == *column) { (targets::cell(view, built.as_ref(), column)) } }
            }
        }
    })
}
