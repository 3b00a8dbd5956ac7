//! The command line: parses the call, finds the config, and runs the command here or in the daemon.

mod arguments;
mod bump;
mod console;
mod demo;
mod display;
mod exit;
mod identity;
mod init;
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

use crate::commands;
use arguments::{Cli, Command};
use console::Console;
use exit::Exit;
use session::here;

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let console = terminal::console(cli.json);
    let releasing = matches!(
        cli.command,
        Command::Stateful(commands::Command::Release(_) | commands::Command::Build(_))
    );
    let exit = run(cli, &console).unwrap_or_else(|error| report_error(&error, releasing, &console));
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
        Command::Pack(args) => {
            here(&load()?, console, false, |session| pack::run(args, session, console))
        }
        Command::Schedule(args) => schedule::run(args, &*load()?, console),
        Command::Root(args) => {
            let config = load()?;
            let wish = args.wish(&config)?;
            // Only a `root` table's root takes root's rights.
            if matches!(wish, root::Wish::Distributions(..)) {
                identity::become_owner(&config, console)?;
            }
            here(&config, console, false, |session| root::run(wish, session, console))
        }
        Command::Daemon => {
            let config = load()?;
            identity::become_owner(&config, console)?;
            crate::daemon::run(config).map(|()| Exit::Done)
        }
        Command::Stateful(mut command) => {
            let config = load();
            // A daemon runs on with its old config, so a typo must not stand in the way of `pause`.
            let state_only =
                || Config::load_state_dir(&config::locate(cli.config.as_deref())?).map(Arc::new);
            if let Ok(config) = config.as_ref().cloned().or_else(|_| state_only())
                && let Some(answer) = remote::forward(&config, &mut command, console)?
            {
                return render::answer(answer, console);
            }
            let config = config?;
            identity::become_owner(&config, console)?;
            let deliver = command.sends_events();
            here(&config, console, deliver, |session| {
                render::answer(commands::execute(command, session)?, console)
            })
        }
    }
}

/// With `--json` an error is an object too; `as_run` gives it the fields that a run's object has.
fn report_error(error: &anyhow::Error, as_run: bool, console: &Console) -> Exit {
    let diagnostic = Diagnostic::of(error);
    console.error(&diagnostic);
    let message = &diagnostic.message;
    let hints: Vec<_> = diagnostic.hints.iter().collect();
    let object = if as_run {
        serde_json::json!({
            "project": null, "run": null, "outcome": "failed", "build": null, "version": null, "commit": null,
            "source_commit": null, "tag": null, "packages": [], "error": { "step": "plan", "message": message, "hints": hints },
        })
    } else {
        serde_json::json!({ "error": { "step": null, "message": message, "hints": hints } })
    };
    let _ = console.result(&object, String::new);
    if error.kind().is_usage() { Exit::Usage } else { Exit::Failed }
}
