//! The status line that `systemctl status` shows for the service.

use std::collections::BTreeMap;

use debwright_model::{ProjectName, ReleaseLine, RunId, Step};

/// What the daemon is doing.
#[derive(Default)]
pub struct Activity {
    /// The current step of each project that is running.
    pub running: BTreeMap<ProjectName, Step>,
    /// The release lines whose last run in this daemon has failed.
    pub failed: BTreeMap<ReleaseLine, RunId>,
    /// The project and the time of the next scheduled run, as text.
    pub next_scheduled_run: Option<String>,
    pub reload_failed: bool,
    /// The line that was last sent to systemd.
    pub shown: String,
}

impl Activity {
    /// Formats the status line.
    pub fn line(&self) -> String {
        let mut parts = Vec::new();
        if self.reload_failed {
            parts.push("reload failed, the old config is in force".to_owned());
        }
        if self.running.is_empty() {
            parts.push("idle".to_owned());
        }
        for (project, step) in &self.running {
            parts.push(format!("{project}: {step}"));
        }
        for (line, run) in &self.failed {
            parts.push(format!("{line}: run {run} failed"));
        }
        if let Some(next) = &self.next_scheduled_run {
            parts.push(format!("next: {next}"));
        }
        parts.join("; ")
    }
}
