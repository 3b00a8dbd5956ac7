//! How a project is doing, and what helps a run that has stopped.

use anyhow::Result;
use maud::{Markup, html};

use super::parts::{self, Mark, prose};
use super::view::View;
use crate::control::action::Action;
use crate::control::preparing;
use crate::control::status::ProjectStatus;
use crate::journal::Journal;
use crate::model::{Kind, Outcome, Report};
use crate::notes::plain;
use crate::release;

const MESSAGE: usize = 240;

/// A release's failure comes first and stays, whatever has run since.
pub fn badges(project: &ProjectStatus) -> Markup {
    let is_that_failure =
        |last: &&Report| last.kind == Kind::Release && last.outcome == Outcome::Failed;
    html! {
        @if project.failure.is_some() { (parts::badge(Kind::Release, Outcome::Failed)) }
        @if let Some(last) = project.latest().filter(|it| project.failure.is_none() || !is_that_failure(it)) {
            (parts::badge(last.kind, last.outcome))
        }
    }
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
                        strong { "Failed in " (setback.step) ": " } (prose(&plain::line(&setback.message, MESSAGE)))
                        " · " (view.run(setback.run))
                    }
                    @if let Some(line) = first { p { code { (plain::line(line, MESSAGE)) } } }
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
                        (prose(&plain::line(&error.message, MESSAGE)))
                    }
                    (advice(view, journal, report)?)
                }
            }
        }
    })
}

/// Nothing for a run that needs no help.
pub fn advice(view: &View, journal: &Journal, report: &Report) -> Result<Markup> {
    let (id, project, channel) = (report.run.unwrap_or_default(), &report.project, &report.channel);
    let run = journal.load(id)?;
    let version = report.version.as_ref().map(ToString::to_string).unwrap_or_default();
    let again = match report.kind {
        Kind::Release => format!("debwright release {project}"),
        Kind::Promote if run.group.is_some() => {
            format!("debwright promote {version} --project {project} --to {channel} --with-needs")
        }
        Kind::Promote => format!("debwright promote {version} --project {project} --to {channel}"),
        Kind::Rollback => {
            format!("debwright rollback {version} --project {project} --channel {channel}")
        }
    };
    let is_break = preparing::can_be_accepted(journal, &run)?;
    let needs_mending =
        report.outcome == Outcome::Failed && report.error.as_ref().is_some_and(|it| !it.transient);
    let words = match report.outcome {
        _ if is_break => {
            format!("If the break is meant, `{again} --accept-abi-break` lets it through.")
        }
        Outcome::Waiting => {
            format!("It goes on once the review has landed. `debwright cancel {id}` gives it up.")
        }
        Outcome::Running => String::new(),
        _ if needs_mending && (report.resumable || report.kind != Kind::Release) => {
            format!("Once the cause is mended, `{again}` tries again.")
        }
        _ if report.resumable => format!("`{again}` will resume this run."),
        _ => String::new(),
    };
    Ok(html! {
        @if !words.is_empty() { p.advice { (prose(&words)) } }
        div.buttons {
            @if is_break { (view.button("Accept the break…", &Action::AcceptAbiBreak { run: id, findings: None, source: None })) }
            @if release::why_not_cancel(&view.config, journal, &run)?.is_none() {
                (view.button(&format!("Cancel run {id}…"), &Action::Cancel { run: id }))
            }
        }
    })
}
