//! One job: build, package and verify. A description goes in; packages and checks come out. It
//! knows neither the journal nor the config.

mod baseline;
mod description;
mod gates;
mod manifest;
mod needs;
mod stages;
#[cfg(test)]
mod tests;

pub use baseline::{Inheritance, Predecessors};
pub use description::Description;
pub use gates::Gates;
pub use manifest::Manifest;
pub use stages::{Built, Job, Packaged, Said};
