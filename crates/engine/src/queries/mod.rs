//! Read-only queries about projects, runs and releases.
//!
//! Each query combines the config, the journal and the APT repository into a serializable value.
//! The CLI, the HTTP API and the status pages all show these same values, so their field names are
//! part of the public JSON. No query changes a run or a channel, although `diff` and `find` bring
//! the journal's search index up to date.
//!
//! - [`status`] has the data for `status`, `history` and `show`.
//! - [`releases`] resolves a version as a user types it, and finds the channels that have it.
//! - [`diff`] lists the changes between two releases. It uses [`differences`] to compare their
//!   packages, exported symbols and toolchains.
//! - [`find`] finds the first release that contains a ticket, a commit or some words.

pub mod diff;
pub mod differences;
pub mod find;
pub mod releases;
pub mod status;
