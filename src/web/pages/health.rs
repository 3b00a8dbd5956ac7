//! Shows how a project's runs have gone, and what to do about a run that has stopped.

use anyhow::Result;
use debwright_base::text;
use debwright_engine::channels::requests;
use debwright_engine::driver::cancel;
use debwright_engine::journal::Journal;
use debwright_engine::queries::status::ProjectStatus;
use debwright_model::{Kind, Outcome, ProjectName, Report, Run, UnresolvedFailure};
use maud::{Markup, html};

use super::parts::{self, Mark, prose};
use super::view::View;
use crate::commands::action::Action;
use crate::commands::preparing;

const MAX_MESSAGE_LENGTH: usize = 240;

/// Lists the project's last release run and any promotion or rollback that has followed it, each
/// with its outcome and date. A failure stays listed until a release succeeds, whatever else has
/// run since.
pub fn latest_runs(view: &View, journal: &Journal, project: &ProjectStatus) -> Result<Markup> {
    let clock = view.clock(&project.name);
    let release = match project
        .running
        .as_ref()
        .filter(|run| run.kind == Kind::Release && run.branch.is_none())
    {
        Some(running) => Some(running.clone()),
        None => journal.last_release_run(&project.name.main_line())?,
    };
    let channel_operation = project.latest().filter(|run| run.kind != Kind::Release);

    let is_listed_as_release = |failure: &UnresolvedFailure| {
        release
            .as_ref()
            .is_some_and(|run| run.run == Some(failure.run) && run.outcome == Outcome::Failed)
    };
    let earlier_failure = project.failure.as_ref().filter(|failure| !is_listed_as_release(failure));
    let shown_outcome = |run: &Report| {
        let is_withdrawn = channel_operation.is_some_and(|operation| {
            operation.outcome == Outcome::RolledBack
                && run.outcome == Outcome::Released
                && run.version == operation.version
                && run.channel == operation.channel
        });
        if is_withdrawn { Outcome::Withdrawn } else { run.outcome }
    };

    Ok(html! {
        ul.latest {
            @if let Some(failure) = earlier_failure {
                li {
                    (parts::badge(Kind::Release, Outcome::Failed))
                    span.muted { (view.run_link(failure.run)) " · " (clock.absolute(failure.at)) }
                }
            }
            @for run in release.iter().chain(channel_operation) {
                li {
                    (parts::badge(run.kind, shown_outcome(run)))
                    span.muted {
                        (view.run_link(run.run.unwrap_or_default())) " · "
                        @if run.kind != Kind::Release { (run.channel) " · " }
                        @match run.finished_at {
                            Some(end) if run.outcome != Outcome::Running => (clock.absolute(end)),
                            _ => { "started " (clock.relative(run.started_at)) }
                        }
                    }
                }
            }
        }
    })
}

/// Lists runs with their outcomes. A run that has stopped also gets its cause and advice.
pub fn runs(view: &View, journal: &Journal, reports: &[Report]) -> Result<Markup> {
    Ok(html! {
        ol.rows.together {
            @for report in reports {
                li {
                    p.pills {
                        (view.run_link(report.run.unwrap_or_default()))
                        (parts::badge(report.kind, report.outcome))
                        span {
                            @if let Some(version) = &report.version {
                                (view.named_version_link(&report.project, version))
                            } @else {
                                (view.project_link(&report.project))
                            }
                        }
                    }
                    @if let Some(failure) = &report.error && report.outcome == Outcome::Failed {
                        div.notice.bad {
                            (Mark::Bad.icon())
                            p.lines {
                                strong { "Failed in " (failure.step) ": " }
                                (prose(&failure.message))
                                (parts::hints(&failure.hints))
                            }
                        }
                    }
                    @if report.outcome == Outcome::Cancelled {
                        @for warning in &report.warnings {
                            p.muted.sentence { (prose(warning)) "." }
                        }
                    }
                    (advice(view, journal, report)?)
                }
            }
        }
    })
}

/// Explains that a held release waits for its dependants, and shows how far each has got.
pub fn awaited_rebuilds(view: &View, journal: &Journal, report: &Report) -> Result<Markup> {
    Ok(html! {
        p.advice {
            "It breaks the ABI, so it is published together with new builds of its dependants: "
            @for (index, name) in report.awaits_rebuild_of.iter().enumerate() {
                @if index > 0 { ", " }
                (view.project_link(name)) " (" (rebuild_status(journal, name)?) ")"
            }
            "."
        }
    })
}

fn rebuild_status(journal: &Journal, dependant: &ProjectName) -> Result<&'static str> {
    Ok(match journal.open_release(&dependant.main_line())? {
        Some(run) => match run.outcome() {
            Outcome::Waiting if run.is_held => "rebuilt",
            Outcome::Waiting => "in review",
            Outcome::Failed => "failed",
            _ => "under way",
        },
        None if journal.paused(dependant)?.is_some() => "paused, so release it by hand",
        None => "not rebuilt yet",
    })
}

