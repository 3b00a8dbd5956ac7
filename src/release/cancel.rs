//! Ending a run on request, in whichever process it is.

use anyhow::{Result, ensure};

use super::driver::Driver;
use super::facts::Task;
use super::options::Options;
use super::session::Session;
use super::work::Work;
use crate::base::fs::Lock;
use crate::base::stop::POLL;
use crate::journal::Journal;
use crate::model::{Outcome, Report, RunId, Step, Trigger};

/// Returns once the run has ended.
pub fn cancel(session: Session, id: RunId) -> Result<Report> {
    let journal = Journal::open(&session.config.state)?;
    let project = journal.transaction(|| {
        let run = journal.load(id)?;
        ensure!(run.is_open(), "run {id} has already ended: {}", run.outcome());
        let can_go_forward = run.outcome() != Outcome::Failed && session.config.projects.contains_key(&run.project);
        ensure!(
            journal.reached(id)? < Some(Step::Verify) || !can_go_forward,
            "run {id} has verified packages or has changed its channel, so it only goes forward: finish it with `debwright release {}`, then `debwright rollback` if you must",
            run.project
        );
        journal.request_cancel(id)?;
        Ok(run.project)
    })?;
    loop {
        let lock = Lock::try_acquire(&session.config.state.project_lock(&project))?;
        let run = journal.load(id)?;
        if !run.is_open() {
            return journal.report(run);
        }
        if lock.is_some() {
            let task = Task::of(run.kind);
            let work = Work::new(session, &journal, run, Options::plain(Trigger::Manual))?;
            return Ok(Driver::new(task, work, None)?.drive()?.report);
        }
        session.stop.sleep(POLL)?;
    }
}
