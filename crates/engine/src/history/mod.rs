//! Maintenance and comparison of past runs.
//!
//! After a run, [`prune`] deletes the files of old runs. Before that, [`contents`] records what
//! their packages contain, for `debwright diff`, and [`mentions`] indexes the tickets in their
//! commit messages, for `debwright find`.
//!
//! [`lost_changes`] compares the commits of two releases, with the help of [`equivalents`].

pub mod contents;
pub(crate) mod equivalents;
pub(crate) mod lost_changes;
pub(crate) mod mentions;
pub mod prune;
