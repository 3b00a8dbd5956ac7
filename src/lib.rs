//! debwright releases native libraries: it bumps the build number, builds, packages, verifies and
//! publishes. The product is the program; this crate exports only its entry point.

mod apt;
mod build;
mod cli;
mod config;
mod daemon;
mod deb;
mod debfile;
mod error;
mod fault;
mod fs;
#[cfg(any(fuzzing, test))]
pub mod fuzz;
mod git;
mod http;
mod journal;
mod notes;
mod notify;
mod process;
mod release;
mod sandbox;
mod schedule;
mod secret;
mod standard_webhooks;
mod stop;
mod verify;
mod version;
mod web;

/// Runs the command line of this process.
pub fn main() -> std::process::ExitCode {
    cli::main()
}
