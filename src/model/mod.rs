//! What runs are made of: names, steps, results and their public form.

mod names;
mod report;
mod results;
mod step;

pub use names::{Channel, ProjectName, plain_name};
pub use report::{Kind, Outcome, Report, RunId, Trigger};
pub use results::{AbiChange, Acceptance, Artifact, BuildChange, Check, CheckStatus, Failure};
pub use step::{Step, StepRecord, StepStatus};
