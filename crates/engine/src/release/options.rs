//! What a call asks of a release.

use debwright_git::Oid;
use debwright_model::version::NumberRequest;
use debwright_model::{RunId, Trigger};

#[derive(Debug, Clone, Copy)]
pub struct Options {
    pub trigger: Trigger,
    pub force: bool,
    pub ask: NumberRequest,
    /// For a plan that is only shown: the projects that it needs would be released first.
    pub follows_needs: bool,

    /// The firing of the schedule that this call deals with.
    pub scheduled_at: Option<jiff::Timestamp>,
    /// Do nothing if this run has been finished or cancelled meanwhile.
    pub only_run: Option<RunId>,
    /// Fail in the plan if the branch is at another commit.
    pub only_source: Option<Oid>,
    /// Do nothing unless a request still waits for its plan.
    pub only_if_requested: bool,
}

impl Options {
    pub fn plain(trigger: Trigger) -> Self {
        Self {
            trigger,
            force: false,
            ask: NumberRequest::default(),
            follows_needs: false,
            scheduled_at: None,
            only_run: None,
            only_source: None,
            only_if_requested: false,
        }
    }
}
