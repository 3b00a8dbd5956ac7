//! Shows a run's targets as a list with results and logs, or as a grid.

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

/// Lists the run's named targets, each with its result, its log and any failure.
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
                            @let url = view.url(&format!("runs/{run}/log/{}", target.name));
                            " · " a href=(url) { "Log" }
                        }
                        @if let Some(failure) = &target.error {
                            "\n" (prose(&failure.message)) (parts::hints(&failure.hints))
                            @if let Some(line) = failure.first_error.first() {
                                "\n" code { (line) }
                            }
                        }
                    }
                    span.figure { @if target.seconds > 0.0 { (parts::duration(target.seconds)) } }
                }
            }
        }
    }
}

/// Renders an icon for the target's result in the last release that was built.
pub fn cell(view: &View, last_built: Option<&Report>, name: &TargetName) -> Markup {
    if let Some(report) = last_built
        && let Some(run) = report.run
        && let Some(target) = report.targets.iter().find(|target| target.name == *name)
    {
        let icon = mark(target.outcome).labelled_icon(&name.label(target.state()));
        html! { a href=(view.url(&format!("runs/{run}#targets"))) { (icon) } }
    } else {
        Mark::Quiet.labelled_icon(&name.label("not built yet"))
    }
}

/// Renders a table with a row for each distribution and a column for each architecture. It is empty
/// for a project without `distributions`.
pub fn grid(view: &View, project: &Project, last_built: Option<&Report>) -> Markup {
    let names: Vec<_> = project.targets.iter().map(|target| &target.name).collect();
    let architecture =
        |name: &TargetName| name.architecture().map(|architecture| architecture.name);
    let rows: BTreeSet<_> = names.iter().filter_map(|name| name.distribution()).collect();
    let columns: BTreeSet<_> = names.iter().filter_map(|name| architecture(name)).collect();
    html! {
        @if !columns.is_empty() {
            table.grid aria-label="Targets" {
                tr {
                    td.muted.small { "Targets" }
                    @for column in &columns { th.target scope="col" { (column) } }
                }
                @for row in rows {
                    tr {
                        th scope="row" { (row) }
                        @for &column in &columns {
                            @let name = names.iter().find(|name| {
                                name.distribution() == Some(row)
                                    && architecture(name) == Some(column)
                            });
                            td.target {
                                @if let Some(name) = name { (cell(view, last_built, name)) }
                            }
                        }
                    }
                }
            }
        }
    }
}
