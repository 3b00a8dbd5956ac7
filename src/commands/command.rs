//! The commands that use the state directory, as data.
//!
//! The doc comments on commands and arguments are written for users. They become the output of
//! `--help`, the man pages and the manual's command reference.

use std::path::PathBuf;

use anyhow::Result;
use clap::Subcommand;
use debwright_engine::journal::Automation;
use debwright_git::Revision;
use debwright_model::config::Config;
use debwright_model::config::source::Branch;
use debwright_model::version::{Level, NumberRequest};
use debwright_model::{Channel, ExecutorName, ReleaseLine, RunId};
use serde::{Deserialize, Serialize};

use super::repo_command::RepoCommand;

#[derive(Subcommand, Serialize, Deserialize)]
pub enum Command {
    /// Test the config, build tools, remotes and keys, and list every problem
    ///
    /// Nothing is pushed or published. A check is `passed` only if it was really tried. Otherwise
    /// it is `skipped`, with the reason. Only a `failed` check makes the exit status 1. If a daemon
    /// is running, the checks run in the daemon: under the limits of its systemd unit, in its
    /// sandbox and in the project's root.
    ///
    /// The checks include building a small sample, configuring the source, a small job on each
    /// executor, and a push that is started but not completed. The gates do not run: their rows
    /// show whether they are `enabled` for a release. The manual's page on command-line behaviour
    /// explains each row.
    Check,

    /// Make a release, or finish an unfinished one
    ///
    /// A release raises the build number, builds the library, packages it, verifies the packages
    /// and publishes them. The files `SHA256SUMS` and `manifest.json` are written beside the
    /// packages.
    ///
    /// A second invocation for the same project waits for the first. Ctrl-C ends the build's
    /// processes and leaves the run for the next invocation to resume. To end the run itself, use
    /// `debwright cancel`.
    Release(ReleaseArgs),

    /// Build, package and verify a commit, without releasing it
    ///
    /// This builds the tip of the remote branch, unless --ref names another commit. It pushes
    /// nothing, publishes nothing and sends no notifications. The exit status is 1 if a gate fails.
    ///
    /// The packages get the next version with `~local` appended, such as `6.2.0+3582-1~local`. That
    /// version sorts above the last release and below the next one.
    Build(BuildArgs),

    /// Show each project's versions, last run and next scheduled run
    ///
    /// A failed release is shown until a later release succeeds. Anything else that needs attention
    /// is listed as a warning.
    Status,

    /// List runs and their attempts, newest first
    History(HistoryArgs),

    /// Show a run's attempts, steps, packages, checks, notes and notifications
    Show(RunArgs),

    /// Compare two releases or channels
    ///
    /// This shows what B has that A lacks: the dependencies whose releases differ, the changes by
    /// ticket, accepted ABI breaks, exported symbols, the sizes and Depends of the packages, and
    /// the toolchain. Changes that only A has are listed separately.
    ///
    /// The output is limited to the newest 1,000 changes and 100 breaks, and to 500 added and 500
    /// removed symbols for each library. The data comes from the journal, so pruned releases can be
    /// compared too. If the journal lacks something, the rest is compared, with a warning.
    Diff(DiffArgs),

    /// Find the first release that contains a ticket, a commit or some words
    ///
    /// For each matching change, this shows the first release that contained it, and the channels
    /// whose current release contains it. A revert is a change of its own, so a channel still
    /// contains the commit that was reverted.
    ///
    /// The oldest 50 matches are listed. The exit status is 0 even if nothing matches.
    Find(FindArgs),

    /// Find the first release for which a command fails
    ///
    /// The command runs as a smoke test on the published packages, so nothing is built. Each
    /// release is installed with the releases of its dependencies that it was built against. Exit
    /// status 0 means good, 125 skips the release, and any other status means bad.
    ///
    /// The result is the first bad release, the last good one, and the commits between them.
    Bisect(BisectArgs),

    /// Test the published releases against today's distribution
    ///
    /// This refreshes the distribution's package lists, and runs the checks `install`, `load`,
    /// `modules` and `smoke` on each channel's current release. Nothing is built or published. The
    /// exit status is 1 if a check fails. A new failure also sends the event `release.broken`.
    ///
    /// The daemon does this by itself when a package that the release uses has changed.
    Recheck(RecheckArgs),
    /// Print a run's log
    Logs(LogsArgs),

