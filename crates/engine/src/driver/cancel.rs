//! Cancels a run, whichever process is driving it.

use std::time::Duration;

use anyhow::{Result, bail};
use debwright_base::error::Diagnostic;
use debwright_base::lock::{Lock, Wait};
use debwright_model::config::Config;
use debwright_model::{Kind, Outcome, Report, Run, RunId, Step};

use super::facts::RunMode;
use super::invocation::Invocation;
use super::record::RunRecord;
use crate::driver::Driver;
use crate::journal::Journal;
use crate::session::Session;
use crate::stacks::lock::StackLock;

/// Requests the cancellation of a run, and returns its report once it has ended.
pub fn cancel(session: Session, id: RunId) -> Result<Report> {
    let journal = Journal::open(&session.config.state)?;
    let project = journal.transaction(|| {
        let run = journal.load(id)?;
        if let Some(refusal) = reason_not_to_cancel(session.config, &journal, &run)? {
            bail!(refusal);
        }
        journal.request_cancel(id, session.caller)?;
        Ok(run.project)
    })?;

    let wait = Wait::at_most(Duration::from_mins(5));
    loop {
        let lock = Lock::try_acquire(&session.config.state.project_lock(&project))?;
        let run = journal.load(id)?;
        if !run.is_open() {
            return journal.report(run);
        }
        if lock.is_some() {
            // A dependant may be about to publish this run's release.
            let _stack_lock = StackLock::take(session, run.is_held.then_some(&run.project))?;
            let mode = RunMode::of(run.kind);
            let record = RunRecord::new(session, &journal, run)?;
            return Ok(Driver::new(record, Invocation::manual(mode), None)?.drive()?.report);
        }
        wait.pause(
            session.stop,
            format_args!("run {id} to end; it is cancelled as soon as its process responds"),
        )?;
    }
}

/// Returns the reason why the run cannot be cancelled, or `None` if it can be.
pub fn reason_not_to_cancel(
    config: &Config,
    journal: &Journal,
    run: &Run,
) -> Result<Option<Diagnostic>> {
    let id = run.id.unwrap_or_default();
    if !run.is_open() {
        return Ok(Some(format!("run {id} has already ended: {}", run.outcome()).into()));
    }
    let can_finish = ![Outcome::Failed, Outcome::Waiting].contains(&run.outcome())
        && config.line(&run.line()).is_ok();
    let is_too_late = journal.reached(id)? >= Some(Step::Verify) && can_finish;
    Ok(is_too_late.then(|| too_late_to_cancel(config, run)))
}

/// Describes a run that is too far along to be cancelled, and how to finish it.
fn too_late_to_cancel(config: &Config, run: &Run) -> Diagnostic {
    let Run { project, channel, .. } = run;
    let how_to_finish = match run.kind {
        _ if Lock::is_held(&config.state.project_lock(project)) => {
            "wait for the run to end".to_owned()
        }
        Kind::Release => format!("finish it with `{}`", run.line().release_command()),
        kind => format!("finish it by repeating the same `debwright {kind}` command"),
    };
    let refusal = |reason: &str| {
        let id = run.id.unwrap_or_default();
        Diagnostic::new(format!("run {id} can no longer be cancelled: {reason}"))
            .hint(how_to_finish)
    };
    match (run.kind, &run.subject.version) {
        (Kind::Release | Kind::Promote, Some(version)) => refusal("its packages are verified")
            .hint(format!(
                "to withdraw the packages afterwards, run `debwright rollback {version} \
                 --channel {channel} --project {project}`"
            )),
        _ => refusal("its release is already withdrawn"),
    }
}
