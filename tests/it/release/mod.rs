//! Releases from end to end, and the commands that prepare and inspect them.

pub mod building;
pub mod cache;
mod cache_edits;
pub mod changes;
mod commands;
mod config;
mod diff_and_find;
mod flags;
mod gpu;
mod init;
mod makefiles;
mod numbers;
mod project_tests;
mod real_library;
mod tags;
mod trial_builds;
mod unsafe_defaults;
