//! What the daemon tells systemd and its journal. Outside systemd it logs to standard error.

use std::time::Duration;

use sd_notify::NotifyState;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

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
    // Libraries may log URLs, which hold secrets.
    let ours = Targets::new().with_target("debwright", LevelFilter::INFO);
    let _ = tracing_subscriber::registry().with(ours).with(journald).with(stderr).try_init();
}

fn tell(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::warn!("cannot notify systemd: {error}");
    }
}

pub fn ready() {
    tell(&[NotifyState::Ready]);
}

pub fn reloading() {
    let states: Vec<_> =
        [NotifyState::Reloading].into_iter().chain(NotifyState::monotonic_usec_now()).collect();
    tell(&states);
}

pub fn stopping() {
    tell(&[NotifyState::Stopping]);
}

pub fn alive() {
    tell(&[NotifyState::Watchdog]);
}

pub fn status(line: &str) {
    tell(&[NotifyState::Status(line)]);
}

pub fn watchdog_interval() -> Duration {
    sd_notify::watchdog_enabled().map_or(Duration::MAX, |limit| limit / 3)
}
