//! Each command that uses the state directory, once: what it is given, what it does, and what it
//! answers. The command line runs them here or sends them to the daemon, and renders the answer.

pub mod acting;
pub mod action;
mod answer;
mod check;
mod command;
mod execute;
mod findings;
mod logs;
pub mod preparing;
mod preparing_moves;
pub mod preview;
pub mod protocol;
mod repo;
mod unit;

pub use answer::Answer;
pub use check::{Checked, Finding};
pub use command::Command;
pub use execute::execute;
pub use repo::RepoAnswer;
