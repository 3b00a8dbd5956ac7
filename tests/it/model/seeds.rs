//! Plays many seeded sequences in parallel, and shrinks the first one that fails.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

const ENOUGH_FAILURES: usize = 5;

/// How often each kind of result occurred. It shows that the sequences get somewhere.
pub type Tally = BTreeMap<String, usize>;

pub struct Sequences<M> {
    /// The same seed always gives the same moves.
    pub generate: fn(u64) -> Vec<M>,
    /// Panics if the program disagrees with the model.
    pub play: fn(u64, &[M]) -> Tally,
    /// Returns a move without its injected fault, if it has one.
    pub without_fault: fn(&M) -> Option<M>,
}

/// The seeds from `DEBWRIGHT_TEST_SEEDS=FROM..TO`, or else the default ones.
pub fn chosen(default: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var("DEBWRIGHT_TEST_SEEDS") else { return default };
    let (from, to) = text.split_once("..").unwrap();
    from.parse().unwrap()..to.parse().unwrap()
}

impl<M: Clone + Debug + PartialEq> Sequences<M> {
    pub fn play_all(&self, seeds: impl Iterator<Item = u64> + Send) -> Tally {
        let seeds = Mutex::new(seeds);
        let tally = Mutex::new(Tally::new());
        let failures = Mutex::new(Vec::new());
        let next_seed = || {
            let has_enough = failures.lock().unwrap().len() >= ENOUGH_FAILURES;
            if has_enough { None } else { seeds.lock().unwrap().next() }
        };
        std::thread::scope(|scope| {
            // Sequences also wait for timeouts, so there are more threads than cores.
            for _ in 0..2 * std::thread::available_parallelism().unwrap().get() {
                scope.spawn(|| {
                    while let Some(seed) = next_seed() {
                        let Ok(counts) = self.try_play(seed, &(self.generate)(seed)) else {
                            eprintln!("seed {seed} fails");
                            failures.lock().unwrap().push(seed);
                            continue;
                        };
                        println!("seed {seed} passes");
                        for (result, count) in counts {
                            *tally.lock().unwrap().entry(result).or_default() += count;
                        }
                    }
                });
            }
        });
        if let Some(&seed) = failures.into_inner().unwrap().first() {
            assert!(std::env::var_os("DEBWRIGHT_TEST_NO_SHRINKING").is_none(), "seed {seed} fails");
            let moves =
                self.shrink((self.generate)(seed), |moves| self.try_play(seed, moves).is_err());
            let failure = self.try_play(seed, &moves).err().unwrap_or_default();
            panic!("seed {seed} fails, and shrinks to {moves:?}\n{failure}");
        }
        let tally = tally.into_inner().unwrap();
        println!("The commands came to: {tally:#?}");
        tally
    }

    fn try_play(&self, seed: u64, moves: &[M]) -> Result<Tally, String> {
        catch_unwind(AssertUnwindSafe(|| (self.play)(seed, moves))).map_err(|panic| {
            let text = panic.downcast_ref::<&str>().map(ToString::to_string);
            text.or(panic.downcast_ref::<String>().cloned()).unwrap_or_default()
        })
    }

    /// Leaves out moves and faults for as long as the rest still fails.
    pub fn shrink(&self, mut moves: Vec<M>, fails: impl Fn(&[M]) -> bool) -> Vec<M> {
        loop {
            let before = moves.clone();
            for at in (0..moves.len()).rev() {
                let replaced = |with: &[M]| [&moves[..at], with, &moves[at + 1..]].concat();
                let mut simpler = vec![replaced(&[])];
                simpler.extend((self.without_fault)(&moves[at]).map(|plain| replaced(&[plain])));
                moves = simpler.into_iter().find(|moves| fails(moves)).unwrap_or(moves);
            }
            if moves == before {
                return moves;
            }
        }
    }
}
