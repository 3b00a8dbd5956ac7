//! The one loop that every run goes through: ask what is next, do it, and record it.

pub mod cancel;
pub mod invocation;
pub mod next;
pub mod probe;
pub mod record;
pub mod state;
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
use invocation::Invocation;
use next::{Action, Cause, End, Reason, next};
use record::RunRecord;
use state::{Facts, Sources};
use steps::{Done, Leads, Steps};

pub struct Driver<'a> {
    record: RunRecord<'a>,
    invocation: Invocation<'a>,
    steps: Steps<'a>,
    facts: Facts,
    /// For a release, which needs one of the `parallel_builds` places from its bump to its publish.
    turn: Option<&'a Lease>,
    /// Whether this call has made an attempt.
    begun: bool,
    /// Whether the run had ended before this call.
    reopened: bool,
    /// Whether a step of the run had failed before this call.
    is_retry: bool,
    /// The newest of the requests that a look at the sources by this call serves.
    requests: Option<i64>,
    /// Why the log could not be started. The first step fails with that.
    no_log: Option<anyhow::Error>,
}

pub struct Driven {
    pub report: Report,
    pub notes: Notes,
    /// Whether the call has made an attempt at it.
    pub has_begun: bool,
    /// The run was only in the way, so the call has yet to do its own work.
    pub made_way: bool,
    /// It was finished as planned and has failed, while new sources wait.
    pub is_outdated: bool,
}

impl<'a> Driver<'a> {
    /// A run that the journal has is taken up where it was left. Needs the project's lock.
    pub fn new(
        record: RunRecord<'a>,
        invocation: Invocation<'a>,
        turn: Option<&'a Lease>,
    ) -> Result<Self> {
        let facts = probe::first_facts(&record, &invocation)?;
        let requests = turn
            .map(|_| record.journal.newest_unserved(&record.run.project))
            .transpose()?
            .flatten();
        Ok(Self {
            is_retry: record.run.last_step_failed,
            reopened: !record.run.is_open(),
            record,
            steps: Steps::new(&invocation),
            invocation,
            facts,
            turn,
            begun: false,
            requests,
            no_log: None,
        })
    }

    /// A step's failure is in the report; an error means that no run could be started.
    pub fn drive(mut self) -> Result<Driven> {
        self.begin()?;
        let (session, id) = (self.record.session, self.record.run.id);
        let made_way = !self.has_ended() && watch::for_cancel(session, id, || self.go(None));
        let is_outdated = self.record.run.outcome() == Outcome::Failed
            && self.record.run.is_open()
            && next::is_outdated(&self.facts);
        let RunRecord { journal, run, notes, .. } = self.record;
        // A journal that fails now must not hide the result.
        let report = journal.report(run.clone()).unwrap_or_else(|_| Report::new(run, Vec::new()));
        if self.begun && id.is_some() {
            (session.progress)(Progress::Finished(Box::new(report.clone())));
        }
        Ok(Driven { report, notes, has_begun: self.begun, made_way, is_outdated })
    }

    /// Gives a new run its number.
    pub fn begin(&mut self) -> Result<()> {
        if self.facts.earlier.is_none() && !self.begun { self.record_attempt() } else { Ok(()) }
    }

    /// Takes a run that has begun through the steps before this one. Returns whether none has failed.
    pub fn come_to(&mut self, step: Step) -> bool {
        watch::for_cancel(self.record.session, self.record.run.id, || self.go(Some(step)));
        !self.has_ended() || self.record.run.error().is_none()
    }

    /// Ends a run that has begun, unless it has ended by itself.
    pub fn give_up(&mut self, why: String) -> Result<()> {
        if self.has_ended() { Ok(()) } else { self.end(End::GivenUp(Reason::Refused(why))) }
    }

    fn has_ended(&self) -> bool {
        self.begun && self.record.run.ending.is_some()
    }

