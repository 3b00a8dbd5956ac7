//! Random sequences of moves on the real program, compared with a model after each move.
//!
//! The files here follow one project in depth, and [`stacks`] follows several together.
//! `DEBWRIGHT_TEST_SEEDS=FROM..TO` picks the sequences; `tests/sequences` runs 500 of each kind.

mod builds;
mod expected;
mod moves;
mod play;
mod seeds;
mod site;
mod stacks;

use moves::{Call, Move, has_targets, sequence};
use play::Game;
use seeds::Sequences;

const LENGTH: usize = 30;

const SEQUENCES: Sequences<Move> = Sequences {
    generate: |seed| sequence(seed, LENGTH),
    play: |seed, moves| {
        let mut game = Game::new(has_targets(seed));
        moves.iter().for_each(|next| game.play(next));
        game.tally
    },
    without_fault: |next| match next {
        Move::Call(call, Some(_)) => Some(Move::Call(call.clone(), None)),
        _ => None,
    },
};

#[test]
fn random_sequences_agree_with_the_model() {
    play_seeds(false);
}

#[test]
fn random_sequences_with_targets_agree_with_the_model() {
    play_seeds(true);
}

fn play_seeds(with_targets: bool) {
    let seeds = seeds::chosen(0..12).filter(|seed| has_targets(*seed) == with_targets);
    let tally = SEQUENCES.play_all(seeds);
    assert!(tally.is_empty() || tally["release released"] > 0);
}

#[test]
fn a_failing_sequence_shrinks_to_the_moves_that_matter() {
    let is_prune = |next: &Move| matches!(next, Move::Call(Call::Prune, _));
    let fails =
        |moves: &[Move]| moves.iter().skip_while(|next| **next != Move::Backup).any(is_prune);
    let mut moves = sequence(1, LENGTH);
    moves.insert(3, Move::Backup);
    moves.insert(20, Move::Call(Call::Prune, Some("apt-signed".to_owned())));
    assert_eq!(SEQUENCES.shrink(moves, fails), [Move::Backup, Move::Call(Call::Prune, None)]);
}
