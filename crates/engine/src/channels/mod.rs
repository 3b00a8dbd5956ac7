//! Changes to a channel: publishing a release, promoting it, and rolling it back.
//!
//! Every run that changes a channel does so in [`change`], which has the publish and withdraw
//! steps. [`publication`] finds out whether a run's release is in its channel.
//!
//! Promotions and rollbacks are called channel operations. They go through these stages:
//!
//! 1. [`promotion`] or [`rollback`] receives one of the [`requests`], and takes the locks. For a
//!    promotion, [`selection`] resolves the request to releases.
//! 2. [`recovery`] finishes or abandons the operations that earlier commands have left open.
//! 3. [`promotion_plan`] or [`rollback_plan`] makes a [`plan`], or refuses the request.
//! 4. [`operations`] drives one run for each release in the plan.
//! 5. After a rollback, [`rolled_back`] and [`downgrade`] describe what clients have to do.
//!
//! [`scheduled`] performs and predicts the scheduled promotions, whose releases [`soaked`] selects.
//! [`snapshots`] freezes a channel.

pub mod change;
pub mod downgrade;
pub mod operations;
pub mod plan;
pub mod promotion;
pub mod promotion_plan;
pub mod publication;
pub mod recovery;
pub mod requests;
pub mod rollback;
pub mod rollback_plan;
pub mod rolled_back;
pub mod scheduled;
pub mod selection;
pub mod snapshots;
mod soaked;