    /// The first step that [`Self::drive`] would take or wait at, if any.
    pub fn first_step(mut self) -> Result<Option<Step>> {
        loop {
            match next(&self.facts) {
                Action::Look(question) => probe::look(question, &self.record, &mut self.facts)?,
                Action::Take(step) => return Ok(Some(step)),
                Action::End(End::StillWaiting) => return Ok(Some(Step::Review)),
                Action::End(_) => return Ok(None),
            }
        }
    }

    /// Returns whether the run has made way.
    fn go(&mut self, until: Option<Step>) -> bool {
        loop {
            let (step, result) = match next(&self.facts) {
                Action::Look(question) => {
                    let step = self.facts.following_step().unwrap_or(Step::Publish);
                    (step, probe::look(question, &self.record, &mut self.facts).map(|()| false))
                }
                Action::Take(step) if Some(step) == until => return false,
                Action::Take(step) => (step, self.take(step)),
                Action::End(End::Failed(step, why)) => {
                    (step, Err(Diagnostic::permanent(why).into()))
                }
                Action::End(end) => {
                    let made_way = !matches!(end, End::Done(_) | End::StillWaiting);
                    match self.end(end) {
                        Ok(()) => return made_way,
                        Err(error) => (self.facts.reached.unwrap_or(Step::Plan), Err(error)),
                    }
                }
            };
            match result {
                Ok(false) => {}
                Ok(true) => return false,
                // What had ended holds up nothing, even if it still cannot be finished.
                Err(_) if self.reopened && !self.begun => return true,
                Err(error) => {
                    self.fail(step, &error);
                    return self.reopened;
                }
            }
        }
    }

    /// Gives a new run its number too.
    fn record_attempt(&mut self) -> Result<()> {
        let RunRecord { session, journal, run, log, .. } = &mut self.record;
        let options = self.invocation.options;
        self.begun = true;
        (run.attempt, run.trigger, run.started_at, run.ending) =
            (run.attempt + 1, options.trigger, now(), None);
        run.by = (options.trigger == Trigger::Manual).then(|| session.caller.to_owned());
        if !self.facts.task.is_recorded() {
            return Ok(());
        }
        let (is_new, id) = (run.id.is_none(), journal.save(run)?);
        // A journal that was restored or started afresh gives out run numbers again.
        let cleared = if is_new { fs::remove_tree(&session.config.state.run(id)) } else { Ok(()) };
        self.no_log = cleared.and_then(|()| log.save_attempt(id, run.attempt, run.trigger)).err();
        (session.progress)(Progress::Run { project: run.project.clone(), run: id });
        Ok(())
    }

    /// Returns whether that was the last step.
    fn take(&mut self, step: Step) -> Result<bool> {
        if self.facts.earlier.take().is_some() {
            self.invocation.take_up(&self.record, step);
            self.record_attempt()?;
        }
        let (session, journal) = (self.record.session, self.record.journal);
        self.no_log.take().map_or(Ok(()), Err)?;
        session.stop.check()?;
        match self.turn {
            Some(turn) if step >= Step::Publish => turn.free_place(),
            // A run that is going to wait needs no place yet.
            Some(_) if step <= Step::Review && self.facts.reviews => {}
            Some(_) if self.record.project().is_ok_and(|it| !it.builds_here()) => {}
            Some(turn) if step > Step::Plan => turn.hold_place(session)?,
            _ => {}
        }
        self.steps.prepare(step, &mut self.record)?;
        self.write(|driver, id| driver.record_start(id, step))?;

        let began = self.record.log.begin(step);
        fault::point(&format!("before-{step}"));

        let done = self.steps.perform(step, &mut self.record, &self.invocation, &self.facts);
        let done = done.and_then(|done| {
            fault::point(&format!("after-{step}"));
            let is_last = self.record_result(step, &done, began.elapsed().as_secs_f64())?;
            fault::point(&format!("journalled-{step}"));
            Ok((done.summary, is_last))
        });
        self.record.log.end(step, began, done.as_ref().map(|(summary, _)| summary.as_str()));
        if let Err(error) = &done {
            self.record.run.last_step_failed = session.stop.check() != Err(Stopped::Shutdown);
            let (status, seconds) = (log::status(Some(error)), began.elapsed().as_secs_f64());
            // If the journal can't be written, `fail` says so.
            let _ = self.write(|_, id| journal.end_step(id, step, status, seconds, ""));
        }
        Ok(done?.1)
    }

