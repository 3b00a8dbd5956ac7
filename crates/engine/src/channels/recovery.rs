//! Dealing with the promotions and rollbacks that other calls have left open.

use std::collections::BTreeSet;

use anyhow::Result;
use debwright_base::error::describe;
use debwright_base::lock::Lock;
use debwright_model::{Kind, Outcome, ProjectName, Report, Run, Step, TargetRun, Trigger};
use debwright_repository::{PublicationStatus, Repositories};

use super::publication::status_of;
use crate::driver::Driver;
use crate::driver::invocation::Invocation;
use crate::driver::record::RunRecord;
use crate::driver::state::Task;
use crate::journal::Journal;
use crate::release::options::Options;
use crate::session::Session;
use crate::stacks::groups;

/// Who deals with a run that another call began.
#[derive(Clone, Copy)]
pub enum Settler {
    /// They see the result.
    Person,
    Daemon(Trigger),
}

/// Deals with the project's open promotions and rollbacks, and returns the last. One that fails
/// again holds up nothing. Needs the project's lock.
pub fn open_operations(
    session: Session,
    journal: &Journal,
    project: &ProjectName,
    settler: Settler,
    is_excepted: &dyn Fn(&Run) -> bool,
) -> Result<Option<Report>> {
    // The run itself tells of a failure, when `release` takes it up.
    if let Err(error) = catch_up(session, journal, project) {
        session.warn(format!("not all distributions have the last release: {}", describe(&error)));
    }
    let mut last = None;
    for mut run in journal.open_operations(project)?.into_iter().filter(|run| !is_excepted(run)) {
        session.stop.check()?;
        let trigger = match settler {
            Settler::Person => Trigger::Manual,
            Settler::Daemon(trigger) => trigger,
        };
        // Whoever has seen it fail to copy knows what it has withdrawn, and now sees the rest.
        let was_told =
            run.outcome() == Outcome::Failed && run.error().is_some_and(|it| it.step == Step::Sync);
        run.unanswered &= !(was_told && matches!(settler, Settler::Person));
        let task = Task::of(run.kind);
        let report = Driver::new(
            RunRecord::new(session, journal, run)?,
            Invocation::new(task, Options::plain(trigger)),
            None,
        )?
        .drive()?
        .report;
        if let (true, Some(id), Some(error)) = (report.resumable, report.run, &report.error) {
            session.warn(format!("run {id} is still unfinished: {}", error.message));
        }
        if let (None, Some(id), Some(version)) = (&report.error, report.run, &report.version) {
            session.note(format!(
                "run {id} has ended: {version} {} in {}",
                report.outcome, report.channel
            ));
        }
        last = Some(report);
    }
    Ok(last)
}

/// After the repository was copied, finishes the runs that lacked only that. Waits for no project.
pub fn finish_synced(session: Session) -> Result<()> {
    // A command that is only about the repository starts no journal.
    if !session.config.state.journal().exists() {
        return Ok(());
    }
    let journal = Journal::open(&session.config.state)?;
    let open = journal.all_open_runs()?.into_iter().filter(|run| run.kind != Kind::Release);
    for project in open.map(|run| run.project).collect::<BTreeSet<_>>() {
        if let Some(_lock) = Lock::try_acquire(&session.config.state.project_lock(&project))? {
            open_operations(session, &journal, &project, Settler::Person, &|_| false)?;
        }
    }
    Ok(())
}

/// Gives a release that a kill has left in some distributions to the others. It needs no remote, and
/// comes before any other change to the project's channels.
fn catch_up(session: Session, journal: &Journal, project: &ProjectName) -> Result<()> {
    let is_verified =
        |run: &Run| run.targets.len() > 1 && run.targets.iter().all(TargetRun::is_verified);
    let Some(run) = journal.open_release(project)?.filter(is_verified) else { return Ok(()) };
    let Some(version) = &run.subject.version else { return Ok(()) };
    if status_of(&Repositories::new(session.repository_settings()), &run, version)?
        == PublicationStatus::Partly
    {
        session.note(format!("giving {version} to the distributions that lack it"));
        let _guard = groups::examine_again(session, journal, &run, &mut |_| {})?;
        session
            .writer()
            .publish(&run.channel, &groups::publications(session.config, journal, &run)?)?;
    }
    Ok(())
}
