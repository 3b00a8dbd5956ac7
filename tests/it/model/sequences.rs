//! Runs the sequences of many seeds in parallel, and shrinks the first sequence that fails.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::thread;

/// No further seed is started after this many have failed.
const MAX_FAILURES: usize = 5;

/// How often each outcome occurred. The counts show that the sequences reach interesting states.
pub type OutcomeCounts = BTreeMap<String, usize>;

/// A model-based test whose operations have the type `Op`.
pub struct ModelTest<Op> {
    /// Returns a seed's sequence. The same seed always gives the same sequence.
    pub generate: fn(u64) -> Vec<Op>,
    /// Applies a sequence to a new environment, and panics if the program disagrees with the model.
    pub execute: fn(u64, &[Op]) -> OutcomeCounts,
    /// Returns the operation without its injected fault, or `None` if it has no fault.
    pub without_fault: fn(&Op) -> Option<Op>,
}

/// Returns the seeds from `DEBWRIGHT_TEST_SEEDS=FROM..TO`, or else the default seeds.
pub fn selected_seeds(default: Range<u64>) -> Range<u64> {
    let Ok(range) = std::env::var("DEBWRIGHT_TEST_SEEDS") else { return default };
    let (from, to) = range.split_once("..").unwrap();
    from.parse().unwrap()..to.parse().unwrap()
}

impl<Op: Clone + Debug + PartialEq> ModelTest<Op> {
    /// Runs each seed's sequence, and returns the total counts. Panics if a sequence fails.
    pub fn run_seeds(&self, seeds: impl Iterator<Item = u64> + Send) -> OutcomeCounts {
        let seeds = Mutex::new(seeds);
        let totals = Mutex::new(OutcomeCounts::new());
        let failed_seeds = Mutex::new(Vec::new());
        let next_seed = || {
            let should_stop = failed_seeds.lock().unwrap().len() >= MAX_FAILURES;
            if should_stop { None } else { seeds.lock().unwrap().next() }
        };
        let worker = || {
            while let Some(seed) = next_seed() {
                let Ok(counts) = self.try_execute(seed, &(self.generate)(seed)) else {
                    eprintln!("seed {seed} fails");
                    failed_seeds.lock().unwrap().push(seed);
                    continue;
                };
                println!("seed {seed} passes");
                for (outcome, count) in counts {
                    *totals.lock().unwrap().entry(outcome).or_default() += count;
                }
            }
        };
        thread::scope(|scope| {
            // Sequences also wait for timeouts, so there are more threads than cores.
            for _ in 0..2 * thread::available_parallelism().unwrap().get() {
                scope.spawn(worker);
            }
        });

        if let Some(&seed) = failed_seeds.into_inner().unwrap().first() {
            self.report_failure(seed);
        }
        let totals = totals.into_inner().unwrap();
        println!("Outcomes of the commands: {totals:#?}");
        totals
    }

    fn report_failure(&self, seed: u64) -> ! {
        if std::env::var_os("DEBWRIGHT_TEST_NO_SHRINKING").is_some() {
            panic!("seed {seed} fails");
        }
        let fails = |operations: &[Op]| self.try_execute(seed, operations).is_err();
        let operations = self.shrink((self.generate)(seed), fails);
        let message = self.try_execute(seed, &operations).err().unwrap_or_default();
        panic!("seed {seed} fails, and shrinks to {operations:?}\n{message}");
    }

    /// Executes a sequence, and returns the message of a panic as the error.
    fn try_execute(&self, seed: u64, operations: &[Op]) -> Result<OutcomeCounts, String> {
        catch_unwind(AssertUnwindSafe(|| (self.execute)(seed, operations))).map_err(|payload| {
            let literal = payload.downcast_ref::<&str>().map(ToString::to_string);
            literal.or(payload.downcast_ref::<String>().cloned()).unwrap_or_default()
        })
    }

    /// Removes operations and injected faults for as long as the remaining sequence fails.
    pub fn shrink(&self, mut operations: Vec<Op>, fails: impl Fn(&[Op]) -> bool) -> Vec<Op> {
        loop {
            let before = operations.clone();
            for index in (0..operations.len()).rev() {
                let mut candidates = self.simplifications(&operations, index).into_iter();
                if let Some(simpler) = candidates.find(|candidate| fails(candidate)) {
                    operations = simpler;
                }
            }
            if operations == before {
                return operations;
            }
        }
    }

    /// Returns the sequence without the operation at `index`, and then without only its fault.
    fn simplifications(&self, operations: &[Op], index: usize) -> Vec<Vec<Op>> {
        let mut shorter = operations.to_vec();
        shorter.remove(index);
        let mut candidates = vec![shorter];

        if let Some(operation) = (self.without_fault)(&operations[index]) {
            let mut faultless = operations.to_vec();
            faultless[index] = operation;
            candidates.push(faultless);
        }
        candidates
    }
}