    /// End an unfinished run
    ///
    /// A run can be cancelled if it has no verified packages yet, if it is waiting for a review or
    /// for dependants, or if its last attempt has failed. This works in whichever process the run
    /// is, and waits up to 5 minutes for the run to end. Other runs of the same `release --all`
    /// continue.
    Cancel(RunArgs),

    /// Build a run's plan again and compare the packages
    ///
    /// The build uses the commits, tags, time, baseline and config tables that the plan recorded,
    /// with today's toolchain and flags. It covers all targets, and does not use the compile cache.
    ///
    /// If the packages differ, the new ones are kept, the changes to the toolchain are listed, and
    /// the exit status is 1. Only the newest `apt.keep` runs of each outcome keep their plan, log
    /// and packages.
    Reproduce(RunArgs),

    /// Pause a project's automatic releases, or a channel's scheduled promotions
    ///
    /// Neither the schedule, a push nor a dependency's release starts a release until you run
    /// `debwright unpause`. The pause lasts across restarts of the daemon. `debwright release`
    /// still works.
    Pause(PauseArgs),

    /// Resume a project's automatic releases, or a channel's scheduled promotions
    ///
    /// This ends a pause that `debwright pause` or a rollback has started. Releases resume with the
    /// next scheduled run or push.
    Unpause(PauseArgs),

    /// Publish an existing release in another channel
    ///
    /// The release must pass the ABI gate against that channel. Nothing is built: the channel lists
    /// the same files. Promoting a release a second time changes nothing.
    ///
    /// The promotion stops if the channel's current release has a commit with no equivalent in the
    /// new release, such as a hotfix that has not reached the main branch.
    ///
    /// When several releases are promoted together, each gets its own run, and none is promoted if
    /// one fails its ABI gate. A release is left out, with a note, if the channel has a later
    /// release or has withdrawn this one.
    ///
    /// A promotion waits for a running release of the project. If it is killed or fails, repeat the
    /// command to finish it.
    Promote(PromoteArgs),

    /// Withdraw a release from a channel
    ///
    /// Automatic releases and scheduled promotions into that channel are paused until you run
    /// `debwright unpause`. A withdrawn version can never return to the channel. Its files stay
    /// downloadable for `apt.grace`. apt never downgrades by itself, so this prints the command
    /// that downgrades a client.
    ///
    /// A rollback waits for a running release of the project. If it is killed or fails, repeat the
    /// command to finish it.
    Rollback(RollbackArgs),

    /// Maintain the APT repository
    ///
    /// After a change, the repository is copied to the S3 bucket and `apt.after_publish` is run, if
    /// these are configured. If that fails, the exit status is 1 although the change has been made.
    /// Run `debwright repo sync` to try the copy again.
    #[command(subcommand)]
    Repo(RepoCommand),

    /// Test, list and retry notifications
    #[command(subcommand)]
    Notify(NotifyCommand),
}

impl Command {
    /// Whether the command may start or end a run, and so produce notifications.
    pub fn sends_events(&self) -> bool {
        match self {
            Self::Release(args) => !args.dry_run,
            // A sync may finish a promotion or a rollback.
            Self::Repo(RepoCommand::Sync | RepoCommand::Snapshot { .. }) => true,
            other => matches!(
                other,
                Self::Cancel(_) | Self::Promote(_) | Self::Rollback(_) | Self::Recheck(_)
            ),
        }
    }

    /// The caller's files that the command reads.
    pub fn input_files(&mut self) -> &mut [PathBuf] {
        match self {
            Self::Repo(RepoCommand::Add { files, .. }) => files,
            _ => &mut [],
        }
    }

    /// The caller's directory that the command writes to.
    pub fn output_directory(&mut self) -> Option<&mut PathBuf> {
        match self {
            Self::Build(args) => Some(&mut args.out),
            Self::Repo(RepoCommand::Export { out, .. }) => Some(out),
            _ => None,
        }
    }
}

