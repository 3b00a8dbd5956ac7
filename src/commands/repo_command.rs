//! The `repo` commands, as data. The doc comments are written for users, as in `command`.

use std::path::PathBuf;

use clap::Subcommand;
use debwright_model::config::s3::Address;
use debwright_model::{Channel, DistributionName};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Subcommand, Serialize, Deserialize)]
pub enum RepoCommand {
    /// Publish .deb files that were built elsewhere
    ///
    /// Either all files are published or none. A package is refused if it is truncated or damaged,
    /// has a relation that apt cannot parse, or would break the channel. Add packages that belong
    /// together in one command.
    ///
    /// Each package joins the release of its source package, which then counts as a project for
    /// retention, `promote` and `rollback`. A published name, version and architecture can never
    /// get different contents. Adding the same file again changes nothing.
    Add {
        /// The packages to publish
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        /// The channel to publish in [default: the channel that all projects use, or nightly]
        #[arg(long)]
        channel: Option<Channel>,
        /// Publish in this distribution's repository
        ///
        /// A package is refused if its version names another distribution.
        #[arg(long, value_name = "NAME")]
        distribution: Option<DistributionName>,
    },

    /// List the published releases and the snapshots
    List {
        /// List only this channel or snapshot
        #[arg(long)]
        channel: Option<Channel>,
        /// List only this distribution
        #[arg(long, value_name = "NAME")]
        distribution: Option<DistributionName>,
    },

    /// Freeze a channel under a new name, or delete such a snapshot
    ///
    /// A snapshot is a read-only suite, which clients follow like a channel. It copies no package,
    /// and retention spares its files. `debwright repo key --channel NAME` prints what its clients
    /// need.
    Snapshot {
        /// The name of the snapshot's suite
        name: Channel,
        /// The channel to freeze
        #[arg(long, required_unless_present = "delete")]
        channel: Option<Channel>,
        /// Freeze the channel as it was at this time, such as 2030-01-31T12:00:00Z
        ///
        /// The files of that time must still be in the repository.
        #[arg(long, value_name = "TIME", value_parser = parse_time)]
        at: Option<Timestamp>,
        /// Delete the snapshot
        #[arg(long, conflicts_with_all = ["channel", "at"])]
        delete: bool,
    },

    /// Write one channel into a directory, as a complete signed repository
    ///
    /// Use this for a site with no network. The copy has the channel's packages for every
    /// distribution and the public key, and no trace of any other channel.
    Export {
        /// The channel or the snapshot to export
        #[arg(long)]
        channel: Channel,
        /// A new or empty directory
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },

    /// Verify the signatures, the indexes and every package
    ///
    /// This reads every byte of the repository's directory and of the S3 bucket, if there is one.
    /// The exit status is 1 if there is a problem.
    Verify {
        /// Verify the repository at this URL, instead of the directory and the bucket
        ///
        /// Give the URL of the top directory, or of one distribution. A cache that serves an old
        /// `InRelease` is reported as stale.
        url: Option<Address>,
        /// Verify only this channel
        #[arg(long)]
        channel: Option<Channel>,
    },

    /// Apply retention to all channels, and delete the files that no channel needs
    ///
    /// Use this after lowering `apt.keep`. It also removes files that a killed publication has left
    /// behind.
    Prune {
        /// Also delete files that are still in their grace period
        ///
        /// A client that has run `apt update` and has not yet downloaded such a file will fail.
        #[arg(long)]
        now: bool,
    },

    /// Print a .sources file for clients, with the public key embedded
    ///
    /// Save the output in /etc/apt/sources.list.d/ on the client. With --json, the output also
    /// contains the key on its own.
    Key {
        /// The channel or the snapshot that clients follow
        ///
        /// The default is the channel that all projects use, or nightly.
        #[arg(long)]
        channel: Option<Channel>,
        /// The clients' distribution
        ///
        /// This is optional if all projects release into the same single distribution.
        #[arg(long, value_name = "NAME")]
        distribution: Option<DistributionName>,
    },

    /// Write and sign every channel again, or create an empty repository
    ///
    /// The channels are signed with the configured keys, so run this after adding, extending or
    /// removing a key. It also rebuilds a missing `Packages` index.
    Sign {
        /// Continue even if the old key, the old name, a channel or a package file is lost
        ///
        /// This forgets channels that have vanished, removes releases whose files are gone, and
        /// signs with the configured keys and `apt.name`. Each loss is reported. It also allows
        /// `apt.after_publish` to overwrite a newer mirror.
        #[arg(long)]
        force: bool,
    },

    /// Bring the S3 bucket up to date, and run `apt.after_publish`
    ///
    /// Files that the bucket has lost are uploaded again. A promotion or a rollback whose copy had
    /// failed is finished.
    Sync,

    /// Restore the repository from a copy
    ///
    /// Install the signing key first: every channel must be signed with it, and every file must
    /// match its signed hash. `apt.dir` must not contain another repository. No channel appears
    /// until all are complete, and a second invocation continues where the first stopped.
    ///
    /// The history of runs and the roots are not part of a copy.
    Restore {
        /// The URL of the copy: s3://, https://, http:// or file://
        ///
        /// Give the top directory, above the directories of any distributions. An s3:// URL uses
        /// the credentials in `apt.s3`.
        url: Address,
        /// Also restore this channel (repeatable)
        ///
        /// The channels in the config and in the copy's `debwright-channels.txt` are found
        /// automatically.
        #[arg(long)]
        channel: Vec<Channel>,
    },
}

/// Parses a time with its zone. A time in UTC may also be written as the commands print it.
fn parse_time(text: &str) -> Result<Timestamp, &'static str> {
    let time = text.trim().replace(" UTC", "Z").parse();
    time.map_err(|_| "write a date, a time and a zone, as in 2030-01-31T12:00:00Z")
}
