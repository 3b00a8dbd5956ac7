//! The steps of a run.

use anyhow::Result;
use debwright_base::choice;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

choice!(
    /// A step of a run. The variants are in the order in which the steps run.
    Step {
        Plan = "plan",
        Bump = "bump",
        /// Waits until the bump is on the branch. Only `land = "review"` has this step.
        Review = "review",
        Build = "build",
        Package = "package",
        Verify = "verify",
        Publish = "publish",
        Withdraw = "withdraw",
        /// Copies the repository to S3, and runs `after_publish`.
        Sync = "sync",
        Tag = "tag",
    }
);

choice!(StepStatus { Running = "running", Done = "done", Failed = "failed", Stopped = "stopped" });

/// The record of a step's latest attempt.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StepRecord {
    pub step: Step,
    pub status: StepStatus,
    pub attempts: u32,
    pub started_at: Timestamp,
    pub seconds: Option<f64>,
    pub summary: String,
}
