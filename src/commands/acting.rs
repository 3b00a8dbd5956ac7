//! Confirms an operator's action, carries it out, and keeps its journal record up to date.

use std::sync::atomic::{AtomicI64, Ordering};

use anyhow::{Result, ensure};
use debwright_base::error::Diagnostic;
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

/// The result of confirming an action.
pub enum Confirmed {
    /// The action has been recorded under this ID. The caller must pass it to [`carry_out`].
    New(i64, Box<Prepared>),
    /// The same form was submitted before, or the same action is already running.
    Repeated(Box<ActionRecord>),
}

/// Plans the action again, and records it if the plan is still the one that the operator saw.
///
/// `form` is the ID of the confirmation page that the request comes from, if any.
pub fn confirm(
    session: Session,
    operator: &str,
    request: &Request,
    form: Option<&str>,
) -> Result<Confirmed> {
    let journal = Journal::open(&session.config.state)?;
    let earlier_submission = || match form {
        Some(form) => journal.action_of_form(form),
        None => Ok(None),
    };
    if let Some(record) = earlier_submission()? {
        return Ok(Confirmed::Repeated(Box::new(record)));
    }

    let prepare = || {
        let prepared = request.action.prepare(session, &journal)?;
        ensure!(
            request.digest.is_none() || request.digest == prepared.request.digest,
            Diagnostic::conflict(
                "nothing was done, because the plan has changed since its preview"
            )
            .hint("review the new plan")
        );
        // Only a form waits for the remote here, because its page can show the new plan at once.
        // The API responds without waiting.
        if form.is_some() && !is_busy(session.config, &prepared.project) {
            check_source(session, &prepared)?;
        }
        Ok(prepared)
    };
    let prepared = prepare();

    journal.transaction(|| {
        // After a double click, the first request may have changed the plan in the meantime. So
        // look for that request before reporting an error from `prepare`.
        if let Some(record) = earlier_submission()? {
            return Ok(Confirmed::Repeated(Box::new(record)));
        }
        let prepared = prepared?;
        let action = serde_json::to_value(&prepared.request.action)?;
        if let Some(running) = journal.running_action(&action)? {
            return Ok(Confirmed::Repeated(Box::new(running)));
        }
        let id = journal.add_action(operator, &prepared.project, &action, &prepared.title, form)?;
        Ok(Confirmed::New(id, Box::new(prepared)))
    })
}

/// Fails if the action is a release that is pinned to a commit, and the remote has moved on.
fn check_source(session: Session, prepared: &Prepared) -> Result<()> {
    let Work::Release(args) = &prepared.work else { return Ok(()) };
    let Some(pinned) = prepared.request.action.source() else { return Ok(()) };
    let (plan, _notes) = dry_run(session, args)?;
    if let Some(current) = plan.source_commit {
        ensure!(
            current == pinned,
            Diagnostic::conflict(format!(
                "nothing was done, because the release would now build {current:.10} and not \
                 the confirmed commit {pinned:.10}"
            ))
            .hint("review the new plan")
        );
    }
    Ok(())
}

/// Executes the action and returns the reports of its runs. The named project's report is last.
fn perform(session: Session, prepared: Prepared) -> Result<Vec<Report>> {
    if prepared.request.action.source().is_some() {
        check_source(session, &prepared)?;
        // The dry run may have waited for another run, which may have used a build number.
        prepared.request.action.prepare(session, &Journal::open(&session.config.state)?)?;
    }
    let command = match prepared.work {
        Work::Promotion(request, plan) => {
            return promotion::promote(session, &request, Some(&plan.for_confirmation()));
        }
        Work::Rollback(request, plan) => {
            let done = rollback::rollback(session, &request, Some(&plan.for_confirmation()))?;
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

/// Carries out a confirmed action, and records how it has ended.
///
/// A failure of the action is recorded, not returned. An error means that the record could not be
/// written.
pub fn carry_out(session: Session, id: i64, prepared: Prepared) -> Result<()> {
    let open_journal = || Journal::open(&session.config.state);
    let subject = prepared.project.clone();
    // The ID of a run that has been announced but is not yet linked to the action, or 0.
    let announced_run = AtomicI64::new(0);
    let progress = |progress: Progress| {
        let event = if let Progress::Of(_, inner) = &progress { &**inner } else { &progress };
        match event {
            Progress::Run { project, run } if *project == subject => {
                announced_run.store(*run, Ordering::Relaxed);
            }
            // A run is announced inside a transaction, so a write from a second connection would
            // block at that point. Link the run once its first step has started.
            Progress::Started(_) => {
                let run = announced_run.swap(0, Ordering::Relaxed);
                if run > 0 {
                    // A failure is harmless, because the run is linked again when the action ends.
                    let _ = open_journal().and_then(|journal| journal.set_action_run(id, run));
                }
            }
            _ => {}
        }
        (session.progress)(progress);
    };

    let is_cancel = matches!(prepared.work, Work::Other(Command::Cancel(_)));
    let performed = perform(Session { progress: &progress, ..session }, prepared);

    let journal = open_journal()?;
    let reports = match performed {
        Ok(reports) => reports,
        Err(error) => {
            let state =
                if error.is::<Stopped>() { ActionState::Interrupted } else { ActionState::Failed };
            return journal.end_action(id, state, Diagnostic::of(&error));
        }
    };

    // Prefer a failed run, because its error explains why the other runs of the action have ended.
    let report =
        reports.into_iter().max_by_key(|report| (report.error.is_some(), report.run.is_some()));
    let Some(report) = report else { return journal.end_action(id, ActionState::Done, "done") };
    let outcome = Diagnostic::new(report.outcome.as_str().replace('_', " "));
    let (state, result) = match (report.outcome, report.error) {
        (Outcome::Interrupted, _) => (ActionState::Interrupted, outcome),
        _ if is_cancel => (ActionState::Done, outcome),
        (Outcome::Cancelled, _) => (ActionState::Failed, outcome),
        (_, Some(failure)) => (
            ActionState::Failed,
            Diagnostic { hints: failure.hints, ..Diagnostic::new(failure.message) },
        ),
        (_, None) => (ActionState::Done, outcome),
    };
    journal.transaction(|| {
        if let Some(run) = report.run {
            journal.set_action_run(id, run)?;
        }
        journal.end_action(id, state, result)
    })
}
