//! Taking each target through the build, package and verify steps.

pub mod environment;
pub mod inputs;
pub mod intact;
pub mod jobs;
pub mod runner;
pub mod scheduler;
pub mod sources;
pub mod task;
pub mod verdicts;
pub mod verification;
