//! A release from end to end, and the commands around it.

pub mod building;
pub mod cache;
mod cache_edits;
pub mod changes;
mod commands;
mod config;
mod flags;
mod gpu;
mod init;
mod makefiles;
mod numbers;
mod own_tests;
mod questions;
mod real_library;
mod trials;
mod unsafe_defaults;
