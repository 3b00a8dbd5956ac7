//! The state that the daemon's threads share.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use debwright_base::stop::{Stop, Stopped};
use debwright_engine::notify::Dispatcher;
use debwright_engine::release::options::Options;
use debwright_engine::stacks::scheduler::StackScheduler;
use debwright_model::config::Config;
use debwright_model::{Channel, ReleaseLine};
use jiff::Timestamp;

use super::activity::Activity;
use super::memory;

/// How long work gets to stop. The next start finishes whatever is left, as after a crash.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);

/// The state of a running daemon.
pub struct Daemon {
    pub config: Mutex<Arc<Config>>,
    /// Delivers notifications. It is `None` after the shutdown.
    pub dispatcher: Mutex<Option<Dispatcher>>,
    pub queues: Mutex<Queues>,
    /// Makes projects wait for their dependencies. A project whose next retry is far off does not
    /// count as pending there, so it does not hold up its dependants.
    pub stack_scheduler: StackScheduler,
    pub threads: Mutex<Threads>,
    pub activity: Mutex<Activity>,
}

/// The threads that [`Daemon::spawn`] has started.
#[derive(Default)]
pub struct Threads {
    /// The stop signal of each running thread, by the thread's id.
    stops: BTreeMap<u64, Stop>,
    last_id: u64,
    is_shutting_down: bool,
}

/// Locks a mutex and ignores poisoning, so that a panic in one project's thread does not bring down
/// the other threads.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The queued releases and promotions.
#[derive(Default)]
pub struct Queues {
    /// A release line has an entry for as long as its worker runs. The value is the request that is
    /// waiting, if any.
    pub waiting: BTreeMap<ReleaseLine, Option<Options>>,
    /// The same for each channel's scheduled promotions. The value is the time that has come due.
    pub promotions: BTreeMap<Channel, Option<Timestamp>>,
    /// The earliest time at which the next worker may start.
    pub next_start: Option<Instant>,
}

/// Removes a thread from [`Threads`] when the thread ends, also after a panic.
struct Registration {
    daemon: Arc<Daemon>,
    id: u64,
}

impl Drop for Registration {
    fn drop(&mut self) {
        locked(&self.daemon.threads).stops.remove(&self.id);
    }
}

impl Daemon {
    /// Returns the current config. Work that is under way keeps the config that it started with.
    pub fn config(&self) -> Arc<Config> {
        locked(&self.config).clone()
    }

    /// Makes the dispatcher look for new notifications.
    pub fn wake_dispatcher(&self) {
        if let Some(dispatcher) = &*locked(&self.dispatcher) {
            dispatcher.wake();
        }
    }

    /// Runs blocking work on a thread of its own, and stops it at shutdown.
    pub fn spawn(
        self: &Arc<Self>,
        work: impl FnOnce(&Arc<Self>, &Stop) + Send + 'static,
    ) -> Result<()> {
        let stop = Stop::default();
        let mut threads = locked(&self.threads);
        ensure!(!threads.is_shutting_down, Stopped::Shutdown);
        threads.last_id += 1;
        let registration = Registration { daemon: self.clone(), id: threads.last_id };
        threads.stops.insert(registration.id, stop.clone());
        drop(threads);

        thread::Builder::new().spawn(move || {
            let registration = registration;
            work(&registration.daemon, &stop);
            memory::release_free_memory();
        })?;
        Ok(())
    }

    /// Asks every thread to stop, waits a limited time for them, and then stops the dispatcher.
    pub fn stop_all(&self) {
        let mut threads = locked(&self.threads);
        threads.is_shutting_down = true;
        for stop in threads.stops.values() {
            stop.request(Stopped::Shutdown);
        }
        drop(threads);

        let started = Instant::now();
        while !locked(&self.threads).stops.is_empty() && started.elapsed() < SHUTDOWN_TIMEOUT {
            thread::sleep(Duration::from_millis(10));
        }

        let dispatcher = locked(&self.dispatcher).take();
        drop(dispatcher);
    }
}
