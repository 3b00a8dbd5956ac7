//! The command line: parses the call, finds the config, and runs the command here or in the daemon.

mod bump;
mod channels;
mod check;
pub mod console;
mod control;
mod demo;
mod identity;
mod init;
mod inspect;
mod manuals;
mod notify;
mod pack;
mod release;
pub mod remote;
mod repo;
mod root;
mod schedule;
mod terminal;
mod text;
mod unit;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use clap::{Parser, Subcommand};
use serde::{Deserialize, Serialize};

use crate::base::error::{Usage, describe};
use crate::base::stop::Stop;
use crate::base::users;
use crate::config::{self, Config};
use crate::model::RunId;
use crate::notify::Courier;
use crate::release::{Progress, Session};
use console::{BAD, Console, Frame};

#[derive(Parser)]
#[command(name = "debwright", version, about, max_term_width = 100)]
#[command(after_help = "Exit status: 0 done or nothing to do, 1 failed, 2 wrong call or config.")]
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
    /// Make a real release of a bundled sample library, with no config
    Demo(demo::Args),
    /// Write a config for the repository in this folder
    Init,
    /// Only raise the number in a header; needs no config
    Bump(bump::Args),
    /// Package a staging tree, and do nothing else
    Pack(pack::Args),
    /// Show the next firings of a schedule
    Schedule(schedule::Args),
    /// Make a Debian root to build and test in
    Root(root::Args),
    /// Run the service: schedules, the control socket and the status page
    Daemon,
    /// Write the man pages and shell completions, for packagers
    #[command(hide = true)]
    Manuals { folder: PathBuf },
    #[command(flatten)]
    Stateful(Stateful),
}

/// The commands that use the state folder. They go to the daemon if one runs.
#[derive(Subcommand)]
enum Stateful {
    /// Test the config, tools, remotes and keys, and list every problem
    Check,
    /// Make one release, or finish an interrupted one
    Release(release::Release),
    /// Build, package and verify; push, publish and post nothing
    Build(release::Build),
    /// Show each project's versions, last run and next firing
    Status,
    /// List runs, newest first
    History(inspect::History),
    /// Show a run's steps, packages, checks and notes
    Show(Run),
    /// Print a run's log
    Logs(inspect::Logs),
    /// End a run that has no verified packages yet
    Cancel(Run),
    /// Build a run's plan again, and compare the packages
    Reproduce(Run),
    /// Stop a project's automatic releases
    Pause(control::Project),
    /// Let a project's automatic releases go on
    Unpause(control::Project),
    /// Put a release into another channel
    Promote(channels::Promote),
    /// Withdraw a channel's newest release, and pause automatic releases
    Rollback(channels::Rollback),
    /// Look after the APT repository
    Repo(repo::Args),
    /// Test, list and retry notifications
    Notify(notify::Args),
}

#[derive(clap::Args)]
struct Run {
    /// The run's number, as `history` lists it
    run: RunId,
}

/// How a command ended that has printed its result.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
}

impl Exit {
    fn done_if(success: bool) -> Self {
        if success { Self::Done } else { Self::Failed }
    }
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let console = terminal::console(cli.json);
    let releasing = cli.command.prints_a_run();
    let exit = run(cli, &console).unwrap_or_else(|error| report_error(&error, releasing, &console));
    ExitCode::from(exit as u8)
}

fn run(cli: Cli, console: &Console) -> Result<Exit> {
    let load = || Config::load(&config::locate(cli.config.as_deref())?).map(Arc::new);
    match cli.command {
        Command::Demo(args) => demo::run(args, console),
        Command::Init => init::run(cli.config.as_deref(), console),
        Command::Manuals { folder } => manuals::write(&folder).map(|()| Exit::Done),
        Command::Bump(args) => bump::run(args, console),
        Command::Pack(args) => {
            here(&load()?, console, false, |session| pack::run(args, session, console))
        }
        Command::Schedule(args) => schedule::run(args, &*load()?, console),
        Command::Root(args) => {
            here(&load()?, console, false, |session| root::run(args, session, console))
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
                && let Some(exit) = remote::forward(&config, &mut command, console)?
            {
                return Ok(exit);
            }
            let config = config?;
            identity::become_owner(&config, console)?;
            here(&config, console, command.sends_events(), |session| command.run(session, console))
        }
    }
}

/// Does `work` in this process. With `deliver`, its events leave while it runs and before we exit.
fn here<T>(
    config: &Arc<Config>,
    console: &Console,
    deliver: bool,
    work: impl FnOnce(Session) -> Result<T>,
) -> Result<T> {
    let stop = Stop::on_signals()?;
    let courier = deliver.then(|| Courier::beside_command(config.clone()));
    let progress = |progress| {
        if let (Progress::Ended { .. }, Some(courier)) = (&progress, &courier) {
            courier.wake();
        }
        console.send(Frame::Progress(progress));
    };
    let result =
        work(Session { config, stop: &stop, caller: &users::caller(), progress: &progress });
    for warning in courier.map(|courier| courier.finish(&stop)).unwrap_or_default() {
        console.send(Frame::Progress(Progress::Warning(warning)));
    }
    result
}

impl Command {
    fn prints_a_run(&self) -> bool {
        matches!(self, Self::Stateful(Stateful::Release(_) | Stateful::Build(_)))
    }
}

impl Stateful {
    fn sends_events(&self) -> bool {
        match self {
            Self::Release(args) => !args.dry_run,
            other => matches!(other, Self::Cancel(_) | Self::Promote(_) | Self::Rollback(_)),
        }
    }

    fn run(self, session: Session, console: &Console) -> Result<Exit> {
        match self {
            Self::Check => check::run(session, console),
            Self::Release(args) => release::release(args, session, console),
            Self::Build(args) => release::build(args, session, console),
            Self::Status => inspect::status(session, console),
            Self::History(args) => inspect::history(args, session, console),
            Self::Show(Run { run }) => inspect::show(run, session, console),
            Self::Logs(args) => inspect::logs(args, session, console),
            Self::Cancel(Run { run }) => control::cancel(run, session, console),
            Self::Reproduce(Run { run }) => release::reproduce(run, session, console),
            Self::Pause(args) => control::pause(args, true, session, console),
            Self::Unpause(args) => control::pause(args, false, session, console),
            Self::Promote(args) => channels::promote(args, session, console),
            Self::Rollback(args) => channels::rollback(args, session, console),
            Self::Repo(args) => repo::run(args, session, console),
            Self::Notify(args) => notify::run(args, session, console),
        }
    }
}

/// With `--json` an error is an object too; `as_run` gives it the fields that a run's object has.
fn report_error(error: &anyhow::Error, as_run: bool, console: &Console) -> Exit {
    let message = describe(error);
    console.send(Frame::Err(format!("{BAD}error:{BAD:#} {message}\n")));
    let object = match as_run {
        true => serde_json::json!({
            "project": null, "run": null, "outcome": "failed", "build": null, "version": null, "commit": null,
            "source_commit": null, "tag": null, "packages": [], "error": { "step": "plan", "message": message },
        }),
        false => serde_json::json!({ "error": { "step": null, "message": message } }),
    };
    let _ = console.result(&object, String::new);
    if error.is::<Usage>() { Exit::Usage } else { Exit::Failed }
}
