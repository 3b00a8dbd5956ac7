//! What runs are made of: names, steps, results and their public form.

mod names;
mod report;
mod results;
mod run;
mod step;

pub use names::{Channel, ProjectName, plain_name};
pub use report::{Attempt, Report};
pub use results::{
    AbiChange, Acceptance, Artifact, BuildChange, Check, CheckStatus, Failure, UNCHECKED,
};
pub use run::{Ending, Findings, Kind, Outcome, Run, RunId, Subject, Trigger};
pub use step::{Step, StepRecord, StepStatus};
