//! What a command requests of the run that it drives.

use std::path::PathBuf;

use debwright_git::Revision;
use debwright_job::gates::Accept;
use debwright_model::config::Target;
use debwright_model::version::NumberRequest;
use debwright_model::{Outcome, Step, Trigger};

use super::facts::RunMode;
use super::record::RunRecord;
use crate::release::options::Options;

/// The mode and the options with which a command drives a run.
pub struct Invocation<'a> {
    pub mode: RunMode,
    pub options: Options,
    /// The ABI breaks that the user accepts.
    pub accept: Accept,
    /// Whether this command repeats the command that began the run.
    pub is_repeat: bool,
    /// Whether the caller has examined the channel change, and holds the stack's lock.
    pub is_examined: bool,
    /// The output directory for the packages of a run that is not in the journal.
    pub out: Option<PathBuf>,
    /// The revision that `debwright build` builds in place of the branch.
    pub revision: Option<Revision>,
    /// The targets that `debwright build` is limited to.
    pub targets: Option<Vec<&'a Target>>,
}

impl Invocation<'_> {
    pub fn new(mode: RunMode, options: Options) -> Self {
        Self {
            mode,
            options,
            accept: Accept::Nothing,
            is_repeat: false,
            is_examined: false,
            out: None,
            revision: None,
            targets: None,
        }
    }

    /// Creates the invocation for a command that a user has typed without options.
    pub fn manual(mode: RunMode) -> Self {
        Self::new(mode, Options::plain(Trigger::Manual))
    }

    /// Reports that an earlier run is being resumed, and adopts the options of that run.
    pub fn resume(&mut self, record: &RunRecord, step: Step) {
        let RunRecord { session, run, .. } = record;
        let options = &mut self.options;
        let (Some(id), Some(version)) = (run.id, &run.subject.version) else { return };
        let Some(plan) = &record.plan else {
            let noun = run.kind.noun();
            return session.note(format!("finishing run {id}, the {noun} of {version}"));
        };

        let suffix = if step == Step::Plan { "" } else { ", with the commit that it planned" };
        session.note(format!("continuing run {id} ({version}) from its {step} step{suffix}"));
        // A final release starts by itself once the earlier run has ended.
        if step != Step::Plan
            && !options.number_request.is_final
            && ![NumberRequest::default(), plan.number_request].contains(&options.number_request)
        {
            session.warn(
                "--build and --bump do not apply to an earlier run; repeat the command once that \
                 run has ended",
            );
        }

        // The earlier number request still applies, unless it may be the reason why planning
        // failed.
        let planning_failed = run.outcome() == Outcome::Failed
            && run.error().is_some_and(|error| error.step == Step::Plan && !error.transient);
        if !planning_failed && options.number_request == NumberRequest::default() {
            options.number_request = plan.number_request;
        }
        options.force |= plan.forced;
    }
}
