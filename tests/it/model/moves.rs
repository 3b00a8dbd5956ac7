//! What people and machines do to a project, drawn at random.

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};

pub const CHANNELS: [&str; 2] = ["nightly", "stable"];

#[derive(Debug, Clone, PartialEq)]
pub enum Move {
    /// It also mends a broken build.
    Commit,
    BrokenCommit,
    RemoveExport,
    /// With the fault point at which it is killed, if it comes there.
    Call(Call, Option<String>),
    Cancel,
    Sync,
    ChangeCompression,
    RaiseEpoch,
    RaiseBase,
    RotateKey,
    /// A release during whose build the key is rotated.
    RotateKeyInRelease,
    /// Each takes the server down, or brings it back.
    SwitchRemote,
    SwitchMirror,
    Backup,
    Restore {
        repository_too: bool,
    },
    /// Puts right all that is outside debwright, and expects a release.
    Mend,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Call {
    Release {
        flags: &'static str,
    },
    /// `age` counts back from the newest release that the channel has had.
    Promote {
        age: usize,
        flags: &'static str,
    },
    Rollback {
        channel: &'static str,
        age: Option<usize>,
    },
    Prune,
}

impl Call {
    fn points_among_targets(&self) -> Vec<&'static str> {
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

    fn fault_points(&self) -> Vec<String> {
        let (steps, others) = match self {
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
        let in_repository =
            "apt-indexes-stored apt-signed apt-indexes-named apt-committed apt-file-deleted";
        let around = |step| ["before", "after", "journalled"].map(|when| format!("{when}-{step}"));
        let others = others.split_whitespace().chain(in_repository.split(' ')).map(String::from);
        steps.split_whitespace().flat_map(around).chain(others).collect()
    }
}

/// The projects of odd seeds have two distributions.
pub fn has_targets(seed: u64) -> bool {
    seed % 2 == 1
}

/// The same seed gives the same moves. The last one is always [`Move::Mend`].
pub fn sequence(seed: u64, length: usize) -> Vec<Move> {
    let mut random = StdRng::seed_from_u64(seed);
    let mut moves = vec![Move::Call(Call::Release { flags: "" }, None)];
    while moves.len() < length - 1 {
        let next = draw(&mut random);
        // People repeat a command that was killed, and a release is dull without a commit.
        match &next {
            Move::Call(call, Some(_)) if random.gen_bool(0.3) => {
                moves.extend([next.clone(), Move::Call(call.clone(), None)]);
            }
            Move::Commit | Move::BrokenCommit | Move::RemoveExport if random.gen_bool(0.7) => {
                moves.extend([next, maybe_killed(Call::Release { flags: "" }, &mut random)]);
            }
            // A server that stayed down would make the rest of the sequence fail alike.
            Move::SwitchRemote | Move::SwitchMirror => {
                let meanwhile = (0..random.gen_range(1..5)).map(|_| draw(&mut random));
                moves.extend([next.clone()].into_iter().chain(meanwhile).chain([next]));
            }
            _ => moves.push(next),
        }
    }
    moves.truncate(length - 1);
    for next in moves.iter_mut().filter(|_| has_targets(seed)) {
        if let Move::Call(call, Some(point)) = next
            && random.gen_bool(0.6)
        {
            *point = call.points_among_targets().choose(&mut random).unwrap().to_string();
        }
    }
    moves.push(Move::Mend);
    moves
}

fn maybe_killed(call: Call, random: &mut StdRng) -> Move {
    let point = call.fault_points().choose(random).cloned();
    Move::Call(call, point.filter(|_| random.gen_bool(0.45)))
}

fn draw(random: &mut StdRng) -> Move {
    let accept = if random.gen_bool(0.3) { "--accept-abi-break" } else { "" };
    let (age, channel) = (random.gen_range(0..5) / 2, CHANNELS[random.gen_range(0..5) / 3]);
    let calls = [
        (14, Call::Release { flags: accept }),
        (3, Call::Release { flags: "--force" }),
        (10, Call::Promote { age, flags: accept }),
        (8, Call::Rollback { channel, age: None }),
        (2, Call::Rollback { channel, age: Some(age) }),
        (3, Call::Prune),
    ];
    let mut choices = calls.map(|(weight, call)| (weight, maybe_killed(call, random))).to_vec();
    choices.extend([
        (18, Move::Commit),
        (4, Move::BrokenCommit),
        (4, Move::RemoveExport),
        (4, Move::Cancel),
        (2, Move::Sync),
        (3, Move::ChangeCompression),
        (1, Move::RaiseEpoch),
        (1, Move::RaiseBase),
        (2, Move::RotateKey),
        (2, Move::RotateKeyInRelease),
        (2, Move::SwitchRemote),
        (3, Move::SwitchMirror),
        (6, Move::Backup),
        (3, Move::Restore { repository_too: false }),
        (2, Move::Restore { repository_too: true }),
        (4, Move::Mend),
    ]);
    choices.choose_weighted(random, |(weight, _)| *weight).unwrap().1.clone()
}
