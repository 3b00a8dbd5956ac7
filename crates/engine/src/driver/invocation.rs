//! What a command asks of the run that it drives.

use std::path::PathBuf;

use debwright_git::Revision;
use debwright_job::gates::Accept;
use debwright_model::config::Target;
use debwright_model::version::NumberRequest;
use debwright_model::{Outcome, Step, Trigger};

use super::record::RunRecord;
use super::state::Task;
use crate::release::options::Options;

pub struct Invocation<'a> {
    pub task: Task,
    pub options: Options,
    pub accept: Accept,
    /// Whether this is the command that began the run, given again.
    pub is_repeat: bool,
    /// Whether the caller has examined the change to the channel, and holds the stack's lock.
    pub is_examined: bool,
    /// Where the packages go, for a run that is not in the journal.
    pub out: Option<PathBuf>,
    /// For `build`: what to build, if not the branch.
    pub revision: Option<Revision>,
    /// For `build`: the targets to build, if not all.
    pub targets: Option<Vec<&'a Target>>,
}

impl Invocation<'_> {
    pub fn new(task: Task, options: Options) -> Self {
        Self {
            task,
            options,
            accept: Accept::Nothing,
            is_repeat: false,
            is_examined: false,
            out: None,
            revision: None,
            targets: None,
        }
    }

    /// One that a person has made without any option.
    pub fn manual(task: Task) -> Self {
        Self::new(task, Options::plain(Trigger::Manual))
    }

    /// Tells the caller that an earlier run goes on, and adopts what that one was asked.
    pub fn take_up(&mut self, record: &RunRecord, step: Step) {
        let RunRecord { session, run, .. } = record;
        let options = &mut self.options;
        let (Some(id), Some(version)) = (run.id, &run.subject.version) else { return };
        let Some(plan) = &record.plan else {
            let what = run.kind.noun();
            return session.note(format!("finishing run {id}, the {what} of {version}"));
        };
        let later =
            if step == Step::Plan { "" } else { "; any later commits wait for the next release" };
        session.note(format!("finishing run {id} ({version}) from its {step} step{later}"));
        if step != Step::Plan && ![NumberRequest::default(), plan.ask].contains(&options.ask) {
            session.warn(
                "--build and --bump do not apply to an earlier run; call again once it has ended",
            );
        }
        // What was asked for still holds, unless it may be why planning failed.
        let unplannable = run.outcome() == Outcome::Failed
            && run.error().is_some_and(|error| error.step == Step::Plan && !error.transient);
        if !unplannable && options.ask == NumberRequest::default() {
            options.ask = plan.ask;
        }
        options.force |= plan.forced;
    }
}
