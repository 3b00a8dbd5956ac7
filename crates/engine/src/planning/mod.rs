//! The plan step of a release: what has changed, which number comes next, and what would fail.
//!
//! [`planner`] performs the step, and produces a [`plan::Plan`] that all later steps follow.
//!
//! - [`remotes`] fetches the project's git repositories into local mirrors.
//! - [`tags`] reads earlier releases from git, and [`numbering`] finds the numbers that are used.
//! - [`maintenance`] numbers the releases of a maintenance branch, [`stage`] spells the number as a
//!   version, and [`collisions`] avoids the versions of other projects with the same packages.
//! - [`changes`] and [`repeat`] decide whether there is anything to release.
//! - [`preflight`] and [`trial`] find problems before a number is used up. `debwright check` calls
//!   them too.
//! - [`retry`] updates the plan for a later attempt.

pub mod changes;
pub(crate) mod collisions;
mod maintenance;
pub mod numbering;
pub mod plan;
pub(crate) mod planner;
pub mod preflight;
pub mod remotes;
pub mod repeat;
pub mod retry;
mod stage;
pub mod tags;
pub mod trial;
