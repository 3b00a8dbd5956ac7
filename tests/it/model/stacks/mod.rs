//! Model-based tests of a stack of libraries, with every `land` mode and an unreliable executor.
//!
//! The [parent module](super) explains the method. This test has no separate oracle. Instead, the
//! [`harness`] checks these invariants after each command:
//!
//! - Real apt installs every current release of every channel. The loader binds all their symbols,
//!   and each library reads its dependencies' structs correctly.
//! - The same is true for a client that upgrades only one package at a time.
//! - The packages of a version never change, and a release that has left `nightly` never returns.
//! - No colleague's commit is lost, and no purged commit is pushed again.
//! - If a refused promotion or rollback recommends a command, that command succeeds.
//!
//! At the end of a sequence, the harness fixes every problem outside debwright. Releasing and
//! promoting the newest commits must then succeed.

mod client;
mod environment;
mod harness;
mod operations;
mod source;

use super::sequences::{ModelTest, selected_seeds};
use harness::Harness;
use operations::{Operation, Setup};

const MODEL_TEST: ModelTest<Operation> = ModelTest {
    generate: operations::sequence,
    execute: |seed, operations| {
        let mut harness = Harness::new(Setup::from_seed(seed));
        for operation in operations {
            harness.apply(operation);
        }
        harness.repair_and_release();
        std::mem::take(&mut harness.outcome_counts)
    },
    without_fault: |operation| match operation {
        Operation::Run(command, Some(_)) => Some(Operation::Run(command.clone(), None)),
        _ => None,
    },
};

#[test]
fn random_sequences_keep_every_channel_working() {
    let outcome_counts = MODEL_TEST.run_seeds(selected_seeds(0..4));
    assert!(outcome_counts["released"] > 0);
    assert!(outcome_counts["promoted"] > 0);
}
