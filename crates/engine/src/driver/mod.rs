//! The loop that every run goes through: decide the next action, perform it, and record the result.
//!
//! A release takes the steps plan, bump, review, build, package, verify, publish, sync and tag.
//! Promotions, rollbacks and local builds take a few steps of their own through the same loop.
//!
//! - [`facts`] defines the facts that are known about a run, and [`probe`] collects them.
//! - [`mod@next`] is a pure function from those facts to an action: probe, perform a step, or end.
//! - [`steps`] performs a step by calling into `planning`, `landing`, `targets` or `channels`.
//! - [`Driver`] writes each result to the journal, so that a later command can resume the run.
//! - [`record`] is the stored data of the run, and [`invocation`] is what the command requests.
//! - [`cancel`] requests a cancellation, and [`watch`] notices that request in the run's process.

pub mod cancel;
pub mod facts;
pub mod invocation;
pub mod next;
pub mod probe;
pub mod record;
pub mod steps;
pub mod watch;

use anyhow::{Result, ensure};
use debwright_base::clock::now;
use debwright_base::error::{Diagnostic, ErrorExt, ErrorKind, describe};
use debwright_base::secret::redact;
use debwright_base::stop::Stopped;
use debwright_base::{fault, fs};
use debwright_model::config::notify::EventType;
use debwright_model::notes::Notes;
use debwright_model::{Ending, Failure, Outcome, Report, RunId, Step, StepStatus, Trigger};
use debwright_repository::Refused;

use crate::journal::Document;
use crate::landing::review;
use crate::session::Progress;
use crate::slots::Lease;
use crate::stacks::cascade;
use crate::{log, notify};
use facts::{Facts, SourceState};
use invocation::Invocation;
use next::{AbandonReason, Action, Cause, End, next};
use record::RunRecord;
use steps::{Flow, StepResult, Steps};

/// Takes one run through its steps.
pub struct Driver<'a> {
    record: RunRecord<'a>,
    invocation: Invocation<'a>,
    steps: Steps<'a>,
    facts: Facts,
    /// Present for a release, which needs a build slot from its bump until its publication.
    lease: Option<&'a Lease>,
    /// Whether this command has started an attempt at the run. For a resumed run, that happens only
    /// at its first step, so a run that is abandoned gets no further attempt.
    has_attempted: bool,
    /// Whether the run had ended with its packages verified, and this command only tries its
    /// remaining steps. A failure of those steps must not block a new run.
    is_reopened: bool,
    /// Whether a step of the run had failed before this command.
    is_retry: bool,
    /// The newest pending release request when this command began. Fetching the sources fulfils
    /// that request and all older ones.
    newest_request: Option<i64>,
    /// The error from opening the log, if any. The first step fails with this error.
    log_error: Option<anyhow::Error>,
}

/// The result of [`Driver::drive`].
pub struct DriveResult {
    pub report: Report,
    pub notes: Notes,
    /// Whether the command has started an attempt at the run.
    pub has_attempted: bool,
    /// The command has only cleared away an earlier run, and still has to start its own.
    pub needs_new_run: bool,
    /// The run was resumed with its old plan and has failed, and newer sources are waiting.
    pub is_outdated: bool,
}

/// Whether the loop goes on after an action.
#[derive(Clone, Copy, PartialEq)]
enum AttemptState {
    Running,
    Ended,
}

/// What the command has to do once the loop has returned.
#[derive(Clone, Copy, PartialEq)]
enum FollowUp {
    Nothing,
    /// The loop has only cleared away an earlier run.
    StartNewRun,
}

/// Whether a run stays open after an attempt, so that a later command can resume it.
#[derive(Clone, Copy, PartialEq)]
enum Resumable {
    Yes,
    No,
}

impl<'a> Driver<'a> {
    /// Creates a driver. A run that is in the journal resumes where it stopped. The caller must
    /// hold the project's lock.
    pub fn new(
        record: RunRecord<'a>,
        invocation: Invocation<'a>,
        lease: Option<&'a Lease>,
    ) -> Result<Self> {
        let facts = probe::initial_facts(&record, &invocation)?;
        let newest_request = match lease {
            Some(_) => record.journal.newest_unserved(&record.run.line())?,
            None => None,
        };
        Ok(Self {
            is_retry: record.run.last_step_failed,
            is_reopened: !record.run.is_open(),
            record,
            steps: Steps::new(&invocation),
            invocation,
            facts,
            lease,
            has_attempted: false,
            newest_request,
            log_error: None,
        })
    }

