//! Carrying out an operator's action, and keeping its record up to date.

use std::sync::atomic::{AtomicI64, Ordering};

use anyhow::{Result, ensure};

use super::action::{Conflict, Prepared};
use super::answer::Answer;
use super::command::{Command, ReleaseArgs};
use super::execute::execute;
use super::preparing::release_args;
use crate::base::error::describe;
use crate::base::stop::Stopped;
use crate::journal::{ActionState, Journal};
use crate::model::{Outcome, ProjectName, Report};
use crate::notes::Notes;
use crate::release::{Progress, Session};

/// What `release --dry-run` says.
pub fn plan(session: Session, project: &ProjectName, force: bool) -> Result<(Report, Notes)> {
    let args = ReleaseArgs { dry_run: true, ..release_args(project, force) };
    match execute(Command::Release(args), session)? {
        Answer::Released { report, notes, .. } => Ok((report, notes)),
        _ => anyhow::bail!("the dry run has made no plan"),
    }
}

/// A release that names its commit asks the remote first.
fn command_if_current(session: Session, prepared: Prepared) -> Result<Command> {
    let (Some(force), Some(shown)) = (prepared.release(), prepared.request.source()) else {
        return Ok(prepared.command);
    };
    if let Some(now) = plan(session, &prepared.project, force)?.0.source_commit {
        ensure!(
            now == shown,
            Conflict(format!(
                "nothing was done, since it would now build {now:.10} and not {shown:.10}; look at it again"
            ))
        );
    }
    // The dry run may have waited for another run.
    let journal = Journal::open(&session.config.state)?;
    Ok(prepared.request.prepare(session.config, &journal)?.command)
}

/// The command's failure goes on record. An error means that the record could not be written.
pub fn carry_out(session: Session, id: i64, prepared: Prepared) -> Result<()> {
    let journal = || Journal::open(&session.config.state);
    let begun = AtomicI64::new(0);
    let progress = |progress: Progress| {
        match if let Progress::Of(_, inner) = &progress { &**inner } else { &progress } {
            Progress::Run { run, .. } => begun.store(*run, Ordering::Relaxed),
            // A run is announced inside a transaction, which another writer would wait for in vain.
            Progress::Started(_) => {
                if let run @ 1.. = begun.swap(0, Ordering::Relaxed) {
                    // The end names the run again.
                    let _ = journal().and_then(|journal| journal.set_action_run(id, run));
                }
            }
            _ => {}
        }
        (session.progress)(progress);
    };
    let is_cancel = matches!(prepared.command, Command::Cancel(_));
    let answer = command_if_current(session, prepared)
        .and_then(|command| execute(command, Session { progress: &progress, ..session }));

    let journal = journal()?;
    let report = match answer {
        Ok(
            Answer::Released { report, .. } | Answer::Cancelled(report) | Answer::Promoted(report),
        ) => report,
        Ok(Answer::Several { subject: Some(report), .. }) => report,
        Ok(Answer::RolledBack { done, .. }) => done.report,
        Ok(_) => return journal.end_action(id, ActionState::Done, "done"),
        Err(error) if error.is::<Stopped>() => {
            return journal.end_action(id, ActionState::Interrupted, &describe(&error));
        }
        Err(error) => return journal.end_action(id, ActionState::Failed, &describe(&error)),
    };
    let outcome = report.outcome.as_str().replace('_', " ");
    let (state, message) = match (report.outcome, report.error.filter(|_| !is_cancel)) {
        (Outcome::Interrupted, _) => (ActionState::Interrupted, outcome),
        (Outcome::Cancelled, _) if !is_cancel => (ActionState::Failed, outcome),
        (_, Some(failure)) => (ActionState::Failed, failure.message),
        (_, None) => (ActionState::Done, outcome),
    };
    journal.transaction(|| {
        report.run.map_or(Ok(()), |run| journal.set_action_run(id, run))?;
        journal.end_action(id, state, &message)
    })
}
