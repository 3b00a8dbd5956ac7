//! Runs a release step by step, and journals each step's result together with its event.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::host::Host;
use super::log::{self, Log};
use super::make::{self, Built, Make};
use super::plan::{Plan, Planned, Planner, Purpose};
use super::progress::{Progress, Session};
use super::resume::{OpenRun, Resume};
use super::{Final, Options, cancel, push, queue, trial};
use crate::apt::Repository;
use crate::base::clock::now;
use crate::base::error::{Transient, describe};
use crate::base::fault;
use crate::base::fs::Lock;
use crate::base::stop::Stopped;
use crate::config::Project;
use crate::journal::{self, Document, Journal};
use crate::model::{Kind, Outcome, Report, RunId, Step, StepStatus};
use crate::notes::Notes;
use crate::notify::{self, EventType};
use crate::version::Ask;

const MAX_RACES: u32 = 20;

pub struct Run<'a> {
    session: Session<'a>,
    project: &'a Project,
    journal: &'a Journal,
    options: Options,
    id: RunId,
    report: Report,
    log: Log<'a>,
    planner: Planner<'a>,
    plan: Option<Plan>,
    notes: Notes,
    built: Option<Built>,
    races: u32,
    /// One of the `parallel_builds` places, from before the bump to the end of the verification.
    place: &'a mut Option<Lock>,
}

/// How a step ended that did not fail.
struct Done {
    summary: String,
    event: Option<EventType>,
    next: Next,
}

enum Next {
    Step(Step),
    End(Outcome),
}

impl Done {
    fn then(step: Step, event: Option<EventType>, summary: String) -> Result<Self> {
        Ok(Self { summary, event, next: Next::Step(step) })
    }
}

impl<'a> Run<'a> {
    pub fn open(
        session: Session<'a>,
        project: &'a Project,
        journal: &'a Journal,
        options: Options,
        mut report: Report,
        place: &'a mut Option<Lock>,
    ) -> Result<Self> {
        // Together, so that after a crash a firing has either its run or its catch-up.
        let id = journal.transaction(|| {
            options
                .firing
                .map(|firing| journal.set_scheduled_until(&project.name, firing))
                .transpose()?;
            report.run.map_or_else(|| journal.save(&mut report), Ok)
        })?;
        (session.progress)(Progress::Run { project: project.name.clone(), run: id });
        Ok(Self {
            session,
            project,
            journal,
            options,
            id,
            report,
            log: Log::unsaved(session),
            planner: Planner::new(session, project, Purpose::Release, options.force, options.ask),
            plan: journal.document(id, Document::Plan)?,
            notes: journal.document(id, Document::Notes)?.unwrap_or_default(),
            built: None,
            races: 0,
            place,
        })
    }

    /// `None` if the run was ended to make way for a new one.
    pub fn resume(mut self) -> Result<Option<Report>> {
        let Self { session, project, journal, id, .. } = self;
        let open = OpenRun { session, project, journal, run: id, report: &self.report };
        let crashes = match self.report.outcome {
            Outcome::Running => journal.count_crash(id)?,
            _ => 0,
        };
        let step = match open.decide(self.plan.as_mut(), self.options, crashes) {
            Ok(Resume::At(step)) => step,
            Ok(Resume::Superseded(why)) => {
                session.note(format!("run {id} is given up, since {why}"));
                if self.report.outcome != Outcome::Failed {
                    self.report.outcome = Outcome::Cancelled;
                }
                self.report.resumable = false;
                journal.save(&mut self.report)?;
                return Ok(None);
            }
            Ok(Resume::CrashedTooOften(step)) => {
                let why = "its process died three times, so it is given up; the next release starts afresh";
                return Ok(Some(self.fail(step, &anyhow!(Final(format!("run {id}: {why}"))))));
            }
            Err(error) => return Ok(Some(self.fail(Step::Plan, &error))),
        };
        if let Some(plan) = &self.plan {
            let later = if step == Step::Plan {
                ""
            } else {
                "; any later commits wait for the next release"
            };
            session
                .note(format!("finishing run {id} ({}) from its {step} step{later}", plan.version));
            if step != Step::Plan && ![Ask::default(), plan.ask].contains(&self.options.ask) {
                session.warn("--build and --bump do not apply to an earlier run; call again once it has ended");
            }
            // What was asked for still holds, unless it may be why planning failed.
            let unplannable = self.report.outcome == Outcome::Failed
                && self
                    .report
                    .error
                    .as_ref()
                    .is_some_and(|error| error.step == Step::Plan && !error.transient);
            if !unplannable && self.options.ask == Ask::default() {
                self.planner.ask = plan.ask;
            }
            self.planner.force |= plan.forced;
        }
        let report = &mut self.report;
        (report.outcome, report.error, report.started_at, report.finished_at) =
            (Outcome::Running, None, now(), None);
        Ok(Some(self.run_from(step)))
    }

