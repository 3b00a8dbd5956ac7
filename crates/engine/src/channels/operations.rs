//! What promotions and rollbacks share: locking their projects, and driving several runs as one
//! change.

use anyhow::Result;
use debwright_base::clock::now;
use debwright_base::lock::Lock;
use debwright_model::{Kind, Outcome, ProjectName, Report, Run, Step, Subject, Trigger};
use debwright_repository::Health;
use itertools::Itertools;

use super::plan::{Operation, OperationPlan};
use super::recovery::{self, RecoveredBy};
use crate::driver::Driver;
use crate::driver::facts::RunMode;
use crate::driver::invocation::Invocation;
use crate::driver::record::RunRecord;
use crate::history::prune;
use crate::journal::Journal;
use crate::release::options::Options;
use crate::session::{Progress, Session};

/// Whether two runs perform the same operation on the same release and channel.
pub(crate) fn is_same(run: &Run, other: &Run) -> bool {
    (run.kind, &run.project, &run.channel, &run.subject.version)
        == (other.kind, &other.project, &other.channel, &other.subject.version)
}

/// Locks the projects. The order is always the same, so that two commands cannot deadlock.
pub(crate) fn lock_all<'a>(
    session: Session,
    projects: impl Iterator<Item = &'a ProjectName>,
) -> Result<Vec<Lock>> {
    projects.sorted().dedup().map(|project| session.lock(project)).collect()
}

/// Finishes or abandons the projects' open operations, except those that one of `runs` repeats. An
/// operation that belongs to a group is always finished or abandoned with its group.
pub(crate) fn recover_others<'a>(
    session: Session,
    journal: &Journal,
    projects: impl Iterator<Item = &'a ProjectName>,
    runs: &[Run],
) -> Result<()> {
    let is_repeated =
        |open: &Run| open.group.is_none() && runs.iter().any(|run| is_same(open, run));
    for project in projects.sorted().dedup() {
        recovery::resume_operations(
            session,
            journal,
            project,
            RecoveredBy::User,
            Some(&is_repeated),
        )?;
    }
    Ok(())
}

/// Performs the operations that are due as one change, and finishes the earlier runs that they
/// repeat. Returns a report for each operation. The caller must have examined the change, and must
/// hold the stack's lock.
pub fn execute(
    session: Session,
    journal: &Journal,
    plan: OperationPlan,
    trigger: Trigger,
) -> Result<Vec<Report>> {
    let OperationPlan { operations, mut warnings } = plan;
    warnings.extend(Health::new(session.repository_settings()).preflight(now())?);
    let is_group = operations.iter().filter(|operation| operation.is_due).count() > 1;
    let has_gates = operations.iter().all(|operation| operation.run.kind == Kind::Promote);
    let group = is_group.then(|| hex::encode(rand::random::<[u8; 8]>()));
    let projects = operations.iter().map(|operation| operation.run.project.clone()).collect_vec();
    let is_single = projects.len() == 1;
    let progress_sinks = projects
        .iter()
        .map(|project| {
            move |progress: Progress| {
                (session.progress)(if is_single { progress } else { progress.of(project) });
            }
        })
        .collect_vec();

    // One transaction records either all runs of a group or none.
    let mut drivers = journal.transaction(|| {
        let mut drivers = Vec::new();
        for (mut operation, progress) in operations.into_iter().zip(&progress_sinks) {
            operation.run.group = if operation.is_due { group.clone() } else { None };
            let is_last = drivers.len() + 1 == projects.len();
            let warnings = if is_last { std::mem::take(&mut warnings) } else { Vec::new() };
            let mut driver =
                new_driver(Session { progress, ..session }, journal, operation, warnings, trigger)?;
            driver.begin()?;
            drivers.push(driver);
        }
        Ok(drivers)
    })?;

    // No promotion is published before all promotions of its group have passed their gates.
    let mut failed = Vec::new();
    if is_group && has_gates {
        for (driver, project) in drivers.iter_mut().zip(&projects) {
            driver.run_until(Step::Publish);
            if driver.has_failed() {
                failed.push(project);
            }
        }
    }

    let mut reports = Vec::new();
    for (mut driver, project) in drivers.into_iter().zip(&projects) {
        if let Some(other) = failed.first() {
            driver
                .abandon(format!("it is part of the same change as {other}, which has failed"))?;
        }
        let report = driver.drive()?.report;
        if report.error.is_some() && !report.resumable {
            failed.push(project);
        }
        prune::old_runs(session, journal, project);
        reports.push(report);
    }
    Ok(reports)
}

/// Creates the driver for an operation. If the same operation has an open run, that run is reused.
fn new_driver<'a>(
    session: Session<'a>,
    journal: &'a Journal,
    Operation { mut run, is_due, accept }: Operation,
    warnings: Vec<String>,
    trigger: Trigger,
) -> Result<Driver<'a>> {
    let earlier =
        journal.open_operations(&run.project)?.into_iter().find(|open| is_same(open, &run));
    if let Some(earlier) = earlier {
        let subject = if is_due { &run.subject } else { &earlier.subject };
        let previous_version = subject.previous_version.clone();
        run = Run {
            is_unreported: run.is_unreported,
            group: run.group,
            command: run.command,
            subject: Subject { previous_version, ..run.subject },
            ..earlier
        };
        journal.save(&mut run)?;
    }

    // A cancelled run may have changed the channel without syncing the repository.
    let last = journal.newest(&run.project, run.kind, &run.channel)?;
    let was_cancelled =
        last.is_some_and(|last| is_same(&last, &run) && last.outcome() == Outcome::Cancelled);
    let has_work = is_due || was_cancelled || run.id.is_some();
    let mode = if has_work { RunMode::of(run.kind) } else { RunMode::NoOp };
    let invocation = Invocation {
        accept,
        is_repeat: true,
        is_examined: true,
        ..Invocation::new(mode, Options::plain(trigger))
    };
    let mut record = RunRecord::new(session, journal, run)?;
    for warning in warnings {
        record.warn(warning);
    }
    Driver::new(record, invocation, None)
}
