//! Integration with systemd: readiness, the watchdog, the status line and logging.

use std::time::Duration;

use sd_notify::NotifyState;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

/// Logs to journald when running under systemd, and to standard error otherwise.
pub fn start_logging() {
    let journald = std::env::var_os("JOURNAL_STREAM").and_then(|_| tracing_journald::layer().ok());
    let priorities = tracing_journald::PriorityMappings {
        info: tracing_journald::Priority::Informational,
        ..Default::default()
    };
    let journald = journald.map(|layer| {
        layer.with_field_prefix(Some("DEBWRIGHT".to_owned())).with_priority_mappings(priorities)
    });
    let stderr = journald
        .is_none()
        .then(|| tracing_subscriber::fmt::layer().with_target(false).with_writer(std::io::stderr));

    // Libraries may log URLs that contain secrets, so only debwright's own entries are kept.
    let only_debwright = Targets::new().with_target("debwright", LevelFilter::INFO);
    let _ =
        tracing_subscriber::registry().with(only_debwright).with(journald).with(stderr).try_init();
}

fn notify(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::warn!("cannot notify systemd: {error}");
    }
}

/// Reports that the start or a reload has finished.
pub fn ready() {
    notify(&[NotifyState::Ready]);
}

/// Reports that a reload has begun.
pub fn reloading() {
    let states: Vec<_> =
        [NotifyState::Reloading].into_iter().chain(NotifyState::monotonic_usec_now()).collect();
    notify(&states);
}

/// Reports that the shutdown has begun.
pub fn stopping() {
    notify(&[NotifyState::Stopping]);
}

/// Resets systemd's watchdog timer.
pub fn alive() {
    notify(&[NotifyState::Watchdog]);
}

/// Sets the line that `systemctl status` shows.
pub fn status(line: &str) {
    notify(&[NotifyState::Status(line)]);
}

/// Returns how often [`alive`] has to be called.
pub fn watchdog_interval() -> Duration {
    sd_notify::watchdog_enabled().map_or(Duration::MAX, |limit| limit / 3)
}
