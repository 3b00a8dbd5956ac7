//! Upkeep of past runs: pruning, and the records that `diff` and `find` read.

pub mod contents;
pub mod mentions;
pub mod prune;
