//! The command line: parses the arguments, runs the command and prints the result.
//!
//! There are two kinds of command. Those that use the state directory are defined in
//! [`crate::commands`]. If a daemon is running, [`remote`] sends them to it. Otherwise [`identity`]
//! switches to the owner of the state directory, and [`session`] runs them in this process. Either
//! way, [`render`] prints the answer. The other commands always run in this process, and most have
//! a module here with their arguments, logic and output: [`bump`], [`demo`], [`init`], [`manuals`],
//! [`pack`], [`root`] and [`schedule`].
//!
//! All output goes through a [`Console`], which chooses between text and JSON. [`terminal`] writes
//! that output to the standard streams, and draws the progress spinners.

mod arguments;
mod bump;
mod console;
mod demo;
mod display;
mod exit;
mod identity;
mod init;
mod local_files;
mod manuals;
mod pack;
mod remote;
mod render;
mod root;
mod schedule;
mod session;
mod terminal;

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use debwright_base::error::{Diagnostic, ErrorExt};
use debwright_base::stop::Stop;
use debwright_model::config::{self, Config};
use serde_json::json;

use crate::{commands, daemon};
pub use arguments::Cli;
use arguments::Command;
use console::Console;
use exit::Exit;
use root::RootRequest;
use session::{Notifications, run_locally};

/// Runs the command that the arguments of this process name, and returns its exit status.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let console = terminal::console(cli.json);
    let error_format = match cli.command {
        Command::Stateful(commands::Command::Release(_) | commands::Command::Build(_)) => {
            ErrorFormat::Run
        }
        _ => ErrorFormat::Plain,
    };
    let exit =
        run(cli, &console).unwrap_or_else(|error| report_error(&error, error_format, &console));
    ExitCode::from(exit as u8)
}

fn run(cli: Cli, console: &Console) -> Result<Exit> {
    let load = || Config::load(&config::locate(cli.config.as_deref())?).map(Arc::new);
    match cli.command {
        Command::Demo(args) => demo::run(args, console),
        Command::Init(args) => init::run(args, cli.config.as_deref(), console),
        Command::Manuals { directory } => {
            manuals::write(Cli::command(), &directory).map(|()| Exit::Done)
        }
        Command::Job => debwright_job::remote::serve(&Stop::on_signals()?).map(|()| Exit::Done),
        Command::Bump(args) => bump::run(args, console),
        Command::Pack(args) => run_locally(&load()?, console, Notifications::Skip, |session| {
            pack::run(args, session, console)
        }),
        Command::Schedule(args) => schedule::run(args, &*load()?, console),
        Command::Root(args) => {
            let config = load()?;
            let request = args.resolve(&config)?;
            // Only a prebuilt root needs superuser privileges.
            if matches!(request, RootRequest::Managed(..)) {
                identity::become_owner(&config, console)?;
            }
            run_locally(&config, console, Notifications::Skip, |session| {
                root::run(request, session, console)
            })
        }
        Command::Daemon => {
            let config = load()?;
            identity::become_owner(&config, console)?;
            daemon::run(config).map(|()| Exit::Done)
        }
        Command::Stateful(mut command) => {
            let config = load();
            // A running daemon keeps its old config, so a typo in the file must not block a command
            // such as `pause`. The state directory is enough to find the daemon.
            let state_only =
                || Config::load_state_dir(&config::locate(cli.config.as_deref())?).map(Arc::new);
            if let Ok(config) = config.as_ref().cloned().or_else(|_| state_only()) {
                local_files::prepare(&mut command, &config)?;
                if let Some(answer) = remote::forward(&config, &mut command, console)? {
                    return render::answer(answer, console);
                }
            }

            let config = config?;
            identity::become_owner(&config, console)?;
            let notifications =
                if command.sends_events() { Notifications::Deliver } else { Notifications::Skip };
            run_locally(&config, console, notifications, |session| {
                render::answer(commands::execute(command, session)?, console)
            })
        }
    }
}

/// The shape of the object that `--json` prints for an error.
#[derive(Clone, Copy)]
enum ErrorFormat {
    /// The object has only the field `error`.
    Plain,
    /// The object also has the main fields of a run, which callers of `release` and `build` expect.
    Run,
}

/// Prints the error, also as an object if `--json` is given, and returns the exit status for it.
fn report_error(error: &anyhow::Error, format: ErrorFormat, console: &Console) -> Exit {
    let diagnostic = Diagnostic::of(error);
    console.error(&diagnostic);

    let message = &diagnostic.message;
    let hints: Vec<_> = diagnostic.hints.iter().collect();
    let object = match format {
        ErrorFormat::Run => json!({
            "project": null,
            "run": null,
            "outcome": "failed",
            "build": null,
            "version": null,
            "commit": null,
            "source_commit": null,
            "tag": null,
            "packages": [],
            "error": { "step": "plan", "message": message, "hints": hints },
        }),
        ErrorFormat::Plain => {
            json!({ "error": { "step": null, "message": message, "hints": hints } })
        }
    };
    let _ = console.result(&object, String::new);
    if error.kind().is_usage() { Exit::Usage } else { Exit::Failed }
}
