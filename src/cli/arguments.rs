//! The top-level definition of the command line.
//!
//! The doc comments on commands and arguments are written for users. They become the output of
//! `--help`, the man pages and the manual's command reference.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use super::{bump, demo, init, pack, root, schedule};
use crate::commands;

const EXIT_STATUS: &str = "Exit status: 0 if the command is done, has nothing to do, or is waiting \
    for a review or for dependants; 1 if it has failed; 2 if the command line or the config is \
    wrong.";

/// Release daemon for native libraries: bump, build, package, verify, publish
///
/// Results go to standard output, and progress goes to standard error. Progress is shown live on a
/// terminal, and as plain lines anywhere else. Set `NO_COLOR` to turn colours off.
///
/// If a daemon is using the config's `state_dir`, commands run in the daemon and show the same
/// progress. They then use the daemon's keys, its sandbox and the config that it has loaded.
/// `demo`, `init`, `bump`, `pack`, `schedule`, `root` and `job` always run in your own process.
#[derive(Parser)]
#[command(name = "debwright", version, max_term_width = 100, after_help = EXIT_STATUS)]
pub struct Cli {
    /// The config file [default: $DEBWRIGHT_CONFIG, ./config.toml, /etc/debwright/config.toml]
    #[arg(short, long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Print the result as JSON
    ///
    /// The command prints one object, even if it fails. Only a command line that cannot be parsed
    /// prints no object. Later versions may add fields and values, but will not remove any or
    /// change their meaning.
    #[arg(long, global = true)]
    pub json: bool,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Make a real release of a bundled sample library
    ///
    /// The demo needs no config, only git and a C compiler. It creates a git repository and a
    /// config in a directory, releases the library, and shows the commit, packages, webhooks and
    /// APT repository that result. The directory is kept, so you can try other commands in it.
    Demo(demo::Args),

    /// Write a config for the git repository in the current directory
    ///
    /// This writes `config.toml`, or the file given by -c, and never overwrites a file. It then
    /// lists what it has found and what is left for you to do.
    ///
    /// The settings come from the clone's tags and tracked files, apart from the directories of
    /// tests, examples and third-party code. None of the library's code is run. The remote is
    /// contacted only to find out whether a push would be accepted.
    ///
    /// If no tag or file gives the library's version, the config gets `base = ""`, which `check`
    /// and `release` refuse until you fill it in.
    Init(init::Args),

    /// Raise the build number in a header, and do nothing else
    ///
    /// This only edits the file. It needs no config, and commits nothing.
    Bump(bump::Args),

    /// Package a staging tree, and do nothing else
    ///
    /// The config needs only the project's `package` table. Paths in that table that refer to the
    /// source are relative to the config file's directory. The staging tree is never changed.
    ///
    /// Dependencies are looked up among the system's packages, or in the project's root if it has a
    /// `root` table. Timestamps in the packages are set to `SOURCE_DATE_EPOCH`, or to 2000-01-01 if
    /// that variable is not set.
    Pack(pack::Args),

    /// Show the times of a project's next scheduled runs
    ///
    /// The times are printed one per line. Use this to check a `schedule` before the daemon uses
    /// it.
    Schedule(schedule::Args),

    /// Manage the Debian roots that builds and tests run in
    Root(root::Args),

    /// Run the service in the foreground
    ///
    /// The daemon makes scheduled releases, runs the commands that arrive on its control socket,
    /// and serves the status pages if the config has an `http` table.
    Daemon,

    /// Run a job on an executor (internal)
    ///
    /// debwright starts this command on the executor by itself, and communicates with it through
    /// standard input and output.
    Job,

    /// Write the man pages and shell completions, for packagers
    #[command(hide = true)]
    Manuals {
        /// The directory in which to create `man` and `completions`
        directory: PathBuf,
    },

    // These commands are sent to the daemon if one is running.
    #[command(flatten)]
    Stateful(commands::Command),
}
