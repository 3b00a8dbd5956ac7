//! The commands, as data. Their comments are the help of the command line.

use std::path::PathBuf;

use clap::Subcommand;
use debwright_model::config::s3::Address;
use debwright_model::version::Level;
use debwright_model::{Channel, DistributionName, RunId};
use serde::{Deserialize, Serialize};

#[derive(Subcommand, Serialize, Deserialize)]
pub enum Command {
    /// Test the config, tools, remotes and keys, and list every problem
    Check,
    /// Make one release, or finish an interrupted one
    Release(ReleaseArgs),
    /// Build, package and verify; push, publish and post nothing
    Build(BuildArgs),
    /// Show each project's versions, last run and next firing
    Status,
    /// List runs, newest first
    History(HistoryArgs),
    /// Show a run's steps, packages, checks and notes
    Show(RunArgs),
    /// Show what one release or channel has over another
    Diff(DiffArgs),
    /// Find the first release that held a ticket, a commit or some words
    Find(FindArgs),
    /// Print a run's log
    Logs(LogsArgs),
    /// End a run that has no verified packages yet, that waits, or that has failed
    Cancel(RunArgs),
    /// Build a run's plan again, and compare the packages
    Reproduce(RunArgs),
    /// Stop a project's automatic releases
    Pause(ProjectArgs),
    /// Let a project's automatic releases go on
    Unpause(ProjectArgs),
    /// Put a release into another channel
    Promote(PromoteArgs),
    /// Withdraw a release from a channel, and pause automatic releases into it
    Rollback(RollbackArgs),
    /// Look after the APT repository
    #[command(subcommand)]
    Repo(RepoCommand),
    /// Test, list and retry notifications
    #[command(subcommand)]
    Notify(NotifyCommand),
}

impl Command {
    pub fn sends_events(&self) -> bool {
        match self {
            Self::Release(args) => !args.dry_run,
            // It may finish a promotion or a rollback.
            Self::Repo(RepoCommand::Sync) => true,
            other => matches!(other, Self::Cancel(_) | Self::Promote(_) | Self::Rollback(_)),
        }
    }

    /// The files that it reads from the caller's side.
    pub fn input_files(&mut self) -> &mut [PathBuf] {
        match self {
            Self::Repo(RepoCommand::Add { files, .. }) => files,
            _ => &mut [],
        }
    }

    /// The directory that it fills on the caller's side.
    pub fn output_directory(&mut self) -> Option<&mut PathBuf> {
        match self {
            Self::Build(args) => Some(&mut args.out),
            _ => None,
        }
    }
}

#[derive(clap::Args, Clone, Default, Serialize, Deserialize)]
pub struct ReleaseArgs {
    /// May be left out where the config has one project
    pub project: Option<String>,
    /// Every project, each after those that it needs
    #[arg(long, conflicts_with_all = ["project", "build", "bump"])]
    pub all: bool,
    /// Show the plan, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Release even if nothing has changed
    #[arg(long)]
    pub force: bool,
    /// Jump to this build number
    #[arg(long, value_name = "N")]
    pub build: Option<u64>,
    /// Raise this part of the version too; `revision` keeps the build number
    #[arg(long, value_name = "PART", ignore_case = true)]
    pub bump: Option<Level>,
    /// Let the release through although it breaks the ABI, and record who said so
    #[arg(long)]
    pub accept_abi_break: bool,
    /// The commit that an operator has confirmed. The plan fails if it would build another.
    #[arg(skip)]
    pub only_source: Option<String>,
}

#[derive(clap::Args, Serialize, Deserialize)]
pub struct BuildArgs {
    /// May be left out where the config has one project
    pub project: Option<String>,
    /// The directory for the packages, their manifest and the log
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,
    /// Only this target, such as debian12/arm64, or those of a distribution or an architecture
    #[arg(long)]
    pub target: Option<String>,
    /// In place of the branch: a commit, tag, branch or ref such as refs/pull/7/head. It is built as
    /// unreviewed code, with no secret and no lasting cache
    #[arg(long = "ref", value_name = "REF")]
    pub revision: Option<debwright_git::Revision>,
}

#[derive(clap::Args, Serialize, Deserialize)]
pub struct HistoryArgs {
    /// Only this project's runs
    pub project: Option<String>,
    /// How many to list
    #[arg(short = 'n', value_name = "N", default_value_t = 20)]
    pub limit: u32,
    /// Only runs older than this one
    #[arg(long, value_name = "RUN")]
    pub before: Option<RunId>,
}

#[derive(clap::Args, Serialize, Deserialize)]
pub struct DiffArgs {
    /// A channel, or a release: its Debian version, its semver form or its build number
    #[arg(value_name = "A")]
    pub from: String,
    /// The same for the newer one
    #[arg(value_name = "B")]
    pub to: String,
    /// The project, where there are several
    #[arg(long)]
    pub project: Option<String>,
}

#[derive(clap::Args, Serialize, Deserialize)]
pub struct FindArgs {
    /// A ticket, the start of a commit's id, or words of a summary
    #[arg(required = true)]
    pub text: Vec<String>,
    /// Only in this project
    #[arg(long)]
    pub project: Option<String>,
}

