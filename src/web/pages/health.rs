//! How a project is doing, and what helps a run that has stopped.

use anyhow::Result;
use debwright_base::text;
use debwright_engine::channels::requests;
use debwright_engine::driver::cancel;
use debwright_engine::journal::Journal;
use debwright_engine::queries::status::ProjectStatus;
use debwright_model::{Kind, Outcome, Report, UnresolvedFailure};
use maud::{Markup, html};

use super::parts::{self, Mark, prose};
use super::view::View;
use crate::commands::action::Action;
use crate::commands::preparing;

const MESSAGE: usize = 240;

/// The project's last release run, and any promotion or rollback that has followed it. Each has its
/// outcome and its date. A failure stays until a release succeeds, whatever has run since.
pub fn latest_runs(view: &View, journal: &Journal, project: &ProjectStatus) -> Result<Markup> {
    let clock = view.clock(&project.name);
    let release = match project.running.as_ref().filter(|run| run.kind == Kind::Release) {
        Some(running) => Some(running.clone()),
        None => journal.latest_of_kind(&project.name, Kind::Release)?,
    };
    let later_move = project.latest().filter(|run| run.kind != Kind::Release);
    let is_shown = |setback: &&UnresolvedFailure| {
        release
            .as_ref()
            .is_some_and(|run| run.run == Some(setback.run) && run.outcome == Outcome::Failed)
    };
    let is_withdrawn = |run: &Report| {
        later_move.is_some_and(|later| {
            later.outcome == Outcome::RolledBack
                && (run.outcome, &run.version, &run.channel)
                    == (Outcome::Released, &later.version, &later.channel)
        })
    };
    Ok(html! {
        ul.latest {
            @if let Some(setback) = project.failure.as_ref().filter(|setback| !is_shown(setback)) {
                li { (parts::badge(Kind::Release, Outcome::Failed)) span.muted { (view.run(setback.run)) " · " (clock.absolute(setback.at)) } }
            }
            @for run in release.iter().chain(later_move) {
                li {
                    (parts::badge(run.kind, if is_withdrawn(run) { Outcome::Withdrawn } else { run.outcome }))
                    span.muted {
                        (view.run(run.run.unwrap_or_default())) " · "
                        @if run.kind != Kind::Release { (run.channel) " · " }
                        @match run.finished_at.filter(|_| run.outcome != Outcome::Running) {
                            Some(end) => (clock.absolute(end)),
                            None => { "started " (clock.relative(run.started_at)) }
                        }
                    }
                }
            }
        }
    })
}

/// Runs with their outcomes, and for each that has stopped its cause and what helps.
pub fn runs(view: &View, journal: &Journal, reports: &[Report]) -> Result<Markup> {
    Ok(html! {
        ol.rows.together {
            @for report in reports {
                li {
                    p.pills {
                        (view.run(report.run.unwrap_or_default())) (parts::badge(report.kind, report.outcome))
                        span { @match &report.version {
                            Some(version) => (view.named_version(&report.project, version)),
                            None => (view.project(&report.project)),
                        } }
                    }
                    @if let (Some(failure), Outcome::Failed) = (&report.error, report.outcome) {
                        div.notice.bad { (Mark::Bad.icon()) p.lines { strong { "Failed in " (failure.step) ": " } (prose(&failure.message)) (parts::hints(&failure.hints)) } }
                    }
                    @if report.outcome == Outcome::Cancelled {
                        @for warning in &report.warnings { p.muted.sentence { (prose(warning)) "." } }
                    }
                    (advice(view, journal, report)?)
                }
            }
        }
    })
}

