//! The service: fires schedules, serves the control socket and HTTP, and answers to signals and systemd.

mod memory;
mod observer;
mod scheduler;
pub mod socket;
mod systemd;
mod workers;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::spawn_blocking;

use crate::base::error::describe;
use crate::base::fs::Lock;
use crate::base::stop::{Stop, Stopped};
use crate::config::Config;
use crate::journal::{Journal, Request};
use crate::notify::Courier;
use crate::release::Options;
use crate::web;
use scheduler::Scheduler;

/// How long work gets to stop. What is left then is finished at the next start, like any crash.
const SHUTDOWN: Duration = Duration::from_secs(10);

pub struct Daemon {
    config: Mutex<Arc<Config>>,
    courier: Mutex<Option<Courier>>,
    queues: Mutex<workers::Queues>,
    threads: Mutex<Threads>,
    activity: Mutex<observer::Activity>,
}

#[derive(Default)]
struct Threads {
    stops: BTreeMap<u64, Stop>,
    started: u64,
    closing: bool,
}

/// A panic in one project's thread must not take the others with it.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs until SIGTERM or SIGINT.
pub fn run(config: Arc<Config>) -> Result<()> {
    memory::use_one_heap();
    systemd::start_logging();
    Journal::open(&config.state)?;
    let _alone = Lock::try_acquire(&config.state.lock("daemon"))?.with_context(|| {
        format!("another daemon already uses {}", config.state.path().display())
    })?;
    crate::base::fs::remove_tree(&config.state.transfers())?;
    let daemon = Arc::new(Daemon {
        config: Mutex::new(config.clone()),
        courier: Mutex::new(Some(Courier::start(config.clone()))),
        queues: Mutex::default(),
        threads: Mutex::default(),
        activity: Mutex::default(),
    });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let ended = runtime.block_on(serve(&daemon));
    systemd::stopping();
    let _ = std::fs::remove_file(config.state.socket());
    runtime.shutdown_background();
    daemon.stop_all();
    tracing::info!("stopped");
    ended
}

async fn serve(daemon: &Arc<Daemon>) -> Result<()> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut hangup = signal(SignalKind::hangup())?;
    let config = daemon.config();
    tokio::spawn(socket::accept(daemon.clone(), socket::listen(&config.state)?));
    let shared = daemon.clone();
    let mut server = web::Server::new(move |project, options| shared.trigger(project, options));
    server.follow(&config)?;
    daemon.resume_open_runs()?;
    daemon.resume_requests()?;
    let mut scheduler = Scheduler::default();
    tracing::info!("started with {}: {} project(s)", config.path.display(), config.projects.len());
    systemd::ready();
    loop {
        ensure!(
            config.state.socket().exists(),
            "{} has vanished; is the state folder gone?",
            config.state.socket().display()
        );
        let shared = daemon.clone();
        scheduler = spawn_blocking(move || {
            scheduler.tick(&shared, Timestamp::now());
            scheduler
        })
        .await?;
        systemd::alive();
        tokio::select! {
            () = tokio::time::sleep(scheduler.nap(Timestamp::now()).min(systemd::watchdog_interval())) => {}
            _ = hangup.recv() => {
                systemd::reloading();
                let shared = daemon.clone();
                server = spawn_blocking(move || {
                    shared.reload(&mut server);
                    server
                })
                .await?;
                systemd::ready();
            }
            _ = terminate.recv() => return Ok(()),
            _ = interrupt.recv() => return Ok(()),
        }
    }
}

impl Daemon {
    /// Work keeps the config that it started with.
    pub fn config(&self) -> Arc<Config> {
        locked(&self.config).clone()
    }

    pub fn wake_courier(&self) {
        locked(&self.courier).iter().for_each(Courier::wake);
    }

    /// Queues again what the last daemon accepted over HTTP and never got to.
    fn resume_requests(self: &Arc<Self>) -> Result<()> {
        let config = self.config();
        let journal = Journal::open(&config.state)?;
        for project in config.projects.keys() {
            if let Some(Request { trigger, force }) = journal.unserved_request(project)? {
                self.trigger(project, Options { force, ..Options::plain(trigger) })?;
            }
        }
        Ok(())
    }

    fn reload(&self, server: &mut web::Server) {
        let old = self.config();
        let loaded = Config::load(&old.path).and_then(|new| {
            ensure!(new.state == old.state, "a new state_dir needs a restart");
            let new = Arc::new(new);
            server.follow(&new)?;
            Ok(new)
        });
        self.set_config_broken(loaded.is_err());
        match loaded {
            Ok(new) => {
                *locked(&self.config) = new.clone();
                self.forget_removed_projects(&new);
                let replaced = locked(&self.courier).replace(Courier::start(new.clone()));
                drop(replaced);
                tracing::info!(
                    "reloaded {}: {} project(s)",
                    new.path.display(),
                    new.projects.len()
                );
            }
            Err(error) => tracing::error!("the old config stays in force: {}", describe(&error)),
        }
    }

    /// Runs blocking work on a thread of its own, and stops it at shutdown.
    fn spawn(self: &Arc<Self>, work: impl FnOnce(&Self, &Stop) + Send + 'static) -> Result<()> {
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

    fn stop_all(&self) {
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
