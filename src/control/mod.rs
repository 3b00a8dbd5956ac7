//! Each command that uses the state folder, once: what it is given, what it does, and what it
//! answers. The command line runs them here or sends them to the daemon, and renders the answer.

pub mod acting;
pub mod action;
mod answer;
mod check;
mod command;
pub mod diff;
pub mod differences;
mod execute;
pub mod find;
mod findings;
mod logs;
pub mod preparing;
mod preparing_moves;
pub mod preview;
pub mod protocol;
pub mod releases;
mod repo;
pub mod status;
mod unit;

pub use answer::Answer;
pub use check::{Checked, Finding};
pub use command::Command;
pub use execute::execute;
pub use repo::RepoAnswer;
