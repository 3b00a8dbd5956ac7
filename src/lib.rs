//! The `debwright` program: the command line, the daemon, the web interface and `init`.
//!
//! These modules parse input, call [`debwright_engine`] and render its result. `commands` defines
//! each command once, so that it runs the same way in the CLI's process and in the daemon.

mod cli;
mod commands;
mod daemon;
#[cfg(any(fuzzing, test))]
pub mod fuzz;
#[cfg(test)]
mod generated;
mod init;
mod web;

/// Runs the command line of this process.
pub fn main() -> std::process::ExitCode {
    cli::main()
}
