//! One job: build, package and verify. A description goes in; packages and checks come out. It
//! knows neither the journal nor the config.

mod baseline;
mod description;
mod gates;
mod manifest;
mod needs;
mod stages;
mod supply;
#[cfg(test)]
mod tests;
pub mod trial;
mod worker;

pub use baseline::{Inheritance, Predecessors};
pub use description::Description;
pub use gates::Gates;
pub use manifest::Manifest;
pub use stages::{Built, Hear, Job, Packaged, Said};
pub use supply::{Home, Supply};
pub use worker::{Answer, Order, Worker};
