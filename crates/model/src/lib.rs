//! What runs are made of: names, steps, results and their public form.

mod arch;
mod artifact;
pub mod config;
mod contents;
mod names;
pub mod notes;
mod package;
mod report;
mod results;
mod review;
mod run;
pub mod schedule;
#[cfg(test)]
mod schemas;
mod stack;
mod step;
mod target;
mod target_run;
pub mod version;

pub use arch::Architecture;
pub use artifact::{Artifact, ArtifactKind};
pub use contents::{Contents, Exports, Packed};
pub use names::{Channel, ExecutorName, ProjectName, plain_name};
pub use package::{Dependency, PackageInfo};
pub use report::{Attempt, Report, TargetOutcome, TargetReport, UnresolvedFailure};
pub use results::{AbiChange, Acceptance, BuildChange, Check, CheckStatus, Failure};
pub use review::{Review, ReviewState};
pub use run::{Ending, Kind, Outcome, Run, RunId, Subject, Trigger};
pub use stack::{ReleaseId, Stack};
pub use step::{Step, StepRecord, StepStatus};
pub use target::{ArchitectureName, DistributionName, TargetName, group_by_text, merge_by_target};
pub use target_run::{CacheUse, Findings, Placement, TargetRun};