    /// Drives the run until it ends or has to wait. The failure of a step is returned in the
    /// report. An error means that no run could be started.
    pub(crate) fn drive(mut self) -> Result<DriveResult> {
        self.begin()?;
        let session = self.record.session;
        let id = self.record.run.id;
        let needs_new_run = !self.has_ended()
            && watch::for_cancel(session, id, || self.run_loop(None)) == FollowUp::StartNewRun;

        let is_outdated = self.record.run.outcome() == Outcome::Failed
            && self.record.run.is_open()
            && next::is_outdated(&self.facts);

        let RunRecord { journal, run, notes, .. } = self.record;
        // A journal error at this point must not hide the run's result.
        let report = journal.report(run.clone()).unwrap_or_else(|_| Report::new(run, Vec::new()));
        if self.has_attempted && id.is_some() {
            (session.progress)(Progress::Finished(Box::new(report.clone())));
        }
        Ok(DriveResult {
            report,
            notes,
            has_attempted: self.has_attempted,
            needs_new_run,
            is_outdated,
        })
    }

    /// Starts the first attempt of a new run, which gives the run its id.
    pub fn begin(&mut self) -> Result<()> {
        if self.facts.earlier.is_none() && !self.has_attempted {
            self.record_attempt()?;
        }
        Ok(())
    }

    /// Performs the steps that come before `step`. The run must have begun.
    pub(crate) fn run_until(&mut self, step: Step) {
        watch::for_cancel(self.record.session, self.record.run.id, || self.run_loop(Some(step)));
    }

    /// Whether this command's attempt has ended with an error.
    pub(crate) fn has_failed(&self) -> bool {
        self.has_ended() && self.record.run.error().is_some()
    }

    /// Abandons a run that has begun, unless the run has already ended.
    pub fn abandon(&mut self, reason: String) -> Result<()> {
        if self.has_ended() {
            Ok(())
        } else {
            self.end(End::Abandoned(AbandonReason::Refused(reason)))
        }
    }

    /// Records a new run that fails before its first step, and announces the failure.
    pub(crate) fn refuse(mut self, step: Step, error: &anyhow::Error) -> Result<Report> {
        self.begin()?;
        self.record.log.remark(&format!("{step} cannot start: {}", describe(error)));
        self.fail(step, error);
        let report = self.record.journal.report(self.record.run)?;
        (self.record.session.progress)(Progress::Finished(Box::new(report.clone())));
        Ok(report)
    }

    fn has_ended(&self) -> bool {
        self.has_attempted && self.record.run.ending.is_some()
    }

    /// Returns the first step that [`Self::drive`] would perform or wait at, if any.
    pub(crate) fn first_step(mut self) -> Result<Option<Step>> {
        loop {
            match next(&self.facts) {
                Action::Probe(subject) => probe::observe(subject, &self.record, &mut self.facts)?,
                Action::Perform(step) => return Ok(Some(step)),
                Action::End(End::StillWaiting) => return Ok(Some(Step::Review)),
                Action::End(_) => return Ok(None),
            }
        }
    }

    /// Performs actions until the attempt ends or reaches the step `until`.
    fn run_loop(&mut self, until: Option<Step>) -> FollowUp {
        loop {
            let (step, result) = match next(&self.facts) {
                Action::Probe(subject) => {
                    let step = self.facts.following_step().unwrap_or(Step::Publish);
                    let observed = probe::observe(subject, &self.record, &mut self.facts);
                    (step, observed.map(|()| AttemptState::Running))
                }
                Action::Perform(step) if Some(step) == until => return FollowUp::Nothing,
                Action::Perform(step) => (step, self.perform(step)),
                Action::End(End::Failed(step, diagnostic)) => {
                    (step, Err(Diagnostic { kind: ErrorKind::Permanent, ..diagnostic }.into()))
                }
                Action::End(end) => {
                    let follow_up = match end {
                        End::Done(_) | End::StillWaiting => FollowUp::Nothing,
                        _ => FollowUp::StartNewRun,
                    };
                    match self.end(end) {
                        Ok(()) => return follow_up,
                        Err(error) => (self.facts.reached.unwrap_or(Step::Plan), Err(error)),
                    }
                }
            };
            match result {
                Ok(AttemptState::Running) => {}
                Ok(AttemptState::Ended) => return FollowUp::Nothing,
                Err(error) if self.is_reopened => {
                    if self.has_attempted {
                        self.fail(step, &error);
                    }
                    return FollowUp::StartNewRun;
                }
                Err(error) => {
                    self.fail(step, &error);
                    return FollowUp::Nothing;
                }
            }
        }
    }

