//! Ending a run on request. The request goes through the journal, so it reaches the run in
//! whichever process it is.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Result, ensure};

use super::progress::Session;
use crate::base::clock::now;
use crate::base::fs::Lock;
use crate::base::stop::{POLL, Stopped};
use crate::journal::{self, Journal};
use crate::model::{Outcome, Report, RunId, Step};
use crate::notify::{self, EventType};

/// Returns once the run has ended.
pub fn cancel(session: Session, run: RunId) -> Result<Report> {
    let journal = Journal::open(&session.config.state)?;
    let project = journal.transaction(|| {
        let report = journal.existing_run(run)?;
        ensure!(report.resumable, "run {run} has already ended: {}", report.outcome);
        ensure!(
            journal.reached(run)? < Some(Step::Verify),
            "run {run} has verified packages, so it only goes forward: finish it with `debwright release {}`, then `debwright rollback` if you must",
            report.project
        );
        journal.request_cancel(run)?;
        Ok(report.project)
    })?;
    loop {
        let lock = Lock::try_acquire(&session.config.state.project_lock(&project))?;
        let mut report = journal.existing_run(run)?;
        if report.resumable && lock.is_some() {
            (report.outcome, report.resumable, report.finished_at) =
                (Outcome::Cancelled, false, Some(now()));
            journal.transaction(|| {
                journal.save(&mut report)?;
                notify::record(&journal, session.config, EventType::Failed, &report)
            })?;
        }
        if !report.resumable {
            return Ok(report);
        }
        session.stop.sleep(POLL)?;
    }
}

/// Does `work`, and turns a request to cancel the run into a stop meanwhile.
pub(super) fn watching<T>(session: Session, run: RunId, work: impl FnOnce() -> T) -> T {
    let (working, done) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let mut journal = None;
            while done.recv_timeout(Duration::from_millis(200)) == Err(RecvTimeoutError::Timeout) {
                journal = journal.or_else(|| Journal::open(&session.config.state).ok());
                if journal
                    .as_ref()
                    .is_some_and(|journal| journal.cancel_requested(run).unwrap_or(false))
                {
                    session.stop.request(Stopped::Cancel);
                }
            }
        });
        let _working = working;
        work()
    })
}
