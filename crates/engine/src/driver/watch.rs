//! Notices a request to cancel a run. The request is stored in the journal, so it reaches a run in
//! any process.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use debwright_base::stop::Stopped;
use debwright_model::RunId;

use crate::journal::Journal;
use crate::session::Session;

/// Calls `work`. Meanwhile, a request to cancel the run triggers the session's stop signal.
pub(crate) fn for_cancel<T>(session: Session, run: Option<RunId>, work: impl FnOnce() -> T) -> T {
    let Some(run) = run else { return work() };
    let (sender, receiver) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let mut journal = None;
            while receiver.recv_timeout(Duration::from_millis(200))
                == Err(RecvTimeoutError::Timeout)
            {
                journal = journal.or_else(|| Journal::open(&session.config.state).ok());
                if let Some(journal) = &journal
                    && journal.cancel_requested(run).unwrap_or(false)
                {
                    session.stop.request(Stopped::Cancel);
                }
            }
        });
        // Dropping the sender ends the watcher thread, even if `work` panics.
        let _sender = sender;
        work()
    })
}