/// Renders a notice for the project's unresolved release failure, and another if its latest run is
/// a promotion or rollback that has failed.
pub fn failures(view: &View, journal: &Journal, project: &ProjectStatus) -> Result<Markup> {
    Ok(html! {
        @if let Some(failure) = &project.failure { (failed_release(view, journal, failure)?) }
        @if let Some(report) = project.latest()
            && report.kind != Kind::Release
            && report.outcome == Outcome::Failed
        {
            (failed_channel_operation(view, journal, report)?)
        }
    })
}

pub fn failed_release(
    view: &View,
    journal: &Journal,
    failure: &UnresolvedFailure,
) -> Result<Markup> {
    let report = journal.existing_run(failure.run)?;
    let first_error = report.error.as_ref().and_then(|error| error.first_error.first());
    // If the run has been resumed since, its error is not the failure that this notice shows.
    let is_still_failed = report.outcome == Outcome::Failed;
    Ok(html! {
        div.notice.bad.failure {
            (Mark::Bad.icon())
            div {
                p {
                    strong { "Failed in " (failure.step) ": " }
                    (parts::one_line(&failure.message, MAX_MESSAGE_LENGTH))
                    " · " (view.run_link(failure.run))
                    @if is_still_failed && let Some(error) = &report.error {
                        (parts::hints(&error.hints))
                    }
                }
                @if let Some(line) = first_error {
                    p { code { (text::line(line, MAX_MESSAGE_LENGTH)) } }
                }
                @if is_still_failed { (advice(view, journal, &report)?) }
            }
        }
    })
}

pub fn failed_channel_operation(view: &View, journal: &Journal, report: &Report) -> Result<Markup> {
    let Some(error) = &report.error else { return Ok(html! {}) };
    let direction = if report.kind == Kind::Promote { " to " } else { " from " };
    Ok(html! {
        div.notice.warn.refused {
            (Mark::Warning.icon())
            div {
                p {
                    strong {
                        "The " (report.kind.noun())
                        @if let Some(version) = &report.version {
                            " of " (view.version_link(&report.project, version))
                        }
                        (direction) (report.channel) " has failed: "
                    }
                    (parts::one_line(&error.message, MAX_MESSAGE_LENGTH))
                    (parts::hints(&error.hints))
                }
                (advice(view, journal, report)?)
            }
        }
    })
}

/// Renders how to continue or cancel a run. It is empty for a run that needs no attention.
pub fn advice(view: &View, journal: &Journal, report: &Report) -> Result<Markup> {
    let id = report.run.unwrap_or_default();
    let run = journal.load(id)?;
    let can_accept_break = preparing::can_be_accepted(journal, &run)?;
    let sentence = if can_accept_break {
        abi_break_advice(view, &run)
    } else {
        resume_advice(view, &run, report)
    };

    Ok(html! {
        @if let Some(sentence) = sentence { p.advice { (prose(&sentence)) } }
        @if !report.awaits_rebuild_of.is_empty() { (awaited_rebuilds(view, journal, report)?) }
        div.buttons {
            @if can_accept_break { (view.action_button("Accept the break…", &Action::accept(id))) }
            @if cancel::reason_not_to_cancel(&view.config, journal, &run)?.is_none() {
                (view.action_button(&format!("Cancel run {id}…"), &Action::Cancel { run: id }))
            }
        }
    })
}

/// Explains how to accept an ABI break. An operator gets a button instead.
fn abi_break_advice(view: &View, run: &Run) -> Option<String> {
    if view.operator().is_some() {
        return None;
    }
    let command = requests::command_of(run);
    let mut advice =
        format!("If the break is intended, `{command} --accept-abi-break` lets it through.");
    if view.has_operators() {
        advice.push_str(" Operators can sign in and accept it here.");
    }
    Some(advice)
}

/// Explains how a run that has stopped or is waiting continues.
fn resume_advice(view: &View, run: &Run, report: &Report) -> Option<String> {
    let id = report.run.unwrap_or_default();
    let command = requests::command_of(run);
    let needs_fix = report.outcome == Outcome::Failed
        && report.error.as_ref().is_some_and(|error| !error.transient);
    let has_release_button = report.kind == Kind::Release && view.operator().is_some();

    match report.outcome {
        Outcome::Running => None,
        Outcome::Waiting if run.is_held => None,
        Outcome::Waiting => Some(format!(
            "The run continues once the review has landed. `debwright cancel {id}` cancels it."
        )),
        _ if needs_fix && has_release_button && report.resumable => {
            Some(format!("Once the cause is fixed, release {} again.", report.line()))
        }
        _ if needs_fix && (report.resumable || report.kind != Kind::Release) => {
            Some(format!("Once the cause is fixed, `{command}` tries again."))
        }
        _ if report.resumable => Some(format!("`{command}` will resume this run.")),
        _ => None,
    }
}
