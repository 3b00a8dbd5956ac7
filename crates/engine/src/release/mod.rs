//! One call for a release: takes its turn, deals with the runs that are open, and starts its own.

pub mod acceptance;
pub mod local;
pub mod options;

use anyhow::Result;
use debwright_job::gates::Accept;
use debwright_model::config::Project;
use debwright_model::config::commit::Land;
use debwright_model::version::NumberRequest;
use debwright_model::{Kind, Outcome, ProjectName, Report, Run, Step, Trigger};
use jiff::Timestamp;

use crate::channels::recovery::{self, Settler};
use crate::driver::invocation::Invocation;
use crate::driver::record::RunRecord;
use crate::driver::state::Task;
use crate::driver::{Driven, Driver};
use crate::history::prune;
use crate::journal::{Document, Journal, Request};
use crate::planning::plan::Plan;
use crate::planning::planner::{Planned, Planner, Purpose};
use crate::session::Session;
use crate::slots::{self, Lease, Need};
use options::Options;

/// One release, or the rest of an earlier one. A step's failure is in the report; an error means
/// that no run could be started.
pub fn release(
    session: Session,
    project: &Project,
    options: Options,
    accept_abi_break: bool,
) -> Result<Report> {
    let accept = acceptance::accepted(
        session,
        accept_abi_break,
        &project.name,
        Kind::Release,
        &project.channel,
    )?;
    let (turn, journal) = take_turn(session, project, options)?;
    recovery::open_operations(session, &journal, &project.name, Settler::Person, &|_| false)?;
    let call = Call { session, project, journal: &journal, options, accept, turn: &turn };
    match call.finish_earlier()? {
        Some(driven) if !driven.made_way => Ok(driven.report),
        _ => call.start(),
    }
}

/// The daemon's call. It decides in its turn, so that a rollback or a cancel that it had to wait
/// for counts. Returns the last run that it has worked on.
pub fn release_if_due(
    session: Session,
    name: &ProjectName,
    options: Options,
) -> Result<Option<Report>> {
    let settler = Settler::Daemon(options.trigger);
    // A project that is gone, or only names packages from elsewhere, can still have moves.
    let project = session.config.projects.get(name);
    let can_release = |project: &&Project| project.check_releasable(options.ask).is_ok();
    let Some(project) = project.filter(|it| options.only_run.is_none() || can_release(it)) else {
        let _lock = session.lock(name)?;
        return recovery::open_operations(
            session,
            &Journal::open(&session.config.state)?,
            name,
            settler,
            &|_| false,
        );
    };
    let (turn, journal) = take_turn(session, project, options)?;
    options
        .scheduled_at
        .map_or(Ok(()), |scheduled_at| record_scheduled_run(&journal, name, scheduled_at))?;
    let moved = recovery::open_operations(session, &journal, name, settler, &|_| false)?;
    let is_paused = journal.paused(name)?.is_some();
    if is_paused {
        journal.drop_automatic_requests(name)?;
    }
    if !is_due(project, &journal, options)? {
        return Ok(moved);
    }
    let call =
        Call { session, project, journal: &journal, options, accept: Accept::Nothing, turn: &turn };
    match call.finish_earlier()? {
        Some(driven) if !driven.made_way => Ok(Some(driven.report)),
        // A retry is no reason to start a run during a pause, unless a request waits for it.
        _ if is_paused
            && options.only_run.is_some()
            && journal.newest_unserved(name)?.is_none() =>
        {
            Ok(None)
        }
        _ => call.start().map(Some),
    }
}

/// Goes on with a run that another project's call has left ready. It starts no new run.
pub fn resume(session: Session, project: &Project, trigger: Trigger) -> Result<()> {
    let options = Options::plain(trigger);
    let turn = slots::wait(session, &project.name, Need::Run)?;
    let journal = Journal::open(&session.config.state)?;
    let call =
        Call { session, project, journal: &journal, options, accept: Accept::Nothing, turn: &turn };
    match journal.open_release(&project.name)? {
        Some(run) if run.is_held => call.drive(run).map(drop),
        _ => Ok(()),
    }
}

