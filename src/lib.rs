//! debwright releases native libraries: it bumps the build number, builds, packages, verifies and
//! publishes. The product is the program; this crate exports only its entry point.

mod apt;
mod base;
mod build;
mod cli;
mod config;
mod control;
mod daemon;
mod deb;
mod executor;
#[cfg(any(fuzzing, test))]
pub mod fuzz;
mod git;
mod init;
mod job;
mod journal;
mod model;
mod notes;
mod notify;
mod payload;
mod release;
mod roots;
mod sandbox;
mod schedule;
#[cfg(test)]
mod schemas;
mod sign;
mod verify;
mod version;
mod web;

/// Runs the command line of this process.
pub fn main() -> std::process::ExitCode {
    cli::main()
}
