//! Read-only questions about projects, runs and releases.

pub mod diff;
pub mod differences;
pub mod find;
pub mod releases;
pub mod status;