#[derive(clap::Args, Clone, Default, Serialize, Deserialize)]
pub struct ReleaseArgs {
    /// The project; optional if the config has only one
    pub project: Option<String>,
    /// Release every project, each after its dependencies
    ///
    /// This covers all projects that have a `source`. Projects that do not depend on each other run
    /// in parallel, up to `parallel_builds`. A run that fails or is cancelled does not hold up the
    /// others. --force, --final, --dry-run and --accept-abi-break apply to every project.
    #[arg(long, conflicts_with_all = ["project", "build", "bump", "branch"])]
    pub all: bool,
    /// Release this maintenance branch
    ///
    /// The branch needs a `maintenance` table in the config, which names its channel. The release
    /// keeps the build number of the newest release that the branch contains, and raises the
    /// revision, as in `6.2.0+3454.1-1`.
    #[arg(long)]
    pub branch: Option<Branch>,
    /// Make a final release, whose version is the base alone, such as 6.3.0-1
    ///
    /// It passes every gate and takes a number like any other release. This implies --force. It is
    /// refused if the base already has a `+` version, which would sort higher. Set
    /// `version.prerelease` so that the nightlies before it sort lower.
    #[arg(long = "final")]
    pub is_final: bool,
    /// Show the plan and the release notes, without pushing anything or recording a run
    #[arg(long)]
    pub dry_run: bool,
    /// Release even if nothing has changed
    #[arg(long)]
    pub force: bool,
    /// Use this build number
    ///
    /// The number must be higher than every number that has been used. This does not imply --force.
    #[arg(long, value_name = "N")]
    pub build: Option<u64>,
    /// Raise this part of the version
    ///
    /// `major`, `minor` and `patch` raise that part of `version.base.macros`, reset the lower parts
    /// and raise the build number. `revision` raises `version.revision_macro` and keeps the build
    /// number. This does not imply --force.
    #[arg(long, value_name = "PART", ignore_case = true)]
    pub bump: Option<Level>,
    /// Publish the release even if it breaks the ABI, and record who accepted the break
    ///
    /// If the ABI gate has stopped a run, this accepts the breaks that the gate reported, and
    /// finishes that run under the same number. Any further break stops the run again. Without an
    /// earlier stop, this accepts every break that is found.
    ///
    /// If a type has changed under the same SONAME, the project's dependants are rebuilt from their
    /// newest commits and published together with this release.
    #[arg(long)]
    pub accept_abi_break: bool,
    /// Release even if the channel's current release has commits that this release lacks
    ///
    /// This only matters if a maintenance branch shares its channel with another branch.
    #[arg(long)]
    pub drop_changes: bool,
    /// The commit that an operator has confirmed. Planning fails if it selects a different commit.
    #[arg(skip)]
    pub only_source: Option<String>,
}

impl ReleaseArgs {
    /// The arguments of a plain release of this line.
    pub fn of(line: &ReleaseLine) -> Self {
        Self {
            project: Some(line.project.to_string()),
            branch: line.branch.clone(),
            ..Self::default()
        }
    }

    pub fn number_request(&self) -> NumberRequest {
        NumberRequest { build: self.build, bump: self.bump, is_final: self.is_final }
    }
}

#[derive(clap::Args, Serialize, Deserialize)]
pub struct BuildArgs {
    /// The project; optional if the config has only one
    pub project: Option<String>,
    /// The directory for the packages, their manifest and the log
    ///
    /// Besides the packages, it gets `build.log`, `SHA256SUMS` and `manifest.json`. With
    /// `distributions`, each target gets a subdirectory, such as `debian12-arm64`.
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,
    /// Build only this target, such as debian12/arm64
    ///
    /// The name of a distribution or of an architecture selects all of its targets.
    #[arg(long)]
    pub target: Option<String>,
    /// Build this commit, tag, branch or ref, such as refs/pull/7/head
    ///
    /// The code is treated as unreviewed. It always runs in the sandbox and without network access.
    /// From `build.env` it gets only `PATH` and the values that are plain strings in the config, so
    /// it sees no secrets. Its work directory and cache are deleted afterwards. It may only use
    /// submodule URLs that the configured branch also uses.
    #[arg(long = "ref", value_name = "REF")]
    pub revision: Option<Revision>,
}

#[derive(clap::Args, Serialize, Deserialize)]
pub struct HistoryArgs {
    /// List only this project's runs
    pub project: Option<String>,
    /// The number of runs to list
    #[arg(short = 'n', value_name = "N", default_value_t = 20)]
    pub limit: u32,
    /// List only the runs that are older than this run
    #[arg(long, value_name = "RUN")]
    pub before: Option<RunId>,
}

