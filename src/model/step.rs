//! The steps of a run.

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::params;
use serde::Serialize;

use super::report::RunId;
use crate::base::clock::now;
use crate::base::words::choice;

choice!(
    /// In the order in which they run.
    Step {
        Plan = "plan",
        Bump = "bump",
        Build = "build",
        Package = "package",
        Verify = "verify",
        Publish = "publish",
        Tag = "tag",
    }
);

choice!(StepStatus { Running = "running", Done = "done", Failed = "failed", Stopped = "stopped" });

/// A step's latest attempt.
#[derive(Debug, Clone, Serialize)]
pub struct StepRecord {
    pub step: Step,
    pub status: StepStatus,
    pub attempts: u32,
    pub started_at: Timestamp,
    pub seconds: Option<f64>,
    pub summary: String,
}
