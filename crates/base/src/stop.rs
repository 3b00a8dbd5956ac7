//! The request to stop, shared between whoever asks (a signal, `cancel`) and the work in progress.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

/// How often blocking code looks at its [`Stop`].
pub const POLL: Duration = Duration::from_millis(50);

/// Between SIGTERM and SIGKILL: enough for git to remove its lock files.
pub const GRACE: Duration = Duration::from_secs(2);

/// Why work was stopped; also the error that stopped work returns.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Stopped {
    /// Ctrl-C, or a caller that went away. The run can be finished later.
    #[error("stopped by the caller")]
    Interrupt = 1,
    /// The daemon is shutting down. The run goes on at its next start.
    #[error("stopped because the daemon is shutting down")]
    Shutdown = 2,
    /// `debwright cancel`. The run ends.
    #[error("cancelled")]
    Cancel = 3,
}

#[derive(Debug, Clone, Default)]
pub struct Stop {
    state: Arc<AtomicUsize>,
    ancestors: Vec<Arc<AtomicUsize>>,
}

impl Stop {
    /// A stop that Ctrl-C, SIGTERM and a closed terminal request. A second signal ends the process.
    pub fn on_signals() -> std::io::Result<Self> {
        let stop = Self::default();
        let signalled = Arc::default();
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            signal_hook::flag::register_conditional_default(signal, Arc::clone(&signalled))?;
            signal_hook::flag::register(signal, Arc::clone(&signalled))?;
            signal_hook::flag::register_usize(
                signal,
                stop.state.clone(),
                Stopped::Interrupt as usize,
            )?;
        }
        Ok(stop)
    }

    /// A stop that follows this one, and whose own requests do not reach back.
    pub fn child(&self) -> Self {
        let ancestors = self.ancestors.iter().chain([&self.state]).cloned().collect();
        Self { state: Arc::default(), ancestors }
    }

    pub fn request(&self, why: Stopped) {
        self.state.fetch_max(why as usize, Ordering::SeqCst);
    }

    pub fn check(&self) -> Result<(), Stopped> {
        let states = self.ancestors.iter().chain([&self.state]);
        match states.map(|state| state.load(Ordering::SeqCst)).max().unwrap_or_default() {
            0 => Ok(()),
            1 => Err(Stopped::Interrupt),
            2 => Err(Stopped::Shutdown),
            _ => Err(Stopped::Cancel),
        }
    }

    /// Sleeps, unless a stop is requested meanwhile.
    pub fn sleep(&self, duration: Duration) -> Result<(), Stopped> {
        let start = Instant::now();
        while let Some(left) = duration.checked_sub(start.elapsed()) {
            self.check()?;
            std::thread::sleep(left.min(POLL));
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
        let (left, right) = (top.child(), top.child());
        let below = right.child();
        left.request(Stopped::Cancel);
        assert_eq!([top.check(), below.check()], [Ok(()); 2]);
        top.request(Stopped::Shutdown);
        assert_eq!(below.check(), Err(Stopped::Shutdown));
    }
}