    pub fn run_from(mut self, mut step: Step) -> Report {
        cancel::watching(self.session, self.id, || {
            if let Err(error) = self.prepare(step) {
                return self.fail(step, &error);
            }
            loop {
                match self.take(step) {
                    Ok(Next::Step(next)) => step = next,
                    Ok(Next::End(_)) => return self.report,
                    Err(error) => return self.fail(step, &error),
                }
            }
        })
    }

    fn prepare(&mut self, step: Step) -> Result<()> {
        let state = &self.session.config.state;
        if step == Step::Plan && self.plan.is_none() {
            // A journal that was started afresh gives out run numbers again.
            crate::base::fs::remove_tree(&state.run(self.id))?;
        }
        crate::base::fs::create_dir(&state.runs(), 0o750)?;
        crate::base::fs::create_dir(&state.run(self.id), 0o750)?;
        self.log.save_to(&state.log(self.id))
    }

    fn take(&mut self, step: Step) -> Result<Next> {
        let Self { journal, id, .. } = *self;
        self.session.stop.check()?;
        match step {
            Step::Publish | Step::Tag => *self.place = None,
            Step::Plan => {}
            _ if self.place.is_none() => *self.place = Some(queue::wait_within_run(self.session)?),
            _ => {}
        }
        if step <= Step::Build {
            let report = &mut self.report;
            (report.packages, report.checks, report.abi) = Default::default();
        }
        journal.transaction(|| {
            journal.start_step(id, step)?;
            // With the step's start, so that no packages stand beside a plan they were not made by.
            if step == Step::Build {
                journal.put_document(id, Document::Plan, &self.plan)?;
            }
            journal.save(&mut self.report)
        })?;
        let began = self.log.begin(step);
        fault::point(&format!("before-{step}"));
        let host = Host::now();
        let done = self.perform(step).map_err(|error| host.explain(step, error));
        let done = done.and_then(|done| {
            fault::point(&format!("after-{step}"));
            journal.transaction(|| self.record(step, &done, began.elapsed()))?;
            fault::point(&format!("journalled-{step}"));
            Ok(done)
        });
        self.log.end(step, began, done.as_ref().map(|done| done.summary.as_str()));
        if let Err(error) = &done {
            // If the journal can't be written, `fail` says so.
            let _ = journal.end_step(
                id,
                step,
                log::status(Some(error)),
                began.elapsed().as_secs_f64(),
                "",
            );
        }
        Ok(done?.next)
    }

    fn perform(&mut self, step: Step) -> Result<Done> {
        let Self { session, project, .. } = *self;
        let Some(plan) = &self.plan else {
            return self.plan();
        };
        let mut make =
            Make { session, project, plan, report: &mut self.report, log: &mut self.log };
        match step {
            Step::Plan => self.plan(),
            Step::Bump if push::bump(session, project, plan)? => {
                let summary = format!(
                    "{}, pushed to {} as {:.10}",
                    plan.number, plan.branch, plan.bump.commit
                );
                Done::then(Step::Build, Some(EventType::Bumped), summary)
            }
            Step::Bump => {
                self.races += 1;
                ensure!(
                    self.races <= MAX_RACES,
                    Transient(format!(
                        "{} moved before each of {} pushes",
                        plan.branch, self.races
                    ))
                );
                session.stop.sleep(
                    Duration::from_millis(50 * u64::from(self.races)).mul_f64(rand::random()),
                )?;
                Done::then(Step::Plan, None, format!("{} has moved; planning again", plan.branch))
            }
            Step::Build => {
                let (built, summary) = make.build(project)?;
                self.built = Some(built);
                Done::then(Step::Package, None, summary)
            }
            Step::Package => {
                let out = session.config.state.run(self.id).join("packages");
                crate::base::fs::remove_tree(&out)?;
                let summary =
                    make.package(project, self.built.take().context("nothing was built")?, &out)?;
                Done::then(Step::Verify, Some(EventType::Packaged), summary)
            }
            Step::Verify => {
                let summary = make.verify(self.options.accept_abi_break)?;
                self.notes.added_symbols =
                    self.report.abi.iter().flat_map(|change| change.added.clone()).collect();
                Done::then(Step::Publish, None, summary)
            }
            Step::Publish => {
                publish(session, plan, &self.report, &mut self.log)?;
                Done::then(Step::Tag, None, format!("in the channel {}", plan.channel))
            }
            Step::Tag => {
                let summary = push::tag(session, project, plan, &self.notes.text())?;
                Ok(Done {
                    summary,
                    event: Some(EventType::Succeeded),
                    next: Next::End(Outcome::Released),
                })
            }
        }
    }

