//! The command line: parses the call, finds the config, and runs the command.

mod channels;
mod console;
mod notify;
mod pack;
mod repo;
mod root;
mod terminal;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::config::Config;
use crate::error::{Usage, describe};
use crate::release::Session;
use crate::stop::Stop;
use console::{BAD, Console, Frame};

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    /// The config file [default: $DEBWRIGHT_CONFIG, ./config.toml, /etc/debwright/config.toml]
    #[arg(short, long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Package a staging tree, and do nothing else
    Pack(pack::Args),
    /// Put a release into another channel
    Promote(channels::Promote),
    /// Withdraw a channel's newest release, and pause automatic releases
    Rollback(channels::Rollback),
    /// Look after the APT repository
    Repo(repo::Args),
    /// Test, list and retry notifications
    Notify(notify::Args),
    /// Make a Debian root to build and test in
    Root(root::Args),
}

/// How a command ended that has printed its result.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let console = terminal::console(cli.json);
    let exit = run(cli, &console).unwrap_or_else(|error| report_error(&error, &console));
    ExitCode::from(exit as u8)
}

fn run(cli: Cli, console: &Console) -> Result<Exit> {
    let config = Config::load(&crate::config::locate(cli.config.as_deref())?)?;
    let progress = |progress| console.send(Frame::Progress(progress));
    let session = Session {
        config: &config,
        stop: &Stop::on_signals()?,
        caller: "root",
        progress: &progress,
    };
    match cli.command {
        Command::Pack(args) => pack::run(args, session, console),
        Command::Promote(args) => channels::promote(args, session, console),
        Command::Rollback(args) => channels::rollback(args, session, console),
        Command::Repo(args) => repo::run(args, session, console),
        Command::Notify(args) => notify::run(args, session, console),
        Command::Root(args) => root::run(args, session, console),
    }
}

fn report_error(error: &anyhow::Error, console: &Console) -> Exit {
    let message = describe(error);
    console.send(Frame::Err(format!("{BAD}error:{BAD:#} {message}\n")));
    let _ = console
        .result(&serde_json::json!({ "error": { "step": null, "message": message } }), String::new);
    if error.is::<Usage>() { Exit::Usage } else { Exit::Failed }
}
