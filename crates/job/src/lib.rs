//! One job: build, package and verify. A description goes in; packages and checks come out. It
//! knows neither the journal nor the config.

mod baseline;
pub mod build;
mod dependencies;
pub mod gates;
mod inputs;
mod manifest;
pub mod remote;
mod runner;
mod spec;
mod stages;
#[cfg(test)]
mod tests;
pub mod trial;
mod verification;

pub use baseline::{Inheritance, Predecessors};
pub use inputs::Inputs;
pub use manifest::Manifest;
pub use runner::{Event, EventSink, LocalRunner, Runner};
pub use spec::JobSpec;
pub use stages::{Built, Job, Packaged};
pub use verification::VerifySpec;
