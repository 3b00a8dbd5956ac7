//! The service's status line.

use std::collections::BTreeMap;

use debwright_model::{ProjectName, RunId, Step};

#[derive(Default)]
pub struct Activity {
    pub running: BTreeMap<ProjectName, Step>,
    /// The projects whose last run in this daemon failed.
    pub failed: BTreeMap<ProjectName, RunId>,
    pub next_firing: Option<String>,
    pub config_broken: bool,
    pub shown: String,
}

impl Activity {
    pub fn line(&self) -> String {
        let mut parts: Vec<_> =
            self.running.iter().map(|(project, step)| format!("{project}: {step}")).collect();
        if parts.is_empty() {
            parts.push("idle".to_owned());
        }
        parts.extend(
            self.failed.iter().map(|(project, run)| format!("{project}: run {run} failed")),
        );
        parts.extend(self.next_firing.iter().map(|next| format!("next: {next}")));
        if self.config_broken {
            parts.insert(0, "reload failed, the old config is in force".to_owned());
        }
        parts.join("; ")
    }
}