/// In one transaction, so that after a crash a firing has either its request or its catch-up.
pub fn record_scheduled_run(
    journal: &Journal,
    project: &ProjectName,
    scheduled_at: Timestamp,
) -> Result<()> {
    journal.transaction(|| {
        journal.set_scheduled_until(project, scheduled_at)?;
        journal
            .add_request(project, Request { trigger: Trigger::Schedule, force: false }, None)
            .map(drop)
    })
}

fn is_due(project: &Project, journal: &Journal, options: Options) -> Result<bool> {
    let paused = options.trigger.is_automatic() && journal.paused(&project.name)?.is_some();
    let open = journal.open_release(&project.name)?.and_then(|run| run.id);
    let is_wanted = !options.only_if_requested || journal.newest_unserved(&project.name)?.is_some();
    Ok(!paused && is_wanted && options.only_run.is_none_or(|run| open == Some(run)))
}

/// A call that is going to build gets its place before its run begins. Any other call does not
/// wait for builds.
fn take_turn(session: Session, project: &Project, options: Options) -> Result<(Lease, Journal)> {
    project.check_releasable(options.ask)?;
    let turn = slots::wait(session, &project.name, Need::Run)?;
    let journal = Journal::open(&session.config.state)?;
    if !project.builds_here()
        || turn.take_spare_place(session)?
        || !would_build(session, project, &journal, options)?
    {
        return Ok((turn, journal));
    }
    drop((journal, turn));
    let turn = slots::wait(session, &project.name, Need::Build)?;
    Ok((turn, Journal::open(&session.config.state)?))
}

fn would_build(
    session: Session,
    project: &Project,
    journal: &Journal,
    options: Options,
) -> Result<bool> {
    if !is_due(project, journal, options)? {
        return Ok(false);
    }
    let open = journal.open_release(&project.name)?.and_then(|run| run.id);
    let reached = open.map(|run| journal.reached(run)).transpose()?.flatten();
    // It is likely to wait. If not, it gets its place before its build.
    if project.land() == Land::Review && reached < Some(Step::Review) {
        return Ok(false);
    }
    if open.is_some() {
        return Ok(reached < Some(Step::Verify));
    }
    // A plan that fails here fails again in the run, which records and posts it.
    let planned = Planner::new(session, project, Purpose::Release, options).plan(journal, None);
    Ok(matches!(planned, Ok(Planned::Release { .. })))
}

/// The open release, or else one that has ended with its packages published and the rest undone.
pub fn unfinished(journal: &Journal, project: &ProjectName) -> Result<Option<Run>> {
    if let Some(open) = journal.open_release(project)? {
        return Ok(Some(open));
    }
    let last = journal.last_unreleased(project)?.filter(|run| run.outcome() != Outcome::Withdrawn);
    let Some(id) = last.as_ref().and_then(|run| run.id) else { return Ok(None) };
    let has_plan = journal.document::<Plan>(id, Document::Plan)?.is_some();
    let is_verified = journal.reached(id)? >= Some(Step::Verify);
    Ok(last.filter(|_| has_plan && is_verified))
}

struct Call<'a> {
    session: Session<'a>,
    project: &'a Project,
    journal: &'a Journal,
    options: Options,
    accept: Accept,
    turn: &'a Lease,
}

impl Call<'_> {
    fn finish_earlier(&self) -> Result<Option<Driven>> {
        let once =
            || unfinished(self.journal, &self.project.name)?.map(|run| self.drive(run)).transpose();
        match once()? {
            // The commit that mends it may already be there.
            Some(driven) if driven.is_outdated => once(),
            other => Ok(other),
        }
    }

    fn start(&self) -> Result<Report> {
        Ok(self.drive(Run::new(&self.project.name, Kind::Release, &self.project.channel))?.report)
    }

    fn drive(&self, run: Run) -> Result<Driven> {
        self.session.stop.check()?;
        let record = RunRecord::new(self.session, self.journal, run)?;
        let invocation = Invocation {
            accept: self.accept.clone(),
            ..Invocation::new(Task::Release, self.options)
        };
        let driven = Driver::new(record, invocation, Some(self.turn))?.drive()?;
        if driven.report.outcome == Outcome::Waiting {
            if self.options.ask != NumberRequest::default() && !driven.has_begun {
                self.session.warn("--build and --bump do not apply to a run that waits; cancel it, or call again once it has ended");
            }
        } else if !driven.made_way {
            prune::old_runs(self.session, self.journal, &self.project.name);
        }
        Ok(driven)
    }
}