    /// Records the start of an attempt and opens its log. A new run gets its id here.
    fn record_attempt(&mut self) -> Result<()> {
        let RunRecord { session, journal, run, log, .. } = &mut self.record;
        let options = self.invocation.options;
        self.has_attempted = true;
        run.attempt += 1;
        run.trigger = options.trigger;
        run.started_at = now();
        run.ending = None;
        run.by = (options.trigger == Trigger::Manual).then(|| session.caller.to_owned());
        if !self.facts.mode.is_recorded() {
            return Ok(());
        }

        let is_new = run.id.is_none();
        let id = journal.save(run)?;
        // A restored or recreated journal reuses run ids, so the directory may contain old files.
        let cleared = if is_new { fs::remove_tree(&session.config.state.run(id)) } else { Ok(()) };
        self.log_error =
            cleared.and_then(|()| log.save_attempt(id, run.attempt, run.trigger)).err();
        (session.progress)(Progress::Run { project: run.project.clone(), run: id });
        Ok(())
    }

    /// Performs one step and records its result.
    fn perform(&mut self, step: Step) -> Result<AttemptState> {
        if self.facts.earlier.take().is_some() {
            self.invocation.resume(&self.record, step);
            self.record_attempt()?;
        }
        let session = self.record.session;
        let journal = self.record.journal;
        if let Some(error) = self.log_error.take() {
            return Err(error);
        }
        session.stop.check()?;
        self.adjust_build_slot(step)?;
        self.steps.prepare(step, &mut self.record)?;
        self.write(|driver, id| driver.record_start(id, step))?;

        let began = self.record.log.begin(step);
        fault::point(&format!("before-{step}"));

        let performed = self.steps.perform(step, &mut self.record, &self.invocation, &self.facts);
        let recorded = performed.and_then(|result| {
            fault::point(&format!("after-{step}"));
            let state = self.record_result(step, &result, began.elapsed().as_secs_f64())?;
            fault::point(&format!("journalled-{step}"));
            Ok((result.summary, state))
        });
        self.record.log.end(step, began, recorded.as_ref().map(|(summary, _)| summary.as_str()));

        if let Err(error) = &recorded {
            self.record.run.last_step_failed = session.stop.check() != Err(Stopped::Shutdown);
            let status = log::status(Some(error));
            let seconds = began.elapsed().as_secs_f64();
            // If the journal cannot be written, `fail` reports that.
            let _ = self.write(|_, id| journal.end_step(id, step, status, seconds, ""));
        }
        recorded.map(|(_, state)| state)
    }

    /// Acquires or releases the run's build slot, depending on whether `step` needs it.
    fn adjust_build_slot(&self, step: Step) -> Result<()> {
        let Some(lease) = self.lease else { return Ok(()) };
        if step >= Step::Publish {
            lease.release_slot();
            return Ok(());
        }
        // A run that is going to wait for a review needs no slot yet.
        let awaits_review = step <= Step::Review && self.facts.needs_review;
        let builds_elsewhere = || self.record.project().is_ok_and(|project| !project.builds_here());
        if step > Step::Plan && !awaits_review && !builds_elsewhere() {
            lease.acquire_slot(self.record.session)?;
        }
        Ok(())
    }

    /// Calls `entries` in one journal transaction. Does nothing if the run is not recorded.
    fn write(&mut self, entries: impl FnOnce(&mut Self, RunId) -> Result<()>) -> Result<()> {
        let journal = self.record.journal;
        let Some(id) = self.record.run.id else { return Ok(()) };
        journal.transaction(|| entries(self, id))
    }

