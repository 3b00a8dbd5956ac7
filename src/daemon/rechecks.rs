//! Watches the distributions, and tests the published releases again when they have changed.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use debwright_base::error::describe;
use debwright_base::parallel::catch_panic;
use debwright_base::stop::Stop;
use debwright_engine::recheck::{Rechecked, Round};
use debwright_engine::session::Session;
use jiff::{SignedDuration, Timestamp};

use super::state::Daemon;

/// Refreshing lists that have not changed takes one small request for each source.
const INTERVAL: SignedDuration = SignedDuration::from_hours(1);

/// Starts the rounds of rechecks, one at a time.
#[derive(Default)]
pub struct DistributionWatcher {
    last_start: Option<Timestamp>,
    is_running: Arc<AtomicBool>,
}

impl DistributionWatcher {
    /// Starts a round if one is due. One is also due after the config has been loaded.
    pub fn tick(
        &mut self,
        daemon: &Arc<Daemon>,
        is_new_config: bool,
        now: Timestamp,
    ) -> Result<()> {
        if is_new_config {
            self.last_start = None;
        }
        let is_due = self.last_start.is_none_or(|last| now.duration_since(last).abs() >= INTERVAL);
        if !is_due || self.is_running.swap(true, Ordering::Relaxed) {
            return Ok(());
        }
        self.last_start = Some(now);
        let is_running = self.is_running.clone();
        let started = daemon.spawn(move |daemon, stop| {
            run_round(daemon, stop);
            is_running.store(false, Ordering::Relaxed);
        });
        started.inspect_err(|_| self.is_running.store(false, Ordering::Relaxed))
    }
}

fn run_round(daemon: &Arc<Daemon>, stop: &Stop) {
    let config = daemon.config();
    let caller = "recheck";
    let observer = daemon.observer(caller);
    let session = Session {
        config: &config,
        latest: &|| Some(daemon.config()),
        stop,
        caller,
        progress: &|progress| observer.observe(&progress),
    };
    let round = Round::start(session);
    for project in config.projects.values() {
        let result = catch_panic(|| round.recheck_affected(project));
        if stop.check().is_err() {
            return;
        }
        match result {
            Ok(releases) if releases.is_empty() => continue,
            Ok(releases) => {
                for release in releases {
                    let Rechecked { project: name, version, .. } = &release;
                    if release.broken {
                        tracing::error!("{name} {version} no longer works with its distribution");
                    } else {
                        tracing::info!("{name} {version} still works with its distribution");
                    }
                }
            }
            Err(error) => tracing::error!("cannot recheck {}: {}", project.name, describe(&error)),
        }
        daemon.wake_dispatcher();
    }
}
