//! Noticing a request to cancel. It comes through the journal, so it reaches a run in any process.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use debwright_base::stop::Stopped;
use debwright_model::RunId;

use crate::journal::Journal;
use crate::session::Session;

/// Does `work`, and turns a request to cancel the run into a stop meanwhile.
pub fn for_cancel<T>(session: Session, run: Option<RunId>, work: impl FnOnce() -> T) -> T {
    let Some(run) = run else { return work() };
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