    fn record_start(&mut self, id: RunId, step: Step) -> Result<()> {
        let record = &mut self.record;
        record.run.last_step_failed = false;
        record.journal.start_step(id, step)?;
        if step == Step::Build {
            record.save()
        } else {
            record.journal.save(&mut record.run).map(drop)
        }
    }

    /// Records a step's result, its event and, after the last step, the end of the run. All of
    /// these are written in one transaction.
    fn record_result(
        &mut self,
        step: Step,
        result: &StepResult,
        seconds: f64,
    ) -> Result<AttemptState> {
        let continues = result.flow == Flow::Continue;
        let event = if continues { next::step_event(step, self.facts.planned) } else { None };
        let facts = self.facts_after(step, result.flow);
        let outcome = match next(&facts) {
            _ if result.flow == Flow::Wait => Some(Outcome::Waiting),
            Action::End(End::Done(outcome)) => Some(outcome),
            _ => None,
        };

        self.write(|driver, id| {
            let RunRecord { session, journal, plan, notes, run, .. } = &mut driver.record;
            // `cancel` also reads the steps in a transaction, so either the cancellation or the
            // verification succeeds, and never both.
            ensure!(step != Step::Verify || !journal.cancel_requested(id)?, Stopped::Cancel);

            if continues && let Some(plan) = plan.as_ref() {
                match step {
                    Step::Bump => journal.reserve(id, plan.number.counters())?,
                    Step::Plan | Step::Review | Step::Package | Step::Verify => {
                        journal.put_document(id, Document::Plan, plan)?;
                        journal.put_document(id, Document::Notes, notes)?;
                        if let Some(unlisted) = notes.unlisted.take() {
                            journal.put_document(id, Document::Unlisted, &unlisted)?;
                        }
                    }
                    _ => {}
                }
            }
            let status = match result.flow {
                Flow::Continue | Flow::NothingToRelease => StepStatus::Done,
                Flow::Replan | Flow::Wait => StepStatus::Stopped,
            };
            journal.end_step(id, step, status, seconds, &result.summary)?;
            journal.save(run)?;

            // A held release requests its dependants' releases when it begins to wait, and not
            // again when it is published.
            if step == Step::Publish && (result.flow == Flow::Wait || run.awaited.is_empty()) {
                cascade::request_dependant_releases(journal, session.config, run)?;
            }
            driver.serve_requests(step, Some(result))?;
            driver.queue_event(event)?;
            match outcome {
                Some(Outcome::Waiting) => driver.close(Outcome::Waiting, Resumable::Yes, None),
                Some(outcome) => driver.close(outcome, Resumable::No, None),
                None => Ok(()),
            }
        })?;

        self.facts = facts;
        Ok(if self.record.run.ending.is_some() {
            AttemptState::Ended
        } else {
            AttemptState::Running
        })
    }

    /// Returns the facts after a step, without the observations that the step may have made stale.
    fn facts_after(&self, step: Step, flow: Flow) -> Facts {
        let mut facts = self.facts.clone();
        facts.reached = (flow == Flow::Continue).then_some(step);
        facts.unchanged = flow == Flow::NothingToRelease;
        facts.planned = self.record.plan.is_some();
        facts.needs_review = self.record.goes_through_review();
        facts.channel = None;
        if matches!(step, Step::Plan | Step::Review) {
            facts.remote = None;
        }
        if matches!(step, Step::Publish | Step::Withdraw) {
            facts.needs_sync = self.record.session.repository_settings().syncs();
        }
        facts
    }

    /// Marks the release requests as served if this step has seen the newest sources. That is true
    /// of a plan, of a review that includes all changes, and of a retry whose sources are
    /// unchanged.
    fn serve_requests(&self, step: Step, result: Option<&StepResult>) -> Result<()> {
        let is_current =
            self.facts.remote.is_some_and(|remote| remote.sources == SourceState::Same);
        let serves = match step {
            Step::Plan => true,
            Step::Review => result.is_some_and(|result| result.is_current),
            Step::Build => self.is_retry && is_current,
            _ => false,
        };
        if serves && let Some(newest) = self.newest_request {
            let RunRecord { journal, run, .. } = &self.record;
            journal.serve_requests(&run.line(), newest, self.invocation.options.force)?;
        }
        Ok(())
    }

