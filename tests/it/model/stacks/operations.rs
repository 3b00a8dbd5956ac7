//! The setup of a stack, the operations on it, and the generator of their random sequences.
//!
//! Any change to the order, number or type of the random draws changes the sequence of every seed.

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};

const MIN_LENGTH: usize = 14;

// A stack's shape lists the dependencies of each library.
const CHAIN: &[&[usize]] = &[&[], &[0], &[1]];
const DIAMOND: &[&[usize]] = &[&[], &[0], &[0], &[1, 2]];

/// The shape and the settings of a stack. A library is identified by its index, which is higher
/// than the indexes of its dependencies.
#[derive(Debug)]
pub struct Setup {
    pub dependencies: &'static [&'static [usize]],
    /// The value of `apt.keep`.
    pub keep: usize,
    /// Each library's `commit.land`.
    pub land: Vec<&'static str>,
    /// The library that is built on the executor.
    pub on_executor: Option<usize>,
}

impl Setup {
    pub fn from_seed(seed: u64) -> Self {
        let mut random = StdRng::seed_from_u64(!seed);
        let dependencies = if seed % 3 == 2 { DIAMOND } else { CHAIN };
        let modes = ["push", "aside", "local", "review"];
        Self {
            dependencies,
            keep: if random.gen_bool(0.6) { 1 } else { 3 },
            land: dependencies.iter().map(|_| *modes.choose(&mut random).unwrap()).collect(),
            on_executor: random.gen_bool(0.4).then(|| random.gen_range(0..dependencies.len())),
        }
    }
}

/// One element of a sequence. Each `usize` is the index of a library.
#[derive(Debug, Clone, PartialEq)]
pub enum Operation {
    Commit(usize, Edit),
    Run(Command, Option<Fault>),
    /// Gives the project another name in the config.
    Rename(usize),
    /// Removes the project at the top of the stack from the config.
    RemoveTopProject,
    /// Removes the newest commit from the branch with a force-push.
    Purge(usize),
    /// A colleague merges every review that can be merged.
    MergeReviews,
    /// A colleague adds a file to the commit that is in review.
    AmendReview(usize),
    /// Cancels the library's open release.
    Cancel(usize),
}

