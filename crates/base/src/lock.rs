//! File locks, and bounded waits for resources that another process has locked.

use std::fmt::Display;
use std::fs::{File, OpenOptions, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::error::Diagnostic;
use crate::fs::{create_dir, parent};
use crate::stop::{POLL, Stop};

/// An exclusive lock on a file. The kernel releases the lock when the process exits, so a lock is
/// never stale.
#[derive(Debug)]
pub struct Lock(File);

impl Lock {
    /// Acquires the lock without waiting. Returns `None` if the file is already locked.
    pub fn try_acquire(path: &Path) -> Result<Option<Self>> {
        create_dir(parent(path), 0o700)?;
        let context = || format!("cannot lock {}", path.display());
        let mut options = OpenOptions::new();
        options.create(true).append(true).mode(0o600);
        let file = options.open(path).with_context(context)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).with_context(context),
        }
    }

    /// Waits for the lock. Calls `on_wait` once if the lock is not available immediately.
    pub fn acquire(path: &Path, stop: &Stop, on_wait: impl FnOnce()) -> Result<Self> {
        let mut on_wait = Some(on_wait);
        let wait = Wait::for_holder();
        loop {
            if let Some(lock) = Self::try_acquire(path)? {
                return Ok(lock);
            }
            if let Some(on_wait) = on_wait.take() {
                on_wait();
            }
            wait.pause(stop, format_args!("the process that holds {}", path.display()))?;
        }
    }

    /// Returns whether the file is locked. Does not create or write the file.
    pub fn is_held(path: &Path) -> bool {
        File::open(path).is_ok_and(|file| match file.try_lock_shared() {
            Ok(()) => file.unlock().is_err(),
            Err(_) => true,
        })
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing the file is not enough, because a child that another thread is starting shares
        // the descriptor.
        let _ = self.0.unlock();
    }
}

/// A time-limited wait for a resource that another process is using, such as a lock.
pub struct Wait {
    began: Instant,
    limit: Duration,
}

impl Wait {
    /// Starts a wait for the holder of a lock. The holder has its own timeouts, of which the
    /// longest is a day in a cluster's queue, so this limit is only reached if the holder is
    /// frozen.
    pub fn for_holder() -> Self {
        Self::at_most(Duration::from_hours(48))
    }

    pub fn at_most(limit: Duration) -> Self {
        Self { began: Instant::now(), limit }
    }

    /// Sleeps until the next poll. Fails once the limit has passed.
    pub fn pause(&self, stop: &Stop, subject: impl Display) -> Result<()> {
        let limit = humantime::format_duration(self.limit);
        ensure!(
            self.began.elapsed() < self.limit,
            Diagnostic::transient(format!("gave up after waiting {limit} for {subject}"))
        );
        Ok(stop.sleep(POLL)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::ErrorExt;

    #[test]
    fn a_wait_ends_with_a_transient_error_at_its_limit() {
        let error = Wait::at_most(Duration::ZERO).pause(&Stop::default(), "the lock").unwrap_err();
        assert!(error.is_transient() && error.to_string().ends_with("for the lock"));
    }
}
