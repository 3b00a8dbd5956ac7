//! Fixtures that the tests of several crates share. Only tests depend on this crate.
//!
//! A [`TestDir`] is a temporary directory in which a test writes files and runs shell scripts.
//! Running a command gives a [`Ran`], whose methods assert on its exit status and its output.

#![warn(unreachable_pub)]

mod directory;
mod ran;

pub use directory::TestDir;
pub use ran::Ran;
