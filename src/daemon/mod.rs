//! The service: fires schedules, serves the control socket and HTTP, and answers to signals and systemd.

mod activity;
mod dependencies;
mod memory;
mod observer;
mod requests;
mod reviews;
mod scheduler;
mod socket;
mod state;
mod systemd;
mod workers;

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use debwright_base::error::describe;
use debwright_base::lock::Lock;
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

/// Runs until SIGTERM or SIGINT.
pub fn run(config: Arc<Config>) -> Result<()> {
    memory::use_one_heap();
    systemd::start_logging();
    Journal::open(&config.state)?;
    let _alone = Lock::try_acquire(&config.state.lock("daemon"))?.with_context(|| {
        format!("another daemon already uses {}", config.state.path().display())
    })?;
    debwright_base::fs::remove_tree(&config.state.transfers())?;
    Journal::open(&config.state)?.interrupt_actions()?;
    let daemon = Arc::new(Daemon {
        config: Mutex::new(config.clone()),
        courier: Mutex::new(Some(Dispatcher::start(config.clone()))),
        queues: Mutex::default(),
        stack_scheduler: StackScheduler::default(),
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
    let (for_triggers, for_calls) = (daemon.clone(), daemon.clone());
    let mut server = web::Server::new(
        move |project, options| for_triggers.trigger(project, options),
        move |caller, work| requests::from_http(&for_calls, caller, work),
    );
    server.follow(&config)?;
    daemon.resume_open_runs()?;
    daemon.resume_requests()?;
    let mut scheduler = Scheduler::default();
    tracing::info!("started with {}: {} project(s)", config.path.display(), config.projects.len());
    systemd::ready();
    loop {
        ensure!(
            config.state.socket().exists(),
            "{} has vanished; is the state directory gone?",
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
                let replaced = locked(&self.courier).replace(Dispatcher::start(new.clone()));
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
