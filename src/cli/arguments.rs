//! The command line as a whole.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use super::{bump, demo, init, pack, root, schedule};
use crate::commands;

#[derive(Parser)]
#[command(name = "debwright", version, about, max_term_width = 100)]
#[command(after_help = "Exit status: 0 done or nothing to do, 1 failed, 2 wrong call or config.")]
pub struct Cli {
    /// The config file [default: $DEBWRIGHT_CONFIG, ./config.toml, /etc/debwright/config.toml]
    #[arg(short, long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Make a real release of a bundled sample library, with no config
    Demo(demo::Args),
    /// Write a config for the repository in this directory
    Init(init::Args),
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
    /// Work for a debwright on another machine, which talks through standard input and output
    Job,
    /// Write the man pages and shell completions, for packagers
    #[command(hide = true)]
    Manuals { directory: PathBuf },
    /// These go to the daemon if one runs.
    #[command(flatten)]
    Stateful(commands::Command),
}
