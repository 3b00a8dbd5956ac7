//! Finishes or abandons the promotions and rollbacks that earlier commands have left open.

use std::collections::BTreeSet;

use anyhow::Result;
use debwright_base::error::describe;
use debwright_base::lock::Lock;
use debwright_model::{Kind, Outcome, ProjectName, Report, Run, Step, TargetRun, Trigger};
use debwright_repository::{PublicationStatus, Repositories};

use super::publication::status_of;
use crate::driver::Driver;
use crate::driver::facts::RunMode;
use crate::driver::invocation::Invocation;
use crate::driver::record::RunRecord;
use crate::journal::Journal;
use crate::release::options::Options;
use crate::session::Session;
use crate::stacks::groups;

/// Who resumes a run that an earlier command began.
#[derive(Clone, Copy)]
pub enum RecoveredBy {
    /// A user, who sees the result.
    User,
    Daemon(Trigger),
}

/// Resumes the project's open promotions and rollbacks, and returns the report of the last run. A
/// run that fails again does not block anything. Runs that `except` selects are left alone.
/// The caller must hold the project's lock.
pub(crate) fn resume_operations(
    session: Session,
    journal: &Journal,
    project: &ProjectName,
    recovered_by: RecoveredBy,
    except: Option<&dyn Fn(&Run) -> bool>,
) -> Result<Option<Report>> {
    // A warning is enough, because the run reports the failure when `release` resumes it.
    if let Err(error) = complete_partial_publication(session, journal, project) {
        session.warn(format!("not all distributions have the last release: {}", describe(&error)));
    }

    let mut last = None;
    for mut run in journal
        .open_operations(project)?
        .into_iter()
        .filter(|run| !except.is_some_and(|is_excepted| is_excepted(run)))
    {
        session.stop.check()?;
        let trigger = match recovered_by {
            RecoveredBy::User => Trigger::Manual,
            RecoveredBy::Daemon(trigger) => trigger,
        };
        // The user saw this rollback's result when its sync step failed, so it counts as reported.
        let failed_in_sync = run.outcome() == Outcome::Failed
            && run.error().is_some_and(|error| error.step == Step::Sync);
        if failed_in_sync && matches!(recovered_by, RecoveredBy::User) {
            run.is_unreported = false;
        }

        let invocation = Invocation::new(RunMode::of(run.kind), Options::plain(trigger));
        let record = RunRecord::new(session, journal, run)?;
        let report = Driver::new(record, invocation, None)?.drive()?.report;
        if report.resumable
            && let (Some(id), Some(error)) = (report.run, &report.error)
        {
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

/// Finishes the runs that lacked only the sync step, after the repository has been synced. Skips
/// the projects that are busy.
pub fn finish_synced(session: Session) -> Result<()> {
    // A command that works only on the repository must not create a journal.
    if !session.config.state.journal().exists() {
        return Ok(());
    }
    let journal = Journal::open(&session.config.state)?;
    let open = journal.all_open_runs()?.into_iter().filter(|run| run.kind != Kind::Release);
    for project in open.map(|run| run.project).collect::<BTreeSet<_>>() {
        if let Some(_lock) = Lock::try_acquire(&session.config.state.project_lock(&project))? {
            resume_operations(session, &journal, &project, RecoveredBy::User, None)?;
        }
    }
    Ok(())
}

/// Publishes a release in the remaining distributions after a kill has left it in only some. This
/// needs no git remote, and comes before any other change to the project's channels.
fn complete_partial_publication(
    session: Session,
    journal: &Journal,
    project: &ProjectName,
) -> Result<()> {
    let is_verified =
        |run: &Run| run.targets.len() > 1 && run.targets.iter().all(TargetRun::is_verified);
    let repositories = Repositories::new(session.repository_settings());
    for run in journal.open_releases(project)?.into_iter().filter(is_verified) {
        if let Some(version) = &run.subject.version
            && status_of(&repositories, &run, version)? == PublicationStatus::PartlyPublished
        {
            session.note(format!("publishing {version} in the distributions that lack it"));
            let _stack_lock = groups::examine_again(session, journal, &run, &mut |_| {})?;
            let publications = groups::publications(session.config, journal, &run)?;
            session.writer().publish(&run.channel, &publications)?;
        }
    }
    Ok(())
}
