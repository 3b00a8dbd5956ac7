//! Random sequences on a stack of libraries, with every `land` mode and an unreliable executor.
//!
//! After each move:
//! - real apt installs every current release of every channel, the loader binds all its symbols,
//!   and each library reads its dependencies' structs correctly;
//! - the same holds for a client that upgrades only one package at a time;
//! - a version never gets other bytes, and a withdrawn one never returns;
//! - no colleague's commit is lost, and no purged commit is pushed again;
//! - a command that a refused promotion or rollback recommends succeeds.
//!
//! At the end, once everything outside is repaired, the newest commits are released and promoted.

mod client;
mod game;
mod library;
mod moves;
mod team;

use super::seeds::{self, Sequences};
use game::Game;
use moves::{Move, Setup};

const SEQUENCES: Sequences<Move> = Sequences {
    generate: moves::sequence,
    play: |seed, moves| {
        let mut game = Game::new(Setup::of(seed));
        moves.iter().for_each(|next| game.play(next));
        game.repair_and_release();
        std::mem::take(&mut game.tally)
    },
    without_fault: |next| match next {
        Move::Run(command, Some(_)) => Some(Move::Run(command.clone(), None)),
        _ => None,
    },
};

#[test]
fn random_sequences_keep_every_channel_working() {
    let tally = SEQUENCES.play_all(seeds::chosen(0..6));
    assert!(tally["released"] > 0 && tally["promoted"] > 0);
}
