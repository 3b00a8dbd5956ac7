//! A stack's setup, and what people and machines do to it, drawn at random.

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};

const LENGTH: usize = 14;
const CHAIN: &[&[usize]] = &[&[], &[0], &[1]];
const DIAMOND: &[&[usize]] = &[&[], &[0], &[0], &[1, 2]];

/// Libraries are known by their index, and each comes after those that it depends on.
#[derive(Debug)]
pub struct Setup {
    pub dependencies: &'static [&'static [usize]],
    pub keep: usize,
    pub land: Vec<&'static str>,
    /// The library that is built on the executor.
    pub remote: Option<usize>,
}

impl Setup {
    pub fn of(seed: u64) -> Self {
        let mut random = StdRng::seed_from_u64(!seed);
        let dependencies = if seed % 3 == 2 { DIAMOND } else { CHAIN };
        let modes = ["push", "aside", "local", "review"];
        Self {
            dependencies,
            keep: if random.gen_bool(0.6) { 1 } else { 3 },
            land: dependencies.iter().map(|_| *modes.choose(&mut random).unwrap()).collect(),
            remote: random.gen_bool(0.4).then(|| random.gen_range(0..dependencies.len())),
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Move {
    Commit(usize, Edit),
    Run(Command, Option<Fault>),
    /// Gives the project another name in the config.
    Rename(usize),
    /// Takes the highest project out of the config.
    RemoveTop,
    /// Removes the newest commit from the branch with a force-push.
    Purge(usize),
    MergeReviews,
    /// A colleague adds a file to the commit that is in review.
    AmendReview(usize),
    /// Cancels the library's open release.
    Cancel(usize),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Edit {
    Comment,
    /// Moves a member of the public struct.
    Layout,
    Soname,
    /// Adds or removes the optional export.
    ToggleExport,
    /// Starts or stops calling the dependencies' optional exports.
    ToggleUse,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Command {
    Release { library: usize, accept: bool },
    ReleaseAll { accept: bool },
    Promote { library: usize, with_needs: bool },
    PromoteAll,
    Rollback { library: usize, channel: &'static str, with_dependants: bool },
    Prune,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Fault {
    /// SIGKILL at this fault point.
    Kill(String),
    /// A colleague pushes to the library's branch just before a bump.
    Race(usize),
    ReviewCommandFails,
    /// The first job on the executor `dies`, `stalls` or leaves an `orphan`.
    Executor(&'static str),
}

pub fn sequence(seed: u64) -> Vec<Move> {
    let mut dice = Dice { random: StdRng::seed_from_u64(seed), setup: Setup::of(seed) };
    let mut moves = Vec::new();
    if dice.random.gen_bool(0.6) {
        moves.push(Move::Run(Command::PromoteAll, None));
    }
    while moves.len() < LENGTH {
        moves.extend(dice.episode());
    }
    moves
}

struct Dice {
    random: StdRng,
    setup: Setup,
}

impl Dice {
    /// A few moves that belong together. Independent ones would seldom reach a deep state.
    fn episode(&mut self) -> Vec<Move> {
        let library = self.random.gen_range(0..self.setup.land.len());
        let dependency = self.random.gen_range(0..self.setup.land.len() - 1);
        let flag = self.random.gen_bool(0.5);
        match self.random.gen_range(0..100) {
            0..12 => self.commit_and_release(library, Edit::Comment),
            12..28 => self.commit_and_release(dependency, Edit::Layout),
            28..42 => self.commit_and_release(dependency, Edit::Soname),
            42..50 => self.commit_and_release(dependency, Edit::ToggleExport),
            50..55 => self.commit_and_release(dependency + 1, Edit::ToggleUse),
            55..63 => vec![self.run(Command::Promote { library, with_needs: flag })],
            63..69 => vec![self.run(Command::PromoteAll)],
            69..80 => {
                let channel = if self.random.gen_bool(0.65) { "nightly" } else { "stable" };
                vec![self.run(Command::Rollback { library, channel, with_dependants: flag })]
            }
            80..82 => vec![self.run(Command::Prune)],
            82..86 => vec![Move::Rename(library)],
            86..89 => vec![Move::RemoveTop],
            89..92 => vec![Move::Cancel(library)],
            _ => self.disturbed_release(library),
        }
    }

    fn commit_and_release(&mut self, library: usize, edit: Edit) -> Vec<Move> {
        let accept = self.random.gen_bool(0.85);
        let command = if self.random.gen_bool(0.25) {
            Command::ReleaseAll { accept }
        } else {
            Command::Release { library, accept }
        };
        let mut moves = vec![Move::Commit(library, edit), self.run(command.clone())];
        if self.setup.land[library..].contains(&"review") && self.random.gen_bool(0.7) {
            moves.extend([Move::MergeReviews, self.run(command)]);
        }
        moves
    }

    /// A release is left unfinished, and someone changes the remote before the next one.
    fn disturbed_release(&mut self, any_library: usize) -> Vec<Move> {
        let reviewed = self.setup.land.iter().position(|land| *land == "review");
        let library = reviewed.filter(|_| self.random.gen_bool(0.7)).unwrap_or(any_library);
        let release = Command::Release { library, accept: false };
        let mut moves = vec![Move::Commit(library, Edit::Comment)];
        if Some(library) != reviewed {
            let kill = self.kill("bump build verify publish");
            moves.extend([Move::Run(release.clone(), Some(kill)), Move::Purge(library)]);
        } else if self.random.gen_bool(0.5) {
            let fault = self.random.gen_bool(0.7).then_some(Fault::ReviewCommandFails);
            moves.extend([Move::Run(release.clone(), fault), Move::Purge(library)]);
        } else {
            moves.push(Move::Run(release.clone(), None));
            moves.extend([Move::AmendReview(library), Move::Cancel(library)]);
        }
        moves.push(Move::Run(release, None));
        moves
    }

    fn run(&mut self, command: Command) -> Move {
        let is_release = matches!(command, Command::Release { .. } | Command::ReleaseAll { .. });
        let fault = match (&command, self.random.gen_range(0..100)) {
            (Command::Promote { .. } | Command::PromoteAll, 0..20) => {
                Some(self.kill("verify publish"))
            }
            (Command::Rollback { .. }, 0..20) => Some(self.kill("withdraw")),
            (_, 0..22) if is_release => Some(self.kill("bump build verify publish tag")),
            (Command::Release { library, .. }, 22..28) => Some(Fault::Race(*library)),
            (_, 28..65) if self.setup.remote.is_some() => {
                let fault = ["dies", "dies", "orphan", "orphan", "stalls"].choose(&mut self.random);
                Some(Fault::Executor(fault.unwrap()))
            }
            _ => None,
        };
        Move::Run(command, fault)
    }

    fn kill(&mut self, steps: &str) -> Fault {
        let steps: Vec<_> = steps.split(' ').collect();
        let step = steps.choose(&mut self.random).unwrap();
        let when = ["before", "after", "journalled"].choose(&mut self.random).unwrap();
        // A later visit falls into a dependant's run.
        let visit = [1, 1, 2, 3].choose(&mut self.random).unwrap();
        Fault::Kill(format!("{when}-{step}:{visit}"))
    }
}
