//! Doing work in this process.

use std::sync::Arc;

use anyhow::Result;
use debwright_base::stop::Stop;
use debwright_base::users;
use debwright_engine::notify::Dispatcher;
use debwright_engine::session::{Progress, Session};
use debwright_model::config::Config;

use super::console::Console;

/// With `deliver`, the work's events leave while it runs and before we exit.
pub fn here<T>(
    config: &Arc<Config>,
    console: &Console,
    deliver: bool,
    work: impl FnOnce(Session) -> Result<T>,
) -> Result<T> {
    let stop = Stop::on_signals()?;
    let courier = deliver.then(|| Dispatcher::beside_command(config.clone()));
    let progress = |progress| {
        if let (Progress::Ended { .. }, Some(courier)) = (&progress, &courier) {
            courier.wake();
        }
        console.progress(progress);
    };
    // As in the daemon, a file that has become wrong leaves the old config in force. A pipe can be
    // read only once.
    let latest = || config.path.is_file().then(|| Config::load(&config.path).ok().map(Arc::new))?;
    let result = work(Session {
        config,
        latest: &latest,
        stop: &stop,
        caller: &users::caller(),
        progress: &progress,
    });
    for warning in courier.map(|courier| courier.finish(&stop)).unwrap_or_default() {
        console.progress(Progress::Warning(warning));
    }
    result
}
