//! Runs one job, which builds, packages and verifies one target of one release.
//!
//! The caller describes the work in a [`JobSpec`], and supplies the sources, the earlier packages
//! and the distribution's archive through [`Inputs`]. A job reads neither the journal nor the
//! config file, so it can run on another machine. It has three stages:
//!
//! 1. **Build** ([`build`]) detects the build system and runs it in a sandbox, which installs the
//!    project into a staging tree. The result is [`Built`].
//! 2. **Package** ([`Job::package`]) turns the staging tree into packages. The result is
//!    [`Packaged`]. The package format itself is the concern of `debwright-deb`.
//! 3. **Verify** ([`gates`]) compares the ABI with the previous release, and tests that the
//!    packages install, load and upgrade. The result is a [`gates::Verdict`] with a check for each
//!    gate. This stage can also run alone, from a [`VerifySpec`].
//!
//! The engine runs the stages one at a time through the [`Runner`] trait, and records each result.
//! [`LocalRunner`] works in the calling process. [`remote::RemoteRunner`] starts `debwright job` on
//! an executor, which runs a `LocalRunner` there. Both report their progress as [`Event`]s.
//!
//! To follow a job through the code, start with `runner.rs` and `stages.rs`.

#![warn(unreachable_pub)]

mod baseline;
pub mod build;
mod dependencies;
mod descriptions;
pub mod gates;
mod inputs;
mod manifest;
mod packaging;
pub mod remote;
mod runner;
mod spec;
mod stages;
pub mod trial;
mod verification;

pub use baseline::{Inheritance, Predecessors};
pub use descriptions::{DescriptionKey, MAX_DESCRIPTION_BYTES};
pub use inputs::Inputs;
pub use manifest::Manifest;
pub use packaging::Packaged;
pub use runner::{Event, EventSink, LocalRunner, Runner};
pub use spec::JobSpec;
pub use stages::{Built, Job};
pub use verification::VerifySpec;