#[derive(clap::Args, Serialize, Deserialize)]
pub struct DiffArgs {
    /// The release or channel to compare from
    ///
    /// A channel stands for its current release. Name a release by its Debian version (1.2.0+41-1),
    /// its semver form (1.2.0+41) or its build number (41).
    #[arg(value_name = "A")]
    pub from: String,
    /// The release or channel to compare to, in the same forms as A
    #[arg(value_name = "B")]
    pub to: String,
    /// The project; optional if there is only one
    #[arg(long)]
    pub project: Option<String>,
}

#[derive(clap::Args, Serialize, Deserialize)]
pub struct FindArgs {
    /// A ticket, the start of a commit ID, or words from a summary
    ///
    /// A ticket, in upper or lower case, finds the commits that name it anywhere in their message,
    /// including merges. GPU-41 does not find GPU-412.
    ///
    /// Seven or more digits of a commit ID find that commit. Merges, bumps and unreleased commits
    /// are looked up in git, as it was last fetched.
    ///
    /// Words find the changes whose summary and tickets contain all of them. A word of three or
    /// more letters also matches as a prefix, so `alloc` finds `allocator`.
    ///
    /// The text may be up to 200 bytes long.
    #[arg(required = true)]
    pub text: Vec<String>,
    /// Search only this project and its dependencies
    ///
    /// For a match in a dependency, the output also names the first release of this project that
    /// was built against it.
    #[arg(long)]
    pub project: Option<String>,
}

#[derive(clap::Args, Serialize, Deserialize)]
pub struct BisectArgs {
    /// A release for which the command succeeds, or a channel that has one
    ///
    /// Name a release by its Debian version (1.2.0+41-1), its semver form (1.2.0+41) or its build
    /// number (41).
    #[arg(long, value_name = "A")]
    pub good: String,
    /// A later release for which the command fails, in the same forms as A
    #[arg(long, value_name = "B")]
    pub bad: String,
    /// The project; optional if the config has only one
    #[arg(long)]
    pub project: Option<String>,
    /// Test the packages of this target [default: the first that this machine can run]
    #[arg(long)]
    pub target: Option<String>,
    /// Run the command on this executor [default: where the target's smoke tests run]
    #[arg(long, value_name = "NAME")]
    pub executor: Option<ExecutorName>,
    /// The command and its arguments, or one argument with a whole shell command
    ///
    /// The command runs in the sandbox of the smoke tests, and does not see your files. If it
    /// starts with the relative path of a script, such as ./test.sh, that script is copied into the
    /// sandbox. The script may be up to 64 KiB long.
    #[arg(last = true, required = true, value_name = "COMMAND")]
    pub command: Vec<String>,
}

#[derive(clap::Args, Serialize, Deserialize)]
pub struct RecheckArgs {
    /// Test only this project's releases
    pub project: Option<String>,
    /// Test only this channel's releases
    #[arg(long)]
    pub channel: Option<Channel>,
}

#[derive(clap::Args, Serialize, Deserialize)]
pub struct LogsArgs {
    /// The run's number, as listed by `debwright history`
    pub run: RunId,
    /// Keep printing new lines until the run ends
    #[arg(short, long)]
    pub follow: bool,
    /// Print only this attempt, as numbered by `debwright show`
    #[arg(long, value_name = "N", conflicts_with = "follow")]
    pub attempt: Option<u32>,
    /// Print the log of this target's build and tests, such as debian12/arm64
    #[arg(long)]
    pub target: Option<String>,
}

#[derive(clap::Args, Serialize, Deserialize)]
pub struct RunArgs {
    /// The run's number, as listed by `debwright history`
    pub run: RunId,
}

#[derive(clap::Args, Serialize, Deserialize)]
pub struct PauseArgs {
    /// The project; optional if the config has only one
    pub project: Option<String>,
    /// Only this maintenance branch
    ///
    /// A pause of the whole project also applies to its branches.
    #[arg(long)]
    pub branch: Option<Branch>,
    /// The scheduled promotions into this channel, instead of a project's releases
    #[arg(long, conflicts_with_all = ["project", "branch"])]
    pub channel: Option<Channel>,
}

impl PauseArgs {
    /// Returns what the arguments name, or a usage error if the config has no such thing.
    pub fn resolve(&self, config: &Config) -> Result<Automation> {
        if let Some(channel) = &self.channel {
            config.scheduled_promotion(channel)?;
            return Ok(Automation::PromotionsInto(channel.clone()));
        }
        let project = config.project(self.project.as_deref())?.on_branch(self.branch.as_ref())?;
        Ok(Automation::Releases(project.line()))
    }
}

