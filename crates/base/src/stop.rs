//! Cooperative cancellation. A signal or `debwright cancel` requests a stop, and the work in
//! progress polls for the request.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::flag;

/// How often blocking code checks its [`Stop`].
pub const POLL: Duration = Duration::from_millis(50);

/// The delay between SIGTERM and SIGKILL. It is long enough for git to remove its lock files.
pub const GRACE: Duration = Duration::from_secs(2);

/// The reason for a stop. This is also the error that the stopped work returns.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Stopped {
    /// The user pressed Ctrl-C, or the caller went away. The run can be finished later.
    #[error("stopped by the caller")]
    Interrupt = 1,
    /// The daemon is shutting down. The run resumes when the daemon next starts.
    #[error("stopped because the daemon is shutting down")]
    Shutdown = 2,
    /// The user ran `debwright cancel`. The run ends.
    #[error("cancelled")]
    Cancel = 3,
}

/// A cancellation token. Clones share their state.
#[derive(Debug, Clone, Default)]
pub struct Stop {
    state: Arc<AtomicUsize>,
    ancestors: Vec<Arc<AtomicUsize>>,
}

impl Stop {
    /// Returns a token that is stopped by Ctrl-C, SIGTERM or a closed terminal. A second signal
    /// kills the process.
    pub fn on_signals() -> std::io::Result<Self> {
        let stop = Self::default();
        let signalled = Arc::default();
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            flag::register_conditional_default(signal, Arc::clone(&signalled))?;
            flag::register(signal, Arc::clone(&signalled))?;
            flag::register_usize(signal, stop.state.clone(), Stopped::Interrupt as usize)?;
        }
        Ok(stop)
    }

    /// Returns a token that stops when `self` does. Stopping the child does not affect `self`.
    pub fn child(&self) -> Self {
        let ancestors = self.ancestors.iter().chain([&self.state]).cloned().collect();
        Self { state: Arc::default(), ancestors }
    }

    /// Requests a stop. Among several requests, the reason with the highest value wins.
    pub fn request(&self, reason: Stopped) {
        self.state.fetch_max(reason as usize, Ordering::SeqCst);
    }

    /// Fails if a stop has been requested on this token or on an ancestor.
    pub fn check(&self) -> Result<(), Stopped> {
        let states = self.ancestors.iter().chain([&self.state]);
        match states.map(|state| state.load(Ordering::SeqCst)).max().unwrap_or_default() {
            0 => Ok(()),
            1 => Err(Stopped::Interrupt),
            2 => Err(Stopped::Shutdown),
            _ => Err(Stopped::Cancel),
        }
    }

    /// Sleeps for `duration`, and fails early if a stop is requested.
    pub fn sleep(&self, duration: Duration) -> Result<(), Stopped> {
        let start = Instant::now();
        while let Some(remaining) = duration.checked_sub(start.elapsed()) {
            self.check()?;
            std::thread::sleep(remaining.min(POLL));
        }
        self.check()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stop_reaches_all_descendants_and_no_sibling() {
        let top = Stop::default();
        let left = top.child();
        let right = top.child();
        let grandchild = right.child();
        left.request(Stopped::Cancel);
        assert_eq!([top.check(), grandchild.check()], [Ok(()); 2]);
        top.request(Stopped::Shutdown);
        assert_eq!(grandchild.check(), Err(Stopped::Shutdown));
    }
}
