//! A release: its steps and their runner.

mod call;
mod cancel;
mod changes;
pub mod channels;
mod gate;
mod host;
pub mod local;
mod log;
mod make;
mod manifest;
mod plan;
pub mod preflight;
mod progress;
mod push;
mod queue;
pub mod repositories;
mod resume;
mod runner;
pub mod status;
mod tags;
pub mod trial;
mod work_tree;

use crate::model::{RunId, Trigger};
use crate::version::Ask;
pub use call::{release, release_if_due};
pub use cancel::cancel;
pub use progress::{Progress, Session};
pub use tags::tag_name;

#[derive(Debug, Clone, Copy)]
pub struct Options {
    pub trigger: Trigger,
    pub force: bool,
    pub ask: Ask,
    pub accept_abi_break: bool,
    /// The firing of the schedule that this call deals with.
    pub firing: Option<jiff::Timestamp>,
    /// Do nothing if this run has been finished or cancelled meanwhile.
    pub only_run: Option<RunId>,
}

impl Options {
    pub fn plain(trigger: Trigger) -> Self {
        Self {
            trigger,
            force: false,
            ask: Ask::default(),
            accept_abi_break: false,
            firing: None,
            only_run: None,
        }
    }
}

/// A failure that no retry of the same run can mend, so the run ends and frees its project.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Final(String);
