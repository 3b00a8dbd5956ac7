//! What the daemon's threads share.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use debwright_base::stop::{Stop, Stopped};
use debwright_engine::notify::Dispatcher;
use debwright_engine::release::options::Options;
use debwright_engine::stacks::scheduler::StackScheduler;
use debwright_model::ProjectName;
use debwright_model::config::Config;

use super::activity::Activity;
use super::memory;

/// How long work gets to stop. What is left then is finished at the next start, like any crash.
const SHUTDOWN: Duration = Duration::from_secs(10);

pub struct Daemon {
    pub config: Mutex<Arc<Config>>,
    pub courier: Mutex<Option<Dispatcher>>,
    pub queues: Mutex<Queues>,
    /// A project that waits long for its next retry is not pending there, so it holds up no dependant.
    pub stack_scheduler: StackScheduler,
    pub threads: Mutex<Threads>,
    pub activity: Mutex<Activity>,
}

#[derive(Default)]
pub struct Threads {
    pub stops: BTreeMap<u64, Stop>,
    pub started: u64,
    pub closing: bool,
}

/// A panic in one project's thread must not take the others with it.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Default)]
pub struct Queues {
    /// A project is listed while its thread lives, with the one call that waits, if any.
    pub waiting: BTreeMap<ProjectName, Option<Options>>,

    pub next_start: Option<Instant>,
}

impl Daemon {
    /// Work keeps the config that it started with.
    pub fn config(&self) -> Arc<Config> {
        locked(&self.config).clone()
    }

    pub fn wake_courier(&self) {
        locked(&self.courier).iter().for_each(Dispatcher::wake);
    }

    /// Runs blocking work on a thread of its own, and stops it at shutdown.
    pub fn spawn(
        self: &Arc<Self>,
        work: impl FnOnce(&Arc<Self>, &Stop) + Send + 'static,
    ) -> Result<()> {
        struct Registered(Arc<Daemon>, u64);
        impl Drop for Registered {
            fn drop(&mut self) {
                locked(&self.0.threads).stops.remove(&self.1);
            }
        }
        let stop = Stop::default();
        let mut threads = locked(&self.threads);
        ensure!(!threads.closing, Stopped::Shutdown);
        threads.started += 1;
        let registered = Registered(self.clone(), threads.started);
        threads.stops.insert(registered.1, stop.clone());
        drop(threads);
        std::thread::Builder::new().spawn(move || {
            let registered = registered;
            work(&registered.0, &stop);
            memory::give_back();
        })?;
        Ok(())
    }

    pub fn stop_all(&self) {
        let mut threads = locked(&self.threads);
        threads.closing = true;
        threads.stops.values().for_each(|stop| stop.request(Stopped::Shutdown));
        drop(threads);
        let asked = Instant::now();
        while !locked(&self.threads).stops.is_empty() && asked.elapsed() < SHUTDOWN {
            std::thread::sleep(Duration::from_millis(10));
        }
        let courier = locked(&self.courier).take();
        drop(courier);
    }
}