    fn plan(&mut self) -> Result<Done> {
        let reserved = self.journal.highest_reserved(&self.project.name)?;
        let planned = self.planner.plan(reserved, self.plan.as_ref())?;
        let summary = planned.summary();
        match planned {
            Planned::Unchanged { since, warnings } => {
                let Report { project, run, trigger, channel, started_at, .. } = &self.report;
                let blank = Report::new(project, Kind::Release, *trigger, channel);
                self.report = Report {
                    run: *run,
                    started_at: *started_at,
                    previous_version: Some(since),
                    ..blank
                };
                warnings.into_iter().for_each(|warning| self.log.warn(&mut self.report, warning));
                Ok(Done {
                    summary,
                    event: Some(EventType::Skipped),
                    next: Next::End(Outcome::Unchanged),
                })
            }
            Planned::Release { plan, notes, warnings } => {
                trial::before_bump(self.session, self.project, &plan)?;
                let event = self.plan.is_none().then_some(EventType::Started);
                plan.describe(&mut self.report);
                for warning in warnings {
                    self.log.warn(&mut self.report, warning);
                }
                (self.plan, self.notes) = (Some(*plan), notes);
                Done::then(Step::Bump, event, summary)
            }
        }
    }

    fn record(&mut self, step: Step, done: &Done, took: Duration) -> Result<()> {
        let Self { journal, id, .. } = *self;
        // `cancel` looks at the steps in a transaction too, so only one of us gets through.
        ensure!(step != Step::Verify || !journal.cancel_requested(id)?, Stopped::Cancel);
        let mut status = StepStatus::Done;
        match (step, &done.next, &self.plan) {
            (Step::Plan, Next::Step(_), Some(plan)) => {
                journal.put_document(id, Document::Plan, plan)?
            }
            (Step::Bump, Next::Step(Step::Plan), _) => status = StepStatus::Stopped,
            (Step::Bump, _, Some(plan)) => journal.reserve(id, plan.number.counters())?,
            _ => {}
        }
        if matches!(done.next, Next::Step(Step::Bump | Step::Publish)) {
            journal.put_document(id, Document::Notes, &self.notes)?;
        }
        journal.end_step(id, step, status, took.as_secs_f64(), &done.summary)?;
        if let Next::End(outcome) = done.next {
            (self.report.outcome, self.report.resumable, self.report.finished_at) =
                (outcome, false, Some(now()));
        }
        self.save(done.event)
    }

    fn save(&mut self, event: Option<EventType>) -> Result<()> {
        self.journal.save(&mut self.report)?;
        event.map_or(Ok(()), |event| {
            notify::record(self.journal, self.session.config, event, &self.report)
        })
    }

    fn fail(mut self, step: Step, error: &anyhow::Error) -> Report {
        // A child that got the same signal as we did may have failed before we noticed it.
        let stopped = error.downcast_ref().copied().or(self.session.stop.check().err());
        let planned = self.plan.is_some();
        let (outcome, resumable, event) = match stopped {
            Some(Stopped::Shutdown) => (Outcome::Interrupted, true, None),
            Some(Stopped::Interrupt) => (Outcome::Cancelled, planned, None),
            Some(Stopped::Cancel) => (Outcome::Cancelled, false, Some(EventType::Failed)),
            None => (Outcome::Failed, planned && !error.is::<Final>(), Some(EventType::Failed)),
        };
        let report = &mut self.report;
        (report.outcome, report.resumable, report.finished_at) = (outcome, resumable, Some(now()));
        report.error = Some(self.log.failure(step, error));
        let journal = self.journal;
        let saved = journal.transaction(|| self.save(event)).or_else(|_| {
            // On a full disk, the work tree is what we can give up so that the failure is told.
            crate::base::fs::remove_tree(&self.session.config.state.work(&self.project.name))?;
            journal.transaction(|| self.save(event))
        });
        if let Err(error) = saved {
            self.log.warn(
                &mut self.report,
                format!("this outcome is neither journalled nor posted: {}", describe(&error)),
            );
        }
        self.report
    }
}

fn publish(session: Session, plan: &Plan, report: &Report, log: &mut Log) -> Result<()> {
    let (repository, project) = (Repository::new(session.config), &report.project);
    let current = repository.current(project, &plan.channel)?;
    let there = current.is_some_and(|current| current.version == plan.version);
    if !there && let Err(error) = repository.check_rises(project, &plan.channel, &plan.version) {
        bail!(Final(describe(&error)));
    }
    if make::intact(report) {
        repository.publish(
            project,
            &plan.channel,
            &plan.version,
            &report.packages,
            session.stop,
        )?;
    } else if !there {
        bail!(Final(format!(
            "the verified packages of {} are missing or changed; the next release takes a new number",
            plan.version
        )));
    }
    fault::point("before-sync");
    repository.sync(session.stop, &mut |line| drop(log.line(line)))
}
