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