/// What a held release still waits for, with links to the projects that are not rebuilt yet.
pub fn awaited(view: &View, journal: &Journal, report: &Report) -> Result<Markup> {
    Ok(html! {
        p.advice {
            "It breaks the ABI, so it is published together with new builds of its dependants: "
            @for (index, name) in report.awaits_rebuild_of.iter().enumerate() {
                @if index > 0 { ", " }
                @let open = journal.open_release(name)?;
                (view.project(name)) " ("
                @match open.as_ref().map(|run| (run.outcome(), run.is_held)) {
                    Some((Outcome::Waiting, true)) => "rebuilt",
                    Some((Outcome::Waiting, false)) => "in review",
                    Some((Outcome::Failed, _)) => "failed",
                    Some(_) => "under way",
                    None if journal.paused(name)?.is_some() => "paused, so release it by hand",
                    None => "not rebuilt yet",
                }
                ")"
            }
            "."
        }
    })
}

pub fn failures(view: &View, journal: &Journal, project: &ProjectStatus) -> Result<Markup> {
    let is_failed_move = |it: &&Report| it.kind != Kind::Release && it.outcome == Outcome::Failed;
    Ok(html! {
        @if let Some(setback) = &project.failure {
            @let report = journal.existing_run(setback.run)?;
            @let first = report.error.as_ref().and_then(|failure| failure.first_error.first());
            div.notice.bad.failure {
                (Mark::Bad.icon())
                div {
                    p {
                        strong { "Failed in " (setback.step) ": " } (parts::one_line(&setback.message, MESSAGE))
                        " · " (view.run(setback.run))
                    }
                    @if let Some(line) = first { p { code { (text::line(line, MESSAGE)) } } }
                    @if report.outcome == Outcome::Failed { (advice(view, journal, &report)?) }
                }
            }
        }
        @if let Some(report @ Report { version: Some(version), error: Some(error), .. }) = project.latest().filter(is_failed_move) {
            div.notice.warn.refused {
                (Mark::Warning.icon())
                div {
                    p {
                        strong { "The " (report.kind.noun()) " of " (view.version(&project.name, version))
                            @if report.kind == Kind::Promote { " to " } @else { " from " } (report.channel) " has failed: " }
                        (parts::one_line(&error.message, MESSAGE))
                    }
                    (advice(view, journal, report)?)
                }
            }
        }
    })
}

/// Nothing for a run that needs no help.
pub fn advice(view: &View, journal: &Journal, report: &Report) -> Result<Markup> {
    let id = report.run.unwrap_or_default();
    let run = journal.load(id)?;
    let again = requests::command_of(&run);
    let is_break = preparing::can_be_accepted(journal, &run)?;
    let needs_fix =
        report.outcome == Outcome::Failed && report.error.as_ref().is_some_and(|it| !it.transient);
    let has_button = needs_fix && report.kind == Kind::Release && view.operator().is_some();
    let words = match report.outcome {
        // An operator has the button.
        _ if is_break && view.operator().is_some() => String::new(),
        _ if is_break => {
            let here = if view.has_operators() {
                " Operators can sign in and accept it here."
            } else {
                ""
            };
            format!("If the break is meant, `{again} --accept-abi-break` lets it through.{here}")
        }
        Outcome::Waiting if run.is_held => String::new(),
        Outcome::Waiting => {
            format!("It goes on once the review has landed. `debwright cancel {id}` gives it up.")
        }
        Outcome::Running => String::new(),
        _ if has_button && report.resumable => {
            format!("Once the cause is fixed, release {} again.", report.project)
        }
        _ if needs_fix && (report.resumable || report.kind != Kind::Release) => {
            format!("Once the cause is fixed, `{again}` tries again.")
        }
        _ if report.resumable => format!("`{again}` will resume this run."),
        _ => String::new(),
    };
    Ok(html! {
        @if !words.is_empty() { p.advice { (prose(&words)) } }
        @if !report.awaits_rebuild_of.is_empty() { (awaited(view, journal, report)?) }
        div.buttons {
            @if is_break { (view.button("Accept the break…", &Action::accept(id))) }
            @if cancel::why_not_cancel(&view.config, journal, &run)?.is_none() {
                (view.button(&format!("Cancel run {id}…"), &Action::Cancel { run: id }))
            }
        }
    })
}
