//! One call for a release: takes the lock, finishes the open run or starts a new one, and prunes.

use anyhow::Result;

use super::Options;
use super::plan::{Planned, Planner, Purpose};
use super::progress::{Progress, Session};
use super::queue::{self, Need, Turn};
use super::runner::Run;
use crate::base::error::describe;
use crate::config::Project;
use crate::journal::Journal;
use crate::model::{Kind, Report, Step};

/// One release, or the rest of an earlier one. A step's failure is in the report; an error means
/// that no run could be started.
pub fn release(session: Session, project: &Project, options: Options) -> Result<Report> {
    let (turn, journal) = take_turn(session, project, options)?;
    release_in_turn(session, project, &journal, options, turn)
}

/// The daemon's call. It decides in its turn, so that a rollback or a cancel that it had to wait
/// for counts.
pub fn release_if_due(
    session: Session,
    project: &Project,
    options: Options,
) -> Result<Option<Report>> {
    let (turn, journal) = take_turn(session, project, options)?;
    if !is_due(project, &journal, options)? {
        options
            .firing
            .map(|firing| journal.set_scheduled_until(&project.name, firing))
            .transpose()?;
        return Ok(None);
    }
    release_in_turn(session, project, &journal, options, turn).map(Some)
}

fn is_due(project: &Project, journal: &Journal, options: Options) -> Result<bool> {
    let paused = options.trigger.is_automatic() && journal.paused(&project.name)?.is_some();
    let open = journal.open_run(&project.name)?.and_then(|report| report.run);
    Ok(!paused && options.only_run.is_none_or(|run| open == Some(run)))
}

/// A call that is going to build gets its place before its run begins. Any other call does not
/// wait for builds.
fn take_turn(session: Session, project: &Project, options: Options) -> Result<(Turn, Journal)> {
    project.check_releasable(options.ask)?;
    let mut turn = queue::wait(session, &project.name, Need::Run)?;
    let journal = Journal::open(&session.config.state)?;
    turn.build = queue::spare_build_place(session)?;
    if turn.build.is_some() || !would_build(session, project, &journal, options)? {
        return Ok((turn, journal));
    }
    drop((journal, turn));
    let turn = queue::wait(session, &project.name, Need::Build)?;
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
    if let Some(run) = journal.open_run(&project.name)?.and_then(|report| report.run) {
        return Ok(journal.reached(run)? < Some(Step::Verify));
    }
    let mut planner = Planner::new(session, project, Purpose::Release, options.force, options.ask);
    // A plan that fails here fails again in the run, which records and posts it.
    let planned = planner.plan(journal.highest_reserved(&project.name)?, None);
    Ok(matches!(planned, Ok(Planned::Release { .. })))
}

fn release_in_turn(
    session: Session,
    project: &Project,
    journal: &Journal,
    options: Options,
    mut turn: Turn,
) -> Result<Report> {
    let place = &mut turn.build;
    let earlier = journal
        .open_run(&project.name)?
        .map(|report| Run::open(session, project, journal, options, report, place)?.resume());
    let report = match earlier.transpose()?.flatten() {
        Some(report) => report,
        None => {
            let report = Report {
                resumable: true,
                ..Report::new(&project.name, Kind::Release, options.trigger, &project.channel)
            };
            Run::open(session, project, journal, options, report, place)?.run_from(Step::Plan)
        }
    };
    if let Err(error) = prune(session, project, journal) {
        session.warn(format!("cannot prune old runs: {}", describe(&error)));
    }
    (session.progress)(Progress::Finished(Box::new(report.clone())));
    Ok(report)
}

fn prune(session: Session, project: &Project, journal: &Journal) -> Result<()> {
    for run in journal.prunable(&project.name, session.config.apt.keep.get())? {
        crate::base::fs::remove_tree(&session.config.state.run(run))?;
        journal
            .transaction(|| journal.prune_events(run).and_then(|()| journal.mark_pruned(run)))?;
    }
    Ok(())
}
