//! Sets up a session for a command that runs in the CLI's own process.

use std::sync::Arc;

use anyhow::Result;
use debwright_base::stop::Stop;
use debwright_base::users;
use debwright_engine::notify::Dispatcher;
use debwright_engine::session::{Progress, Session};
use debwright_model::config::Config;

use super::console::Console;

/// Whether a command delivers the notifications that are queued.
#[derive(Clone, Copy)]
pub enum Notifications {
    /// Deliver them while the command runs, and before the process exits.
    Deliver,
    Skip,
}

/// Calls `work` with a session that reports to the console and stops on a signal.
pub fn run_locally<T>(
    config: &Arc<Config>,
    console: &Console,
    notifications: Notifications,
    work: impl FnOnce(Session) -> Result<T>,
) -> Result<T> {
    let stop = Stop::on_signals()?;
    let dispatcher = match notifications {
        Notifications::Deliver => Some(Dispatcher::for_command(config.clone())),
        Notifications::Skip => None,
    };
    let progress = |progress| {
        if matches!(progress, Progress::Ended { .. })
            && let Some(dispatcher) = &dispatcher
        {
            dispatcher.wake();
        }
        console.progress(progress);
    };
    // As in the daemon, the old config stays in force if the file has become invalid. A pipe is not
    // reloaded, because it can only be read once.
    let latest =
        || if config.path.is_file() { Config::load(&config.path).ok().map(Arc::new) } else { None };

    let result = work(Session {
        config,
        latest: &latest,
        stop: &stop,
        caller: &users::caller(),
        progress: &progress,
    });
    if let Some(dispatcher) = dispatcher {
        console.warn(&dispatcher.finish(&stop));
    }
    result
}
