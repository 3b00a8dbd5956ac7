//! Planning a release: what has changed, which number comes next, and what could fail.

pub mod changes;
pub mod numbering;
pub mod plan;
pub mod planner;
pub mod preflight;
pub mod remotes;
pub mod repeat;
pub mod retry;
pub mod tags;
pub mod trial;
