//! Shows many projects as one list, with a row for each. A row wraps on a narrow screen.

use std::collections::BTreeMap;

use anyhow::Result;
use debwright_engine::journal::Journal;
use debwright_engine::queries::status::ProjectStatus;
use debwright_model::Outcome;
use itertools::Itertools;
use maud::{Markup, html};

use super::view::View;
use super::{health, news, parts, targets};
use crate::commands::preparing;

/// Renders the projects, the most urgent first.
pub fn list(view: &View, journal: &Journal, projects: &[ProjectStatus]) -> Result<Markup> {
    let mut projects: Vec<_> = projects.iter().collect();
    projects.sort_by_key(|project| urgency(project));
    Ok(html! {
        section.card {
            ol.rows.board aria-label="All projects" {
                @for project in projects { (row(view, journal, project)?) }
            }
        }
    })
}

/// Returns a sort key that puts the projects that need attention first.
fn urgency(project: &ProjectStatus) -> u8 {
    match project.latest().map(|run| run.outcome) {
        _ if project.has_failure() => 0,
        Some(Outcome::Failed | Outcome::Interrupted) => 1,
        _ if project.held.is_some() || project.in_review.is_some() => 2,
        _ if project.paused.is_some() => 3,
        _ => 4,
    }
}

fn row(view: &View, journal: &Journal, project: &ProjectStatus) -> Result<Markup> {
    let name = &project.name;
    let all_targets = view.config.projects.get(name).map_or(&[][..], |project| &project.targets);
    let named_targets: Vec<_> =
        all_targets.iter().map(|target| &target.name).filter(|name| name.is_named()).collect();
    let last_built =
        if named_targets.is_empty() { None } else { journal.last_numbered(&name.main_line())? };

    // A channel's version may differ between distributions. After sorting, the highest version
    // comes last, so the map keeps it.
    let channels: BTreeMap<_, _> =
        project.channels.iter().map(|channel| (&channel.name, &channel.version)).sorted().collect();

    Ok(html! {
        li id={ "project:" (name) } {
            div {
                div.pills {
                    h2 { (view.project_link(name)) }
                    @if project.paused.is_some() { (parts::pill(parts::Mark::Stopped, "paused")) }
                }
                (health::latest_runs(view, journal, project)?)
                @if project.latest().is_none() { p.small.muted { "No runs yet" } }
                @if let Some(failure) = &project.failure {
                    p.small.cause {
                        @if preparing::can_be_accepted(journal, &journal.load(failure.run)?)? {
                            "Stopped by an ABI break: "
                        } @else {
                            "Failed in " (failure.step) ": "
                        }
                        (parts::one_line(&failure.message, 120))
                    }
                }
                @for branch in project.branches.iter().filter(|branch| branch.failure.is_some()) {
                    p.small.cause { "A release of " (branch.name) " has failed." }
                }
                @if let Some(reason) = project.waiting_reason() { p.small.muted { "Waiting " (reason) } }
            }
            div.versions {
                @for (channel, version) in &channels {
                    p {
                        span.muted { (channel) } " "
                        (news::dated_version(view, journal, name, channel, version)?)
                    }
                }
            }
            div {
                @if let Some(version) = channels.get(&project.channel) {
                    (news::first_changes(view, journal, name, version)?)
                }
            }
            @if !named_targets.is_empty() {
                p.pills.small.all-targets {
                    @for target in named_targets {
                        span {
                            (targets::cell(view, last_built.as_ref(), target)) " "
                            span.muted { (target) }
                        }
                    }
                }
            }
        }
    })
}
