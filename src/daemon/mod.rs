//! The long-running service that `debwright daemon` starts.
//!
//! [`run`] locks the state directory, resumes the work that the previous daemon left unfinished,
//! and enters the main loop. The loop ticks the `scheduler`, feeds systemd's watchdog, and handles
//! signals: SIGHUP reloads the config, and SIGTERM or SIGINT stops the daemon.
//!
//! Work arrives in four ways:
//!
//! - Schedules, push hooks and the API's trigger queue a release with [`Daemon::trigger`]. Each
//!   release line with queued work has a thread in `workers`, which merges the requests, waits for
//!   the project's `dependencies`, and retries transient failures.
//! - A channel's schedule queues one of its `promotions`.
//! - `rechecks` tests the published releases when their distribution has changed.
//! - A command from the control `socket`, or an operator's action from [`web`], runs on a thread of
//!   its own in `requests`.
//!
//! The main loop and the listeners are async and share one thread. Everything that blocks runs on
//! other threads, which share the [`Daemon`] in `state`. The engine does the actual releasing, and
//! `observer` turns its progress into log entries and the service's status line.

mod activity;
mod dependencies;
mod memory;
mod observer;
mod promotions;
mod rechecks;
mod requests;
mod reviews;
mod scheduler;
mod socket;
mod state;
mod systemd;
mod workers;

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use debwright_base::error::{Diagnostic, describe};
use debwright_base::fs::remove_tree;
use debwright_base::lock::Lock;
use debwright_engine::channels::snapshots;
use debwright_engine::journal::Journal;
use debwright_engine::notify::Dispatcher;
use debwright_engine::stacks::scheduler::StackScheduler;
use debwright_model::config::Config;
use jiff::Timestamp;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::spawn_blocking;

use crate::web;
use scheduler::Scheduler;
use state::{Daemon, locked};

/// Runs the daemon until SIGTERM or SIGINT.
pub fn run(config: Arc<Config>) -> Result<()> {
    memory::use_one_heap();
    systemd::start_logging();
    Journal::open(&config.state)?;
    let _daemon_lock = Lock::try_acquire(&config.state.lock("daemon"))?.with_context(|| {
        format!("another daemon already uses {}", config.state.path().display())
    })?;
    remove_tree(&config.state.transfers())?;
    Journal::open(&config.state)?.interrupt_actions()?;

    let daemon = Arc::new(Daemon {
        config: Mutex::new(config.clone()),
        dispatcher: Mutex::new(Some(Dispatcher::start(config.clone()))),
        queues: Mutex::default(),
        stack_scheduler: StackScheduler::default(),
        threads: Mutex::default(),
        activity: Mutex::default(),
    });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(serve(&daemon));

    systemd::stopping();
    let _ = std::fs::remove_file(config.state.socket());
    runtime.shutdown_background();
    daemon.stop_all();
    tracing::info!("stopped");
    result
}

/// Starts the listeners, and runs the main loop until a signal ends it.
async fn serve(daemon: &Arc<Daemon>) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hangup = signal(SignalKind::hangup())?;

    let config = daemon.config();
    tokio::spawn(socket::accept(daemon.clone(), socket::listen(&config.state)?));
    let for_triggers = daemon.clone();
    let for_actions = daemon.clone();
    let mut server = web::Server::new(
        move |line, options| for_triggers.trigger(line, options),
        move |caller, work| requests::spawn_for_http(&for_actions, caller, work),
    );
    server.apply_config(&config)?;

    daemon.resume_open_runs()?;
    daemon.resume_requests()?;
    if let Err(error) = snapshots::record_changes(&config, snapshots::UNKNOWN_CALLER) {
        tracing::warn!("cannot read the snapshots: {}", describe(&error));
    }
    let mut scheduler = Scheduler::default();
    tracing::info!("started with {}: {} project(s)", config.path.display(), config.projects.len());
    systemd::ready();

    loop {
        let socket = config.state.socket();
        ensure!(
            socket.exists(),
            Diagnostic::new(format!("{} has vanished", socket.display()))
                .hint("check that the state directory still exists")
        );

        let shared = daemon.clone();
        scheduler = spawn_blocking(move || {
            scheduler.tick(&shared, Timestamp::now());
            scheduler
        })
        .await?;
        systemd::alive();

        let pause = scheduler.time_until_next_tick(Timestamp::now());
        tokio::select! {
            () = tokio::time::sleep(pause.min(systemd::watchdog_interval())) => {}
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
    /// Loads the config again. If the new config is unusable, the old config stays in force.
    fn reload(&self, server: &mut web::Server) {
        let old = self.config();
        let loaded = Config::load(&old.path).and_then(|new| {
            ensure!(new.state == old.state, "a new state_dir needs a restart");
            let new = Arc::new(new);
            server.apply_config(&new)?;
            Ok(new)
        });
        self.set_reload_failed(loaded.is_err());
        match loaded {
            Ok(new) => {
                *locked(&self.config) = new.clone();
                self.forget_removed_projects(&new);
                // The old dispatcher is dropped only after the lock has been released.
                let replaced = locked(&self.dispatcher).replace(Dispatcher::start(new.clone()));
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
}