    /// Queues the event, if there is one, for the notification endpoints.
    fn queue_event(&self, event: Option<EventType>) -> Result<()> {
        let Some(event) = event else { return Ok(()) };
        let RunRecord { session, journal, run, .. } = &self.record;
        notify::record(journal, session.config, event, &journal.report(run.clone())?)
    }

    /// Ends the run without performing a step.
    fn end(&mut self, end: End) -> Result<()> {
        let RunRecord { session, run, .. } = &mut self.record;
        let id = run.id.unwrap_or_default();
        let mut error = run.error().cloned();
        let outcome = match end {
            End::Done(outcome) => {
                error = None;
                outcome
            }
            End::Cancelled => Outcome::Cancelled,
            End::Withdrawn => {
                session.note(format!("run {id} ends because its release was withdrawn"));
                error = None;
                Outcome::Withdrawn
            }
            End::Abandoned(reason) => {
                let warning = redact(&format!("run {id} is abandoned because {reason}"));
                session.note(&warning);
                run.warnings.push(warning);
                if run.outcome() == Outcome::Failed { Outcome::Failed } else { Outcome::Cancelled }
            }
            End::Failed(..) | End::StillWaiting | End::AlreadyEnded => return Ok(()),
        };
        self.close(outcome, Resumable::No, error)
    }

    /// Ends the attempt after an error, and records the failure.
    fn fail(&mut self, step: Step, error: &anyhow::Error) {
        let session = self.record.session;
        // A child process that got the same signal may have failed before this process noticed the
        // signal.
        let cause = match error.downcast_ref().copied().or(session.stop.check().err()) {
            Some(stopped) => Cause::Stopped(stopped),
            None if error.kind() == ErrorKind::Permanent || error.is::<Refused>() => {
                Cause::Permanent
            }
            None => Cause::Error,
        };
        let (outcome, stays_open) = next::outcome_after(cause, step, &self.facts);
        let resumable =
            if stays_open && !self.is_reopened { Resumable::Yes } else { Resumable::No };
        let failure = self.record.log.failure(step, error);

        let close = |driver: &mut Self| {
            if !driver.has_attempted {
                driver.record_attempt()?;
                driver.record.log.remark(&format!("{step} cannot start: {}", failure.message));
            }
            driver.close(outcome, resumable, Some(failure.clone()))?;
            // A failure or a cancellation also serves a request. The daemon decides whether to
            // retry.
            if outcome == Outcome::Failed || resumable == Resumable::No {
                driver.serve_requests(step, None)?;
            }
            anyhow::Ok(())
        };
        let closed = close(self).or_else(|_| {
            // The disk may be full. Deleting the work tree makes room to record the failure.
            fs::remove_tree(&session.config.state.work(&self.record.run.project))?;
            close(self)
        });
        if let Err(error) = closed {
            self.record.warn(format!(
                "cannot record this outcome in the journal or send notifications about it: {}",
                describe(&error)
            ));
        }
    }

    /// Records how the attempt has ended. No other function ends a run.
    fn close(
        &mut self,
        outcome: Outcome,
        resumable: Resumable,
        error: Option<Failure>,
    ) -> Result<()> {
        let open = resumable == Resumable::Yes;
        let run = &mut self.record.run;
        let at = match &run.ending {
            Some(ending) if !self.has_attempted => ending.at,
            _ => now(),
        };
        run.ending = Some(Ending { outcome, open, error, at });

        if let (Outcome::Cancelled, Some(id)) = (outcome, run.id)
            && let Ok(Some(caller)) = self.record.journal.canceller(id)
        {
            run.warnings.push(format!("run {id} was cancelled by {caller}"));
        }
        let is_cut_short = !open && matches!(outcome, Outcome::Failed | Outcome::Cancelled);
        if is_cut_short && let Some(status) = probe::effect_on_channel(&self.record, &self.facts) {
            self.record.warn_about_changed_channel(&status);
        }
        if !open
            && let Some(warning) =
                self.record.run.review.as_ref().and_then(review::leftover_warning)
        {
            self.record.warn(warning);
        }

        // An earlier attempt's failure is not announced again when its run is abandoned.
        let is_already_announced = !self.has_attempted && outcome == Outcome::Failed;
        let event = if is_already_announced { None } else { next::ending_event(outcome, open) };
        self.write(|driver, _| {
            driver.record.journal.save(&mut driver.record.run)?;
            driver.queue_event(event)
        })
    }
}
