//! The options of a release command.

use debwright_git::Oid;
use debwright_model::version::NumberRequest;
use debwright_model::{RunId, Trigger};
use jiff::Timestamp;

/// What a command requests of a release.
#[derive(Debug, Clone, Copy)]
pub struct Options {
    pub trigger: Trigger,
    /// Release even if nothing has changed.
    pub force: bool,
    /// The values of `--build`, `--bump` and `--final`.
    pub number_request: NumberRequest,
    /// Release even if the channel would lose commits.
    pub drops_changes: bool,
    /// Assume that the project's dependencies are released first. Only for a plan that is shown and
    /// not carried out.
    pub assumes_dependencies: bool,

    /// The time of the scheduled run that this command serves.
    pub scheduled_at: Option<Timestamp>,
    /// Do nothing if this run has been finished or cancelled in the meantime.
    pub only_run: Option<RunId>,
    /// Fail in the plan step if the branch is at a different commit.
    pub only_source: Option<Oid>,
    /// Do nothing unless a release request is still waiting to be served.
    pub only_if_requested: bool,
}

impl Options {
    /// Returns the default options for this trigger.
    pub fn plain(trigger: Trigger) -> Self {
        Self {
            trigger,
            force: false,
            number_request: NumberRequest::default(),
            drops_changes: false,
            assumes_dependencies: false,
            scheduled_at: None,
            only_run: None,
            only_source: None,
            only_if_requested: false,
        }
    }
}
