//! Maintenance of past runs.
//!
//! After a run, [`prune`] deletes the files of old runs. Before that, [`contents`] records what
//! their packages contain, for `debwright diff`, and [`mentions`] indexes the tickets in their
//! commit messages, for `debwright find`.

pub mod contents;
pub(crate) mod mentions;
pub mod prune;
