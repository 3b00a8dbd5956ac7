//! The release engine: everything that decides what happens to a project, and records it.
//!
//! The CLI, the daemon and the web server all call this crate with a [`session::Session`], which
//! carries the config, the caller's name, a stop signal and a sink for progress.
//!
//! A *run* is one release, promotion or rollback. [`release`] starts or resumes a release, and
//! [`channels`] does the same for promotions and rollbacks. Both hand the run to the [`driver`],
//! whose loop observes the run's state, asks a pure function for the next step, performs that step
//! and records the result in the [`journal`]. Because each step is chosen from observed state, a
//! run that was killed at any point continues where it stopped.
//!
//! The steps are grouped by subject:
//!
//! - [`planning`] decides whether to release, under which number, and with which notes.
//! - [`landing`] writes the bump commit and gets it onto the server, directly or through a review.
//! - [`targets`] runs a job of `debwright-job` for each target, on this machine or an executor.
//! - [`channels`] publishes, promotes and withdraws releases through `debwright-repository`.
//! - [`stacks`] coordinates projects that depend on each other.
//!
//! [`queries`] has the read-only views that commands and pages show, and [`notify`] sends events.
//! [`bisect`] runs a user's command on published releases.
//! `docs/architecture.md` follows one release through these modules.

#![warn(unreachable_pub)]

pub mod bisect;
pub mod channels;
pub mod driver;
pub mod history;
pub mod journal;
pub mod landing;
pub mod log;
pub mod lookup;
pub mod notify;
pub mod planning;
pub mod queries;
pub mod recheck;
pub mod release;
pub mod session;
mod slots;
pub mod stacks;
pub mod targets;
