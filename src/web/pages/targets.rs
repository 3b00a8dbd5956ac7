//! A run's targets: as a list with results and logs, and as a grid.

use std::collections::BTreeSet;

use debwright_model::config::Project;
use debwright_model::{Report, TargetName, TargetOutcome};
use maud::{Markup, html};

use super::parts::{self, Mark, prose};
use super::view::View;

fn mark(outcome: TargetOutcome) -> Mark {
    match outcome {
        TargetOutcome::Waiting | TargetOutcome::Queued => Mark::Pending,
        TargetOutcome::Running => Mark::Busy,
        TargetOutcome::Stopped => Mark::Stopped,
        TargetOutcome::Failed => Mark::Bad,
        TargetOutcome::Verified => Mark::Good,
    }
}

pub fn list(view: &View, report: &Report) -> Markup {
    let run = report.run.unwrap_or_default();
    html! {
        ul.rows.marked.targets {
            @for target in report.named_targets() {
                li {
                    (mark(target.outcome).icon())
                    span.name { (target.name) }
                    span.detail.lines {
                        (target.state())
                        @if view.config.state.target_log(run, &target.name).exists() {
                            " · " a href=(view.to(&format!("runs/{run}/log/{}", target.name))) { "Log" }
                        }
                        @if let Some(failure) = &target.error {
                            "\n" (prose(&failure.message)) (parts::hints(&failure.hints))
                            @if let Some(line) = failure.first_error.first() { "\n" code { (line) } }
                        }
                    }
                    span.figure { @if target.seconds > 0.0 { (parts::duration(target.seconds)) } }
                }
            }
        }
    }
}

/// How the target has fared in the last release that was `built`.
pub fn cell(view: &View, built: Option<&Report>, name: &TargetName) -> Markup {
    let found =
        built.and_then(|run| Some((run.run?, run.targets.iter().find(|it| it.name == *name)?)));
    match found {
        Some((run, target)) => html! {
            a href=(view.to(&format!("runs/{run}#targets"))) { (mark(target.outcome).named(&name.label(target.state()))) }
        },
        None => Mark::Quiet.named(&name.label("not built yet")),
    }
}

/// Distributions down, architectures across. Nothing for a project without `distributions`.
pub fn grid(view: &View, project: &Project, built: Option<&Report>) -> Markup {
    let names = Vec::from_iter(project.targets.iter().map(|it| &it.name));
    let architecture = |name: &TargetName| name.architecture().map(|it| it.name);
    let columns = BTreeSet::from_iter(names.iter().filter_map(|name| architecture(name)));
    html! {
        @if !columns.is_empty() {
            table.grid aria-label="Targets" {
                tr { td.muted.small { "Targets" } @for column in &columns { th.target scope="col" { (column) } } }
                @for row in BTreeSet::from_iter(names.iter().filter_map(|name| name.distribution())) {
                    tr {
                        th scope="row" { (row) }
                        @for &column in &columns {
                            @let name = names.iter().find(|it| it.distribution() == Some(row) && architecture(it) == Some(column));
                            td.target { @if let Some(name) = name { (cell(view, built, name)) } }
                        }
                    }
                }
            }
        }
    }
}
