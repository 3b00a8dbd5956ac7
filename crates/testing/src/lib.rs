//! Fixtures that the tests of several crates share. Only tests depend on this crate.
//!
//! A [`TestDir`] is a temporary directory in which a test writes files and runs shell scripts.
//! Running a command gives a [`Ran`], whose methods assert on its exit status and its output.
//! The modules have helpers for tests of an APT repository.

#![warn(unreachable_pub)]

pub mod apt_client;
mod directory;
pub mod gnupg;
pub mod kernel_module;
mod ran;
pub mod repository;

pub use directory::TestDir;
pub use ran::Ran;

/// Returns every third case of a slow test, or every case if `DEBWRIGHT_ALL_CASES` is set.
pub fn sample<T>(cases: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
    let step = if std::env::var_os("DEBWRIGHT_ALL_CASES").is_some() { 1 } else { 3 };
    cases.into_iter().step_by(step)
}
