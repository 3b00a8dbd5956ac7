//! The build, package and verify steps, which each target of a run goes through.
//!
//! The driver calls the target [`scheduler`], which runs one [`task`] for each target in parallel.
//! A task describes its job with [`jobs`], and hands the job to a [`runner`] on this machine or on
//! an executor. The runner works in the target's [`environment`], and reads the [`sources`] and the
//! baseline through [`inputs`].
//!
//! [`verdicts`] applies the results of the gates to one target. [`verification`] completes the
//! verify step with the checks that span all targets. [`checksums`] checks stored packages against
//! their checksums.

pub mod checksums;
pub mod descriptions;
pub mod environment;
pub mod inputs;
pub mod jobs;
pub(crate) mod retest;
pub(crate) mod runner;
pub mod scheduler;
pub mod sources;
pub mod task;
pub(crate) mod verdicts;
pub mod verification;