impl From<&Automation> for PauseArgs {
    fn from(automation: &Automation) -> Self {
        match automation {
            Automation::Releases(line) => Self {
                project: Some(line.project.to_string()),
                branch: line.branch.clone(),
                channel: None,
            },
            Automation::PromotionsInto(channel) => {
                Self { project: None, branch: None, channel: Some(channel.clone()) }
            }
        }
    }
}

#[derive(clap::Args, Serialize, Deserialize)]
pub struct PromoteArgs {
    /// The release to promote
    ///
    /// Give its Debian version (1.2.0+41-1), its semver form (1.2.0+41) or its build number (41).
    #[arg(id = "release", value_name = "VERSION", required_unless_present_any = ["all", "soaked"])]
    pub version: Option<String>,
    /// The channel to publish the release in
    ///
    /// The channel is created if it does not exist. A new name is refused if it differs from an
    /// existing name only in letter case.
    #[arg(long, value_name = "CHANNEL")]
    pub to: Channel,
    /// The project; optional if there is only one
    #[arg(long)]
    pub project: Option<String>,
    /// Also promote the releases that this release was built against
    ///
    /// If retention has removed such a release, the next higher release of that dependency is
    /// promoted.
    #[arg(long)]
    pub with_needs: bool,
    /// Promote each project's current release in the channel given by --from
    ///
    /// This includes any older release whose SONAME the current releases still use. If the
    /// destination has withdrawn a release, the releases that would not work without it are left
    /// out too. Clients see all of the promoted releases or none.
    #[arg(long, requires = "from", conflicts_with_all = ["release", "project", "with_needs"])]
    pub all: bool,
    /// The channel that --all promotes from
    #[arg(long, value_name = "CHANNEL", requires = "all", conflicts_with = "release")]
    pub from: Option<Channel>,
    /// Promote the releases that the channel's scheduled promotion would take now
    ///
    /// Use this to repeat a scheduled promotion that has stopped, or to accept what stopped it.
    #[arg(long, conflicts_with_all = ["release", "project", "with_needs", "all"])]
    pub soaked: bool,
    /// Promote even if the channel's current release has commits with no equivalent in the new one
    #[arg(long)]
    pub drop_changes: bool,
    /// Promote the release even if it breaks the ABI of the channel's current release
    ///
    /// This is not needed for a break that was accepted when the release was made.
    #[arg(long)]
    pub accept_abi_break: bool,
}

#[derive(clap::Args, Serialize, Deserialize)]
pub struct RollbackArgs {
    /// The release to withdraw [default: the newest in the channel]
    ///
    /// Give its Debian version (1.2.0+41-1), its semver form (1.2.0+41) or its build number (41).
    #[arg(id = "release", value_name = "VERSION")]
    pub version: Option<String>,
    /// The channel to withdraw the release from [default: the project's channel]
    #[arg(long)]
    pub channel: Option<Channel>,
    /// The project; optional if there is only one
    #[arg(long)]
    pub project: Option<String>,
    /// Also withdraw the dependants' releases that would break without this release
    #[arg(long)]
    pub with_dependants: bool,
    /// Withdraw every release of the project
    ///
    /// Use this to retire a project that you no longer build, for example after removing it from
    /// the config.
    #[arg(long, conflicts_with = "release")]
    pub all_releases: bool,
}

#[derive(Subcommand, Serialize, Deserialize)]
pub enum NotifyCommand {
    /// Send a test message, and report whether it arrived
    ///
    /// The message bypasses the queue and is not retried. The exit status is 1 if a message did not
    /// arrive.
    Test {
        /// The endpoint's name [default: all endpoints]
        endpoint: Option<String>,
    },

    /// List the newest deliveries, and all that are waiting or were recently given up
    List {
        /// The number of newest deliveries to list
        #[arg(short = 'n', long, default_value_t = 20, value_name = "N")]
        limit: u32,
    },

    /// Retry every waiting delivery now
    ///
    /// If a server has asked for a pause, this waits only if the pause is at most 10 seconds. The
    /// exit status is 1 if a delivery was given up or is still waiting.
    Flush,
}
