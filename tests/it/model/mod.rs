//! Model-based tests, which run random sequences of operations against the real program.
//!
//! An ordinary test covers a scenario that someone thought of. These tests look for bugs in the
//! combinations that nobody thought of, such as a killed rollback followed by a restored backup.
//!
//! 1. A seed determines a sequence of [`operations`]: commits, commands, kills, outages and so on.
//! 2. The [`harness`] applies each operation to a real [`environment`], which consists of a git
//!    remote, an APT repository, a mirror and apt clients.
//! 3. After each operation, the harness observes the environment and passes the result to the
//!    [`oracle`], a simple model of the expected state. A killed command can leave one of several
//!    valid states, so the oracle does not predict the next state. It checks that the observed
//!    change is allowed, and then records the change.
//! 4. If a check fails, [`sequences`] removes operations for as long as the failure persists. It
//!    then prints the seed and the shortened sequence.
//!
//! The modules here test one project in depth. [`stacks`] applies the same method to several
//! projects that depend on each other, and [`customers`] to final releases, hotfixes and snapshots.
//!
//! `DEBWRIGHT_TEST_SEEDS=FROM..TO` selects the seeds, so `7..8` repeats seed 7.
//! `DEBWRIGHT_TEST_NO_SHRINKING=1` reports a failure without shortening its sequence.
//! `tests/sequences` runs 500 seeds against each model.

mod builds;
mod customers;
mod environment;
mod harness;
mod operations;
mod oracle;
mod sequences;
mod stacks;

use harness::Harness;
use operations::{Command, Operation, has_targets, sequence};
use sequences::{ModelTest, selected_seeds};

const SEQUENCE_LENGTH: usize = 30;

const MODEL_TEST: ModelTest<Operation> = ModelTest {
    generate: |seed| sequence(seed, SEQUENCE_LENGTH),
    execute: |seed, operations| {
        let mut harness = Harness::new(has_targets(seed));
        for operation in operations {
            harness.apply(operation);
        }
        harness.outcome_counts
    },
    without_fault: |operation| match operation {
        Operation::Run(command, Some(_)) => Some(Operation::Run(command.clone(), None)),
        _ => None,
    },
};

#[test]
fn random_sequences_agree_with_the_model() {
    run_seeds_where(|seed| !has_targets(seed));
}

#[test]
fn random_sequences_with_targets_agree_with_the_model() {
    run_seeds_where(has_targets);
}

fn run_seeds_where(is_included: fn(u64) -> bool) {
    let seeds = selected_seeds(0..8).filter(|seed| is_included(*seed));
    let outcome_counts = MODEL_TEST.run_seeds(seeds);
    // The counts are empty if none of the selected seeds is included.
    assert!(outcome_counts.is_empty() || outcome_counts["release released"] > 0);
}

#[test]
fn a_failing_sequence_shrinks_to_the_operations_that_cause_the_failure() {
    let is_prune = |operation: &Operation| matches!(operation, Operation::Run(Command::Prune, _));
    let prunes_after_a_backup = |operations: &[Operation]| {
        operations.iter().skip_while(|operation| **operation != Operation::Backup).any(is_prune)
    };
    let mut operations = sequence(1, SEQUENCE_LENGTH);
    operations.insert(3, Operation::Backup);
    operations.insert(20, Operation::Run(Command::Prune, Some("apt-signed".to_owned())));

    assert_eq!(
        MODEL_TEST.shrink(operations, prunes_after_a_backup),
        [Operation::Backup, Operation::Run(Command::Prune, None)]
    );
}
