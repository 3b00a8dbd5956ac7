//! Jobs on other machines. A [`RemoteRunner`] starts `debwright job` there and passes it orders; [`serve`]
//! is that other side. All goes through its input and output, so the two share no files.

mod launch;
mod messages;
mod provider;
mod runner;
mod serve;
mod store;
mod stream;
mod tree;
mod unused;
mod validation;
mod wire;

pub use launch::{LaunchSpec, Lost, StillQueued};

pub use runner::RemoteRunner;
pub use serve::serve;
pub use tree::Tree;