    /// One transaction, if the run is recorded at all.
    fn write(&mut self, entries: impl FnOnce(&mut Self, RunId) -> Result<()>) -> Result<()> {
        let journal = self.record.journal;
        self.record.run.id.map_or(Ok(()), |id| journal.transaction(|| entries(self, id)))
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

    /// The result, its event and, after the last step, the run's end are one transaction.
    fn record_result(&mut self, step: Step, done: &Done, seconds: f64) -> Result<bool> {
        let mut facts = self.facts.clone();
        let goes_forward = done.leads == Leads::Forward;
        let event = next::step_event(step, facts.planned).filter(|_| goes_forward);
        facts.reached = goes_forward.then_some(step);
        facts.unchanged = done.leads == Leads::Nowhere;
        facts.planned = self.record.plan.is_some();
        facts.reviews = self.record.goes_through_review();
        facts.channel = None;
        facts.remote.take_if(|_| matches!(step, Step::Plan | Step::Review));
        if matches!(step, Step::Publish | Step::Withdraw) {
            facts.syncs = self.record.session.repository_settings().syncs();
        }
        let outcome = match next(&facts) {
            _ if done.leads == Leads::Later => Some(Outcome::Waiting),
            Action::End(End::Done(outcome)) => Some(outcome),
            _ => None,
        };
        self.write(|driver, id| {
            let RunRecord { session, journal, plan, notes, run, .. } = &mut driver.record;
            // `cancel` looks at the steps in a transaction too, so only one of us gets through.
            ensure!(step != Step::Verify || !journal.cancel_requested(id)?, Stopped::Cancel);
            match (step, plan.as_ref().filter(|_| goes_forward)) {
                (Step::Bump, Some(plan)) => journal.reserve(id, plan.number.counters())?,
                (Step::Plan | Step::Review | Step::Package | Step::Verify, Some(plan)) => {
                    journal.put_document(id, Document::Plan, plan)?;
                    journal.put_document(id, Document::Notes, notes)?;
                    if let Some(unlisted) = notes.unlisted.take() {
                        journal.put_document(id, Document::Unlisted, &unlisted)?;
                    }
                }
                _ => {}
            }
            let status = match done.leads {
                Leads::Forward | Leads::Nowhere => StepStatus::Done,
                Leads::Back | Leads::Later => StepStatus::Stopped,
            };
            journal.end_step(id, step, status, seconds, &done.summary)?;
            journal.save(run)?;
            // A release that has waited asked its dependants when it began to wait.
            if step == Step::Publish && (done.leads == Leads::Later || run.awaited.is_empty()) {
                cascade::ask_dependants(journal, session.config, run)?;
            }
            driver.serve_requests(step, Some(done))?;
            driver.post(event)?;
            outcome
                .map_or(Ok(()), |outcome| driver.close(outcome, outcome == Outcome::Waiting, None))
        })?;
        self.facts = facts;
        Ok(self.record.run.ending.is_some())
    }

    /// Requests are served by a plan, and by a retry that has found the sources as they were planned.
    fn serve_requests(&self, step: Step, done: Option<&Done>) -> Result<()> {
        let is_current = self.facts.remote.is_some_and(|remote| remote.sources == Sources::Same);
        let serves = match step {
            Step::Plan => true,
            Step::Review => done.is_some_and(|done| done.is_current),
            Step::Build => self.is_retry && is_current,
            _ => false,
        };
        let RunRecord { journal, run, .. } = &self.record;
        let options = self.invocation.options;
        let newest = self.requests.filter(|_| serves);
        newest.map_or(Ok(()), |newest| journal.serve_requests(&run.project, newest, options.force))
    }

    fn post(&self, event: Option<EventType>) -> Result<()> {
        let RunRecord { session, journal, run, .. } = &self.record;
        event.map_or(Ok(()), |event| {
            notify::record(journal, session.config, event, &journal.report(run.clone())?)
        })
    }

    /// The endings that need no step.
    fn end(&mut self, end: End) -> Result<()> {
        let RunRecord { session, run, .. } = &mut self.record;
        let (id, mut error) = (run.id.unwrap_or_default(), run.error().cloned());
        let outcome = match end {
            End::Done(outcome) => {
                error = None;
                outcome
            }
            End::Cancelled => Outcome::Cancelled,
            End::Withdrawn => {
                session.note(format!("run {id} ends, since its release was withdrawn"));
                error = None;
                Outcome::Withdrawn
            }
            End::GivenUp(reason) => {
                let words = redact(&format!("run {id} is given up, since {reason}"));
                session.note(&words);
                run.warnings.push(words);
                if run.outcome() == Outcome::Failed { Outcome::Failed } else { Outcome::Cancelled }
            }
            End::Failed(..) | End::StillWaiting | End::AsItWas => return Ok(()),
        };
        self.close(outcome, false, error)
    }

    fn fail(&mut self, step: Step, error: &anyhow::Error) {
        let session = self.record.session;
        // A child that got the same signal as we did may have failed before we noticed it.
        let cause = match error.downcast_ref().copied().or(session.stop.check().err()) {
            Some(stopped) => Cause::Stopped(stopped),

            None if error.kind() == ErrorKind::Permanent || error.is::<Refused>() => Cause::Final,
            None => Cause::Error,
        };
        let (outcome, open) = next::after(cause, step, &self.facts);
        let (open, failure) = (open && !self.reopened, self.record.log.failure(step, error));
        let close = |driver: &mut Self| {
            if !driver.begun {
                driver.record_attempt()?;
                driver.record.log.remark(&format!("{step} cannot start: {}", failure.message));
            }
            driver.close(outcome, open, Some(failure.clone()))?;
            // A failure or a cancel answers a request too; whether to try again is the daemon's to decide.
            let is_answer = outcome == Outcome::Failed || !open;
            if is_answer { driver.serve_requests(step, None) } else { Ok(()) }
        };
        let closed = close(self).or_else(|_| {
            // On a full disk, the work tree is what we can give up so that the failure is told.
            fs::remove_tree(&session.config.state.work(&self.record.run.project))?;
            close(self)
        });
        if let Err(error) = closed {
            self.record.warn(format!(
                "this outcome is neither journalled nor posted: {}",
                describe(&error)
            ));
        }
    }

    /// The one place where a run ends.
    fn close(&mut self, outcome: Outcome, open: bool, error: Option<Failure>) -> Result<()> {
        let run = &mut self.record.run;
        // A failure that has been posted is no news when its run makes way.
        let is_news = self.begun || outcome != Outcome::Failed;
        let at = run.ending.as_ref().filter(|_| !self.begun).map_or_else(now, |ending| ending.at);
        run.ending = Some(Ending { outcome, open, error, at });
        if let (Outcome::Cancelled, Some(id)) = (outcome, run.id)
            && let Ok(Some(caller)) = self.record.journal.canceller(id)
        {
            run.warnings.push(format!("run {id} was cancelled by {caller}"));
        }
        let is_cut_short = !open && matches!(outcome, Outcome::Failed | Outcome::Cancelled);
        if is_cut_short && let Some(standing) = probe::effect(&self.record, &self.facts) {
            self.record.warn_of_what_is_left(&standing);
        }
        if let Some(words) =
            self.record.run.review.as_ref().and_then(review::left_behind).filter(|_| !open)
        {
            self.record.warn(words);
        }
        self.write(|driver, _| {
            driver.record.journal.save(&mut driver.record.run)?;
            driver.post(next::ending_event(outcome, open).filter(|_| is_news))
        })
    }
}
