//! The operations on a single project, and the generator of their random sequences.
//!
//! Any change to the order, number or type of the random draws changes the sequence of every seed.

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};

pub const CHANNELS: [&str; 2] = ["nightly", "stable"];

pub const PLAIN_RELEASE: Command = Command::Release { flags: "" };

/// One element of a sequence: a command, or a change to debwright's environment.
#[derive(Debug, Clone, PartialEq)]
pub enum Operation {
    /// Pushes a commit that builds, even if the previous commit was broken.
    Commit,
    /// Pushes a commit that does not compile.
    BrokenCommit,
    /// Pushes a commit that removes an exported function, and so breaks the ABI.
    RemoveExport,
    /// Runs a command. If a fault point is given, the command is killed when it reaches the point.
    Run(Command, Option<String>),
    /// Cancels an open run.
    Cancel,
    /// Runs `repo sync`.
    Sync,
    ChangeCompression,
    RaiseEpoch,
    RaiseBaseVersion,
    RotateKey,
    /// Starts a release, and rotates the signing key right after its build.
    RotateKeyDuringRelease,
    /// Takes the git remote down, or brings it back.
    ToggleRemote,
    /// Takes the mirror down, or brings it back.
    ToggleMirror,
    /// Copies the state directory and the repository.
    Backup,
    /// Restores the state directory from the last backup.
    Restore {
        with_repository: bool,
    },
    /// Fixes every problem outside debwright, and expects a successful release.
    Repair,
}

/// A command that can be killed. An `age` selects one of the releases that a channel has ever
/// published, and counts back from 0 for the newest.
#[derive(Debug, Clone, PartialEq)]
pub enum Command {
    Release {
        flags: &'static str,
    },
    /// Promotes a release from `nightly` to `stable`.
    Promote {
        age: usize,
        flags: &'static str,
    },
    /// Without an `age`, the command names no release.
    Rollback {
        channel: &'static str,
        age: Option<usize>,
    },
    Prune,
}

impl Command {
    /// Returns the fault points that this command can reach in any project.
    fn fault_points(&self) -> Vec<String> {
        let (steps, command_points) = match self {
            Self::Release { .. } => (
                "plan bump build package verify publish sync tag",
                "apt-package-copied apt-package-placed apt-package-placed:2 event-sent",
            ),
            Self::Promote { .. } => ("verify publish sync", "promote-published event-sent"),
            Self::Rollback { .. } => {
                ("withdraw sync", "rollback-paused rollback-withdrawn event-sent")
            }
            Self::Prune => ("", ""),
        };
        let repository_points =
            "apt-indexes-stored apt-signed apt-indexes-named apt-committed apt-file-deleted";

        let mut points = Vec::new();
        for step in steps.split_whitespace() {
            points.extend(["before", "after", "journalled"].map(|when| format!("{when}-{step}")));
        }
        points.extend(command_points.split_whitespace().map(String::from));
        points.extend(repository_points.split_whitespace().map(String::from));
        points
    }

    /// Returns the fault points at which one target can be further along than another.
    fn fault_points_between_targets(&self) -> Vec<&'static str> {
        let mut points = vec!["apt-distribution-written", "apt-committed", "apt-signed:2"];
        if matches!(self, Self::Release { .. }) {
            points.extend([
                "target-build:2",
                "target-package:2",
                "target-verify",
                "target-verify:2",
            ]);
        }
        points
    }
}

/// Returns whether the seed's project is built for two distributions.
pub fn has_targets(seed: u64) -> bool {
    seed % 2 == 1
}

/// Generates the seed's sequence. It starts with a release and ends with [`Operation::Repair`].
pub fn sequence(seed: u64, length: usize) -> Vec<Operation> {
    let mut random = StdRng::seed_from_u64(seed);
    let mut operations = vec![Operation::Run(PLAIN_RELEASE, None)];
    while operations.len() < length - 1 {
        let operation = random_operation(&mut random);
        operations.push(operation.clone());
        match operation {
            // People repeat a command that was killed.
            Operation::Run(command, Some(_)) if random.gen_bool(0.3) => {
                operations.push(Operation::Run(command, None));
            }
            // A release tests little unless it follows a commit.
            Operation::Commit | Operation::BrokenCommit | Operation::RemoveExport
                if random.gen_bool(0.7) =>
            {
                operations.push(maybe_killed(PLAIN_RELEASE, &mut random));
            }
            // If the server stayed down, the rest of the sequence would fail in the same way.
            Operation::ToggleRemote | Operation::ToggleMirror => {
                for _ in 0..random.gen_range(1..5) {
                    operations.push(random_operation(&mut random));
                }
                operations.push(operation);
            }
            _ => {}
        }
    }
    operations.truncate(length - 1);

    if has_targets(seed) {
        move_kills_between_targets(&mut operations, &mut random);
    }
    operations.push(Operation::Repair);
    operations
}

/// Changes most of the fault points to points between two targets.
fn move_kills_between_targets(operations: &mut [Operation], random: &mut StdRng) {
    for operation in operations {
        if let Operation::Run(command, Some(point)) = operation
            && random.gen_bool(0.6)
        {
            *point = command.fault_points_between_targets().choose(random).unwrap().to_string();
        }
    }
}

fn maybe_killed(command: Command, random: &mut StdRng) -> Operation {
    let point = command.fault_points().choose(random).unwrap().clone();
    let is_killed = random.gen_bool(0.45);
    Operation::Run(command, is_killed.then_some(point))
}

fn random_operation(random: &mut StdRng) -> Operation {
    let flags = if random.gen_bool(0.3) { "--accept-abi-break" } else { "" };
    // The divisions favour recent releases and `nightly`.
    let age = random.gen_range(0..5) / 2;
    let channel = CHANNELS[random.gen_range(0..5) / 3];

    let weighted_operations = [
        (14, maybe_killed(Command::Release { flags }, random)),
        (3, maybe_killed(Command::Release { flags: "--force" }, random)),
        (10, maybe_killed(Command::Promote { age, flags }, random)),
        (8, maybe_killed(Command::Rollback { channel, age: None }, random)),
        (2, maybe_killed(Command::Rollback { channel, age: Some(age) }, random)),
        (3, maybe_killed(Command::Prune, random)),
        (18, Operation::Commit),
        (4, Operation::BrokenCommit),
        (4, Operation::RemoveExport),
        (4, Operation::Cancel),
        (2, Operation::Sync),
        (3, Operation::ChangeCompression),
        (1, Operation::RaiseEpoch),
        (1, Operation::RaiseBaseVersion),
        (2, Operation::RotateKey),
        (2, Operation::RotateKeyDuringRelease),
        (2, Operation::ToggleRemote),
        (3, Operation::ToggleMirror),
        (6, Operation::Backup),
        (3, Operation::Restore { with_repository: false }),
        (2, Operation::Restore { with_repository: true }),
        (4, Operation::Repair),
    ];
    let (_, operation) =
        weighted_operations.choose_weighted(random, |(weight, _)| *weight).unwrap();
    operation.clone()
}
