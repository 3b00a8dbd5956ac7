//! Runs jobs on executors.
//!
//! A [`RemoteRunner`] starts `debwright job` on the executor and sends it requests, which
//! [`serve()`] handles there. All data travels through that command's standard input and output, so
//! the two machines do not have to share a file system.

mod launch;
mod messages;
mod provider;
mod pruning;
mod runner;
mod serve;
mod store;
mod stream;
mod tree;
mod validation;
mod wire;

pub use launch::{LaunchSpec, Lost, StillQueued};
pub use runner::RemoteRunner;
pub use serve::serve;
pub use tree::Tree;