#[derive(clap::Args, Serialize, Deserialize)]
pub struct LogsArgs {
    /// The run's number, as `history` lists it
    pub run: RunId,
    /// Go on printing until the run ends
    #[arg(short, long)]
    pub follow: bool,
    /// Only this attempt, as `show` lists them
    #[arg(long, value_name = "N", conflicts_with = "follow")]
    pub attempt: Option<u32>,
    /// The log of this target's build and tests, such as debian12/arm64
    #[arg(long)]
    pub target: Option<String>,
}

#[derive(clap::Args, Serialize, Deserialize)]
pub struct RunArgs {
    /// The run's number, as `history` lists it
    pub run: RunId,
}

#[derive(clap::Args, Serialize, Deserialize)]
pub struct ProjectArgs {
    /// May be left out where the config has one project
    pub project: Option<String>,
}

#[derive(clap::Args, Serialize, Deserialize)]
pub struct PromoteArgs {
    /// The release: its Debian version, its semver form or its build number
    #[arg(id = "release", value_name = "VERSION", required_unless_present = "all")]
    pub version: Option<String>,
    /// The channel that is to offer it
    #[arg(long, value_name = "CHANNEL")]
    pub to: Channel,
    /// The project, where there are several
    #[arg(long)]
    pub project: Option<String>,
    /// Take along the releases that it was built against
    #[arg(long)]
    pub with_needs: bool,
    /// Each project's current release in the channel that --from names
    #[arg(long, requires = "from", conflicts_with_all = ["release", "project", "with_needs"])]
    pub all: bool,
    /// With --all: the channel to take them from
    #[arg(long, value_name = "CHANNEL", requires = "all", conflicts_with = "release")]
    pub from: Option<Channel>,
    /// Promote it although it breaks the ABI of the channel's current release
    #[arg(long)]
    pub accept_abi_break: bool,
}

#[derive(clap::Args, Serialize, Deserialize)]
pub struct RollbackArgs {
    /// The release: its Debian version, its semver form or its build number [default: the newest]
    #[arg(id = "release", value_name = "VERSION")]
    pub version: Option<String>,
    /// The channel to withdraw from [default: the project's]
    #[arg(long)]
    pub channel: Option<Channel>,
    /// The project, where there are several
    #[arg(long)]
    pub project: Option<String>,
    /// Also withdraw the releases that would break without it
    #[arg(long)]
    pub with_dependants: bool,
    /// Withdraw every release of the project, for example after removing it from the config
    #[arg(long, conflicts_with = "release")]
    pub all_releases: bool,
}

#[derive(Subcommand, Serialize, Deserialize)]
pub enum RepoCommand {
    /// Publish .deb files that were made elsewhere
    Add {
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        /// The channel [default: the one that all projects use, else nightly]
        #[arg(long)]
        channel: Option<Channel>,
        /// Into this distribution's repository
        #[arg(long, value_name = "NAME")]
        distribution: Option<DistributionName>,
    },
    /// List what the channels offer
    List {
        /// Only this channel
        #[arg(long)]
        channel: Option<Channel>,
        /// Only this distribution
        #[arg(long, value_name = "NAME")]
        distribution: Option<DistributionName>,
    },
    /// Check the signatures, the indexes and every package
    Verify {
        /// Check what this address has, instead of the directory and the bucket
        url: Option<Address>,
        /// Only this channel
        #[arg(long)]
        channel: Option<Channel>,
    },
    /// Apply retention, and delete the files that no channel needs
    Prune {
        /// Also delete files that are still in their grace period
        #[arg(long)]
        now: bool,
    },
    /// Print a .sources file for clients, with the public key in it
    Key {
        /// The channel [default: the one that all projects use, else nightly]
        #[arg(long)]
        channel: Option<Channel>,
        /// For the clients of this distribution [default: the only one, if all projects have one]
        #[arg(long, value_name = "NAME")]
        distribution: Option<DistributionName>,
    },
    /// Sign every channel with the configured keys, or create an empty repository
    Sign {
        /// Go on although the old key, the old name, a channel or a package file is lost
        #[arg(long)]
        force: bool,
    },
    /// Copy the repository to the bucket, putting back what is missing there, and run after_publish
    Sync,
    /// Bring the repository back from a copy, which must be signed with our key
    Restore {
        /// The copy's top: s3://, https://, http:// or file://
        url: Address,
        /// Also look for this channel, in a copy that has no list of them
        #[arg(long)]
        channel: Vec<Channel>,
    },
}

#[derive(Subcommand, Serialize, Deserialize)]
pub enum NotifyCommand {
    /// Send a test message now, and say whether it arrived
    Test {
        /// The endpoint's name [default: all endpoints]
        endpoint: Option<String>,
    },
    /// Show the newest deliveries, and all that wait or were lately given up
    List {
        /// How many of the newest to show
        #[arg(short = 'n', long, default_value_t = 20, value_name = "N")]
        limit: u32,
    },
    /// Try every waiting delivery now
    Flush,
}
