//! Random sequences of moves on the real program, compared with a model after each move.
//!
//! `DEBWRIGHT_TEST_SEEDS=FROM..TO` picks the sequences; `tests/sequences` runs 500.

mod builds;
mod expected;
mod moves;
mod play;
mod site;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use moves::{Call, Move, has_targets, sequence, shrink};
use play::Game;

const LENGTH: usize = 30;
const ENOUGH_FAILURES: usize = 5;

type Tally = BTreeMap<String, usize>;

fn play(seed: u64, moves: &[Move]) -> Result<Tally, String> {
    let whole_game = || {
        let mut game = Game::new(has_targets(seed));
        moves.iter().for_each(|next| game.play(next));
        game.tally
    };
    catch_unwind(AssertUnwindSafe(whole_game)).map_err(|panic| {
        let text = panic.downcast_ref::<&str>().map(ToString::to_string);
        text.or(panic.downcast_ref::<String>().cloned()).unwrap_or_default()
    })
}

#[test]
fn random_sequences_agree_with_the_model() {
    play_seeds(false);
}

#[test]
fn random_sequences_with_targets_agree_with_the_model() {
    play_seeds(true);
}

fn play_seeds(with_targets: bool) {
    let seeds = std::env::var("DEBWRIGHT_TEST_SEEDS").unwrap_or("0..12".to_owned());
    let (from, to) = seeds.split_once("..").unwrap();
    let seeds = from.parse::<u64>().unwrap()..to.parse().unwrap();
    let seeds = Vec::from_iter(seeds.filter(|seed| has_targets(*seed) == with_targets));
    let (count, seeds) = (seeds.len(), Mutex::new(seeds.into_iter()));
    let (tally, failures) = (Mutex::new(Tally::new()), Mutex::new(Vec::new()));
    let next_seed = || {
        seeds.lock().unwrap().next().filter(|_| failures.lock().unwrap().len() < ENOUGH_FAILURES)
    };
    std::thread::scope(|scope| {
        for _ in 0..=std::thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                while let Some(seed) = next_seed() {
                    let Ok(counts) = play(seed, &sequence(seed, LENGTH)) else {
                        eprintln!("seed {seed} fails");
                        failures.lock().unwrap().push(seed);
                        continue;
                    };
                    println!("seed {seed} passes");
                    let mut tally = tally.lock().unwrap();
                    counts
                        .into_iter()
                        .for_each(|(what, count)| *tally.entry(what).or_default() += count);
                }
            });
        }
    });
    if let Some(&seed) = failures.into_inner().unwrap().first() {
        let moves = shrink(sequence(seed, LENGTH), |moves| play(seed, moves).is_err());
        panic!(
            "seed {seed} fails, and shrinks to {moves:?}\n{}",
            play(seed, &moves).err().unwrap_or_default()
        );
    }
    let tally = tally.into_inner().unwrap();
    println!("The calls came to: {tally:#?}");
    assert!(count == 0 || tally["release released"] > 0);
}

#[test]
fn a_failing_sequence_shrinks_to_the_moves_that_matter() {
    let is_prune = |it: &Move| matches!(it, Move::Call(Call::Prune, _));
    let fails = |moves: &[Move]| moves.iter().skip_while(|it| **it != Move::Backup).any(is_prune);
    let mut moves = sequence(1, LENGTH);
    moves.insert(3, Move::Backup);
    moves.insert(20, Move::Call(Call::Prune, Some("apt-signed".to_owned())));
    assert_eq!(shrink(moves, fails), [Move::Backup, Move::Call(Call::Prune, None)]);
}
