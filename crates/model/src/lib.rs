//! debwright's data model: the config, versions, and the state and results of a run.
//!
//! Nearly every other crate builds on these types. This crate reads the config file and its
//! secrets, but it has no clock, opens no connections and starts no processes.
//!
//! - [`config`] parses the TOML file into validated types, and reports each problem with its line.
//! - [`version`] has Debian versions and relations, and finds and raises the build number in a
//!   file.
//! - [`schedule`] computes when a crontab line is next due in a time zone.
//! - [`notes`] turns commit messages into release notes.
//!
//! A [`Run`] is one release, promotion or rollback of a project. It goes through a series of
//! [`Step`]s, and has a [`TargetRun`] for each target, which is a distribution and an architecture.
//! A [`Report`] is the public JSON form of a run. A [`Stack`] records which projects depend on
//! which.
//!
//! The JSON Schemas in `docs/schemas` are generated from [`config::Config`] and [`Report`], so the
//! doc comments of those types and their fields are written for users.

#![warn(unreachable_pub)]

mod arch;
mod artifact;
pub mod capabilities;
pub mod config;
mod contents;
mod line;
mod names;
pub mod notes;
mod package;
mod report;
mod results;
mod review;
mod run;
pub mod schedule;

mod stack;
mod step;
mod target;
mod target_run;
pub mod version;

pub use arch::Architecture;
pub use artifact::{Artifact, ArtifactKind};
pub use contents::{Contents, Exports, PackageSummary};
pub use line::ReleaseLine;
use names::plain_name;
pub use names::{Channel, ExecutorName, ProjectName};
pub use package::{Dependency, PackageInfo};
pub use report::{Attempt, Report, TargetOutcome, TargetReport, UnresolvedFailure};
pub use results::{AbiChange, Acceptance, BuildChange, Check, CheckStatus, Failure};
pub use review::{Review, ReviewState};
pub use run::{Ending, Kind, Outcome, Run, RunId, Subject, Trigger};
pub use stack::{ReleaseId, Stack};
pub use step::{Step, StepRecord, StepStatus};
pub use target::{ArchitectureName, DistributionName, TargetName, group_by_text, merge_by_target};
pub use target_run::{CacheUse, Findings, Placement, TargetRun};