/// A change to a library's source.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Edit {
    Comment,
    /// Moves a member of the public struct.
    Layout,
    /// Raises the SONAME.
    Soname,
    /// Adds or removes the optional export.
    ToggleExport,
    /// Starts or stops calling the dependencies' optional exports.
    ToggleExportUse,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Command {
    Release { library: usize, accept_abi_break: bool },
    ReleaseAll { accept_abi_break: bool },
    Promote { library: usize, with_needs: bool },
    PromoteAll,
    Rollback { library: usize, channel: &'static str, with_dependants: bool },
    Prune,
}

/// A problem that is injected into one command.
#[derive(Debug, Clone, PartialEq)]
pub enum Fault {
    /// The command gets SIGKILL at this fault point.
    Kill(String),
    /// A colleague pushes to the library's branch just before a bump.
    Race(usize),
    ReviewCommandFails,
    /// The first job on the executor `dies`, `stalls` or leaves an `orphan`.
    Executor(&'static str),
}

/// Generates the seed's sequence.
pub fn sequence(seed: u64) -> Vec<Operation> {
    let mut generator =
        Generator { random: StdRng::seed_from_u64(seed), setup: Setup::from_seed(seed) };
    let mut operations = Vec::new();
    if generator.random.gen_bool(0.6) {
        operations.push(Operation::Run(Command::PromoteAll, None));
    }
    while operations.len() < MIN_LENGTH {
        operations.extend(generator.scenario());
    }
    operations
}

struct Generator {
    random: StdRng,
    setup: Setup,
}

impl Generator {
    /// Generates a few related operations. Independent operations would seldom reach a deep state.
    fn scenario(&mut self) -> Vec<Operation> {
        let library = self.random.gen_range(0..self.setup.land.len());
        // Every library except the top one has a dependant.
        let dependency = self.random.gen_range(0..self.setup.land.len() - 1);
        let with_related = self.random.gen_bool(0.5);
        match self.random.gen_range(0..100) {
            0..12 => self.commit_and_release(library, Edit::Comment),
            12..28 => self.commit_and_release(dependency, Edit::Layout),
            28..42 => self.commit_and_release(dependency, Edit::Soname),
            42..50 => self.commit_and_release(dependency, Edit::ToggleExport),
            50..55 => self.commit_and_release(dependency + 1, Edit::ToggleExportUse),
            55..63 => {
                vec![self.maybe_with_fault(Command::Promote { library, with_needs: with_related })]
            }
            63..69 => vec![self.maybe_with_fault(Command::PromoteAll)],
            69..80 => {
                let channel = if self.random.gen_bool(0.65) { "nightly" } else { "stable" };
                vec![self.maybe_with_fault(Command::Rollback {
                    library,
                    channel,
                    with_dependants: with_related,
                })]
            }
            80..82 => vec![self.maybe_with_fault(Command::Prune)],
            82..86 => vec![Operation::Rename(library)],
            86..89 => vec![Operation::RemoveTopProject],
            89..92 => vec![Operation::Cancel(library)],
            _ => self.interrupted_release(library),
        }
    }

    fn commit_and_release(&mut self, library: usize, edit: Edit) -> Vec<Operation> {
        let accept_abi_break = self.random.gen_bool(0.85);
        let command = if self.random.gen_bool(0.25) {
            Command::ReleaseAll { accept_abi_break }
        } else {
            Command::Release { library, accept_abi_break }
        };
        let mut operations =
            vec![Operation::Commit(library, edit), self.maybe_with_fault(command.clone())];
        if self.setup.land[library..].contains(&"review") && self.random.gen_bool(0.7) {
            operations.extend([Operation::MergeReviews, self.maybe_with_fault(command)]);
        }
        operations
    }

    /// Generates an unfinished release, a change to the remote, and then another release.
    fn interrupted_release(&mut self, any_library: usize) -> Vec<Operation> {
        let reviewed = self.setup.land.iter().position(|land| *land == "review");
        let library = match reviewed {
            Some(library) if self.random.gen_bool(0.7) => library,
            _ => any_library,
        };
        let release = Command::Release { library, accept_abi_break: false };
        let mut operations = vec![Operation::Commit(library, Edit::Comment)];
        if Some(library) != reviewed {
            let kill = self.random_kill("bump build verify publish");
            operations
                .extend([Operation::Run(release.clone(), Some(kill)), Operation::Purge(library)]);
        } else if self.random.gen_bool(0.5) {
            let fault = self.random.gen_bool(0.7).then_some(Fault::ReviewCommandFails);
            operations.extend([Operation::Run(release.clone(), fault), Operation::Purge(library)]);
        } else {
            operations.push(Operation::Run(release.clone(), None));
            operations.extend([Operation::AmendReview(library), Operation::Cancel(library)]);
        }
        operations.push(Operation::Run(release, None));
        operations
    }

    /// Generates an operation that runs the command, with or without a fault.
    fn maybe_with_fault(&mut self, command: Command) -> Operation {
        let is_release = matches!(command, Command::Release { .. } | Command::ReleaseAll { .. });
        let fault = match (&command, self.random.gen_range(0..100)) {
            (Command::Promote { .. } | Command::PromoteAll, 0..20) => {
                Some(self.random_kill("verify publish"))
            }
            (Command::Rollback { .. }, 0..20) => Some(self.random_kill("withdraw")),
            (_, 0..22) if is_release => Some(self.random_kill("bump build verify publish tag")),
            (Command::Release { library, .. }, 22..28) => Some(Fault::Race(*library)),
            (_, 28..65) if self.setup.on_executor.is_some() => {
                let fault = ["dies", "dies", "orphan", "orphan", "stalls"].choose(&mut self.random);
                Some(Fault::Executor(fault.unwrap()))
            }
            _ => None,
        };
        Operation::Run(command, fault)
    }

    /// Generates a kill around one of these steps.
    fn random_kill(&mut self, steps: &str) -> Fault {
        let steps: Vec<_> = steps.split(' ').collect();
        let step = steps.choose(&mut self.random).unwrap();
        let when = ["before", "after", "journalled"].choose(&mut self.random).unwrap();
        // The second or third occurrence of a point is in a dependant's run.
        let occurrence = [1, 1, 2, 3].choose(&mut self.random).unwrap();
        Fault::Kill(format!("{when}-{step}:{occurrence}"))
    }
}
