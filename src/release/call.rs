//! One call for a release: takes the lock, finishes the open run or starts a new one, and prunes.

use anyhow::Result;

use super::runner::Run;
use super::{Options, Progress, Session};
use crate::config::Project;
use crate::error::describe;
use crate::journal::{Journal, Kind, Report, Step};

/// One release, or the rest of an earlier one. A step's failure is in the report; an error means
/// that no run could be started.
pub fn release(session: Session, project: &Project, options: Options) -> Result<Report> {
    project.check_releasable(options.ask)?;
    let _lock = session.lock(&project.name)?;
    release_locked(session, project, &Journal::open(&session.config.state)?, options)
}

/// The daemon's call. It decides under the lock, so that a rollback or a cancel that it had to
/// wait for counts.
pub fn release_if_due(
    session: Session,
    project: &Project,
    options: Options,
) -> Result<Option<Report>> {
    project.check_releasable(options.ask)?;
    let _lock = session.lock(&project.name)?;
    let journal = Journal::open(&session.config.state)?;
    let paused = options.trigger.is_automatic() && journal.paused(&project.name)?.is_some();
    let open = journal.open_run(&project.name)?.and_then(|report| report.run);
    if paused || options.only_run.is_some_and(|run| open != Some(run)) {
        options
            .firing
            .map(|firing| journal.set_scheduled_until(&project.name, firing))
            .transpose()?;
        return Ok(None);
    }
    release_locked(session, project, &journal, options).map(Some)
}

fn release_locked(
    session: Session,
    project: &Project,
    journal: &Journal,
    options: Options,
) -> Result<Report> {
    let earlier = journal
        .open_run(&project.name)?
        .map(|report| Run::open(session, project, journal, options, report)?.resume());
    let report = match earlier.transpose()?.flatten() {
        Some(report) => report,
        None => {
            let report = Report {
                resumable: true,
                ..Report::new(&project.name, Kind::Release, options.trigger, &project.channel)
            };
            Run::open(session, project, journal, options, report)?.run_from(Step::Plan)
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
        crate::fs::remove_tree(&session.config.state.run(run))?;
        journal
            .transaction(|| journal.prune_events(run).and_then(|()| journal.mark_pruned(run)))?;
    }
    Ok(())
}
