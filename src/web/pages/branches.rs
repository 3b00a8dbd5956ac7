//! The maintenance branches on a project's card.

use anyhow::Result;
use debwright_engine::journal::{Automation, Journal};
use debwright_engine::queries::status::{BranchStatus, ProjectStatus};
use debwright_model::ReleaseLine;
use maud::{Markup, html};

use super::view::View;
use super::{health, parts};

/// Renders a block for each branch, with its last run and what an operator can do.
pub fn list(view: &View, journal: &Journal, project: &ProjectStatus) -> Result<Markup> {
    Ok(html! {
        @for branch in &project.branches { (block(view, journal, project, branch)?) }
    })
}

fn block(
    view: &View,
    journal: &Journal,
    project: &ProjectStatus,
    branch: &BranchStatus,
) -> Result<Markup> {
    let name = &project.name;
    let line = ReleaseLine { project: name.clone(), branch: Some(branch.name.clone()) };
    let clock = view.clock(name);
    let version = branch.last_release.as_ref().and_then(|report| report.version.as_ref());
    let last_run = branch.last_run.as_ref().map(|run| {
        let link = view.run_link(run.run.unwrap_or_default());
        html! { (parts::badge(run.kind, run.outcome)) " " (link) }
    });
    let facts = [
        ("Channel", Some(html! { (branch.channel) })),
        ("Last release", version.map(|version| view.version_link(name, version))),
        ("Last run", last_run),
        ("Next scheduled run", branch.next_firing.map(|time| clock.absolute(time))),
    ];

    Ok(html! {
        div id={ "branch:" (line.key()) } {
            h3.part { "Maintenance branch " code { (branch.name) } }
            @if let Some(failure) = &branch.failure {
                (health::failed_release(view, journal, failure)?)
            }
            @if let Some(reason) = &branch.paused {
                (parts::notice(html! { strong { "Its automatic releases are " (reason) "." } }))
            }
            (parts::facts(facts))
            div.buttons {
                (view.release_buttons(&line))
                (view.pause_button(&Automation::Releases(line.clone()), branch.paused.is_some()))
            }
        }
    })
}
