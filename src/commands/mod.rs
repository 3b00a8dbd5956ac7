//! The commands that use the state directory, defined once for the CLI and the daemon.
//!
//! A [`Command`] is plain data. clap parses it from the command line, and serde can send it through
//! the daemon's socket ([`protocol`]). [`execute()`] runs the command in either process and returns
//! an [`Answer`], which is data too. Nothing here prints: `cli::render` turns an answer into text
//! or JSON. Most commands only call the engine. The larger ones have their own files: `check` (with
//! `findings` and `unit`), `logs` and `repo`.
//!
//! The other files serve operators who act through HTTP. An [`action::Action`] is what an operator
//! requests. [`preparing`], `preparing_channels` and `preparing_pauses` compute its plan,
//! [`preview`] adds the details for the confirmation page, and [`acting`] records the action and
//! carries it out.
//!
//! To add a command, add a variant to [`Command`] and to [`Answer`]. The compiler then points out
//! the missing arms in `execute` and in `cli::render`.

pub mod acting;
pub mod action;
mod answer;
mod check;
mod command;
mod execute;
mod findings;
mod logs;
pub mod preparing;
mod preparing_channels;
mod preparing_pauses;
pub mod preview;
pub mod protocol;
mod repo;
mod repo_command;
mod unit;

pub use answer::Answer;
pub use check::{CheckReport, Finding};
pub use command::{Command, ReleaseArgs};
pub use execute::execute;
pub use repo::RepoAnswer;
pub use repo_command::RepoCommand;
