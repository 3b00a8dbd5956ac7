//! Confirming an operator's action, carrying it out, and keeping its record up to date.

use std::sync::atomic::{AtomicI64, Ordering};

use anyhow::{Result, ensure};
use debwright_base::error::{Diagnostic, describe};
use debwright_base::stop::Stopped;
use debwright_engine::channels::{promotion, rollback};
use debwright_engine::journal::{ActionRecord, ActionState, Journal};
use debwright_engine::session::{Progress, Session};
use debwright_model::{Outcome, Report};

use super::action::{Prepared, Request, Work};
use super::answer::Answer;
use super::command::Command;
use super::execute::execute;
use super::preparing::is_busy;
use super::preview::dry_run;

pub enum Confirmed {
    /// It is on record under this id, and has to be carried out.
    New(i64, Box<Prepared>),
    /// The same form was sent before, or the same action is under way.
    Repeated(ActionRecord),
}

/// Plans the action again, and puts it on record if that plan is the one that was shown. `form` is
/// the id of the confirmation page, if it comes from one.
pub fn confirm(
    session: Session,
    operator: &str,
    request: &Request,
    form: Option<&str>,
) -> Result<Confirmed> {
    let journal = Journal::open(&session.config.state)?;
    let sent_before = || form.map_or(Ok(None), |form| journal.action_of_form(form));
    if let Some(record) = sent_before()? {
        return Ok(Confirmed::Repeated(record));
    }
    let prepare = || {
        let prepared = request.action.prepare(session, &journal)?;
        ensure!(
            request.digest.is_none() || request.digest == prepared.request.digest,
            Diagnostic::conflict(
                "nothing was done, since the plan has changed since its preview; look at it again"
            )
        );
        // A page can show the new plan at once. The API answers without waiting for the remote.
        if form.is_some() && !is_busy(session.config, &prepared.project) {
            check_source(session, &prepared)?;
        }
        Ok(prepared)
    };
    let prepared = prepare();
    journal.transaction(|| {
        // The first click of two may have changed the plan meanwhile.
        if let Some(record) = sent_before()? {
            return Ok(Confirmed::Repeated(record));
        }
        let prepared = prepared?;
        let action = serde_json::to_value(&prepared.request.action)?;
        if let Some(twin) = journal.running_action(&action)? {
            return Ok(Confirmed::Repeated(twin));
        }
        let id = journal.add_action(operator, &prepared.project, &action, &prepared.title, form)?;
        Ok(Confirmed::New(id, Box::new(prepared)))
    })
}

/// A release that names its commit asks the remote first.
fn check_source(session: Session, prepared: &Prepared) -> Result<()> {
    let (Work::Release(args), Some(shown)) = (&prepared.work, prepared.request.action.source())
    else {
        return Ok(());
    };
    if let Some(now) = dry_run(session, &prepared.project, args.force)?.0.source_commit {
        ensure!(
            now == shown,
            Diagnostic::conflict(format!(
                "nothing was done, since it would now build {now:.10} and not {shown:.10}; look at it again"
            ))
        );
    }
    Ok(())
}

/// Returns the reports of its runs, with that of the named project last.
fn perform(session: Session, prepared: Prepared) -> Result<Vec<Report>> {
    if prepared.request.action.source().is_some() {
        check_source(session, &prepared)?;
        // The dry run may have waited for another run, which has taken a number.
        prepared.request.action.prepare(session, &Journal::open(&session.config.state)?)?;
    }
    let command = match prepared.work {
        Work::Promotion(request, plan) => {
            return promotion::promote(session, &request, Some(&plan.shown()));
        }
        Work::Rollback(request, plan) => {
            let done = rollback::rollback(session, &request, Some(&plan.shown()))?;
            return Ok(if done.runs.is_empty() { vec![done.report] } else { done.runs });
        }
        Work::Release(args) => Command::Release(args),
        Work::Other(command) => command,
    };
    Ok(match execute(command, session)? {
        Answer::Released { report, .. } | Answer::Cancelled(report) => vec![report],
        _ => Vec::new(),
    })
}

/// The action's failure goes on record. An error means that the record could not be written.
pub fn carry_out(session: Session, id: i64, prepared: Prepared) -> Result<()> {
    let journal = || Journal::open(&session.config.state);
    let (subject, begun) = (prepared.project.clone(), AtomicI64::new(0));
    let progress = |progress: Progress| {
        match if let Progress::Of(_, inner) = &progress { &**inner } else { &progress } {
            Progress::Run { project, run } if *project == subject => {
                begun.store(*run, Ordering::Relaxed);
            }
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
    let is_cancel = matches!(prepared.work, Work::Other(Command::Cancel(_)));
    let performed = perform(Session { progress: &progress, ..session }, prepared);
    let journal = journal()?;
    let reports = match performed {
        Ok(reports) => reports,
        Err(error) => {
            let state =
                if error.is::<Stopped>() { ActionState::Interrupted } else { ActionState::Failed };
            return journal.end_action(id, state, &describe(&error));
        }
    };
    // A run that has failed says more than the others of its change, which it has taken along.
    let report =
        reports.into_iter().max_by_key(|report| (report.error.is_some(), report.run.is_some()));
    let Some(report) = report else { return journal.end_action(id, ActionState::Done, "done") };
    let outcome = report.outcome.as_str().replace('_', " ");
    let (state, message) = match (report.outcome, report.error) {
        (Outcome::Interrupted, _) => (ActionState::Interrupted, outcome),
        _ if is_cancel => (ActionState::Done, outcome),
        (Outcome::Cancelled, _) => (ActionState::Failed, outcome),
        (_, Some(failure)) => (ActionState::Failed, failure.message),
        (_, None) => (ActionState::Done, outcome),
    };
    journal.transaction(|| {
        report.run.map_or(Ok(()), |run| journal.set_action_run(id, run))?;
        journal.end_action(id, state, &message)
    })
}
