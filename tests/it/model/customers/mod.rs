//! A model of the releases for customers: final versions, hotfixes, promotions and snapshots.
//!
//! Each fix is a file that the packages install, so the model reads from the published packages
//! which fixes a release has.

mod harness;

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};

use self::harness::Harness;
use super::sequences::{ModelTest, selected_seeds};

const SEQUENCE_LENGTH: usize = 30;

#[derive(Debug, Clone, PartialEq)]
enum Operation {
    /// Pushes an unrelated commit to the main branch.
    Commit,
    /// Pushes a fix to the maintenance branch.
    Fix,
    /// Copies every fix to the main branch.
    PickFixes,
    /// Starts the maintenance branch again, at the current release of `stable`.
    CutBranch,
    RaiseBaseVersion,
    /// Runs a command. If a fault point is given, the command is killed when it reaches the point.
    Run(Command, Option<&'static str>),
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Command {
    Nightly,
    Final,
    Hotfix,
    Promote,
    PromoteAndDrop,
    Rollback,
    Snapshot(&'static str),
    DeleteSnapshot(&'static str),
    Prune,
    Export,
}

impl Command {
    fn fault_points(self) -> Vec<&'static str> {
        let own = match self {
            Self::Nightly | Self::Final | Self::Hotfix => {
                "after-plan before-bump after-bump after-verify after-publish before-tag after-tag"
            }
            Self::Promote | Self::PromoteAndDrop => "after-verify promote-published",
            Self::Rollback => "rollback-paused rollback-withdrawn",
            Self::Snapshot(_) => "snapshot-created",
            Self::DeleteSnapshot(_) => "apt-head-removed snapshot-deleted",
            Self::Prune | Self::Export => "apt-file-deleted",
        };
        own.split(' ').chain(["apt-signed", "apt-committed"]).collect()
    }
}

const MODEL_TEST: ModelTest<Operation> = ModelTest {
    generate: sequence,
    execute: |_, operations| {
        let mut harness = Harness::new();
        for operation in operations {
            harness.apply(operation);
        }
        harness.finish()
    },
    without_fault: |operation| match operation {
        Operation::Run(command, Some(_)) => Some(Operation::Run(*command, None)),
        _ => None,
    },
};

fn sequence(seed: u64) -> Vec<Operation> {
    let random = &mut StdRng::seed_from_u64(seed);
    let mut operations = Vec::new();
    while operations.len() < SEQUENCE_LENGTH {
        let name = *["q1", "q2"].choose(random).unwrap();
        // Most changes test little unless a certain command follows them.
        let steps: [(u32, &[Operation], &[Command]); 11] = [
            (6, &[Operation::Commit], &[Command::Nightly]),
            (3, &[Operation::RaiseBaseVersion], &[Command::Final]),
            (1, &[], &[Command::Final]),
            (5, &[Operation::CutBranch, Operation::Fix], &[Command::Hotfix]),
            (3, &[Operation::Fix], &[Command::Hotfix]),
            (3, &[Operation::PickFixes], &[Command::Nightly, Command::Promote]),
            (6, &[], &[Command::Promote]),
            (2, &[], &[*[Command::PromoteAndDrop, Command::Rollback].choose(random).unwrap()]),
            (4, &[], &[Command::Snapshot(name)]),
            (2, &[], &[Command::DeleteSnapshot(name)]),
            (3, &[], &[Command::Prune, Command::Export]),
        ];
        let (_, changes, commands) = steps.choose_weighted(random, |step| step.0).unwrap();
        operations.extend_from_slice(changes);
        for &command in *commands {
            let is_killed = random.gen_bool(0.35);
            if is_killed {
                operations
                    .push(Operation::Run(command, command.fault_points().choose(random).copied()));
            }
            if !is_killed || random.gen_bool(0.5) {
                operations.push(Operation::Run(command, None));
            }
        }
    }
    operations
}

#[test]
fn random_sequences_agree_with_the_model() {
    assert!(MODEL_TEST.run_seeds(selected_seeds(0..4)).values().sum::<usize>() > 0);
}
