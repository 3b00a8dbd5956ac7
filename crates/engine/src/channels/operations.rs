//! What promotions and rollbacks share: taking their turn, and making one change for several runs.

use std::collections::BTreeSet;

use anyhow::Result;
use debwright_base::clock::now;
use debwright_base::lock::Lock;
use debwright_model::{Kind, Outcome, ProjectName, Report, Run, Step, Subject};
use debwright_repository::Health;

use super::plan::{Operation, OperationPlan};
use super::recovery::{self, Settler};
use crate::driver::Driver;
use crate::driver::invocation::Invocation;
use crate::driver::record::RunRecord;
use crate::driver::state::Task;
use crate::history::prune;
use crate::journal::Journal;
use crate::session::{Progress, Session};

pub fn is_same(one: &Run, other: &Run) -> bool {
    (one.kind, &one.project, &one.channel, &one.subject.version)
        == (other.kind, &other.project, &other.channel, &other.subject.version)
}

/// Always in the same order, so that two calls never wait for each other.
pub fn lock_all<'a>(
    session: Session,
    projects: impl Iterator<Item = &'a ProjectName>,
) -> Result<Vec<Lock>> {
    BTreeSet::from_iter(projects).into_iter().map(|project| session.lock(project)).collect()
}

/// Deals with the projects' open moves, but for those that one of `runs` repeats. One that belongs
/// to a group is finished or given up with its group.
pub fn settle_others<'a>(
    session: Session,
    journal: &Journal,
    projects: impl Iterator<Item = &'a ProjectName>,
    runs: &[Run],
) -> Result<()> {
    let is_repeated =
        |open: &Run| open.group.is_none() && runs.iter().any(|run| is_same(open, run));
    for project in BTreeSet::from_iter(projects) {
        recovery::open_operations(session, journal, project, Settler::Person, &is_repeated)?;
    }
    Ok(())
}

/// Makes the moves that are due in one change, and finishes the earlier runs that they repeat. The
/// caller has examined that change, and holds its guard. Returns a report for each move.
pub fn carry_out(
    session: Session,
    journal: &Journal,
    OperationPlan { moves, mut warnings }: OperationPlan,
) -> Result<Vec<Report>> {
    warnings.extend(Health::new(session.repository_settings()).preflight(now())?);
    let is_group = moves.iter().filter(|it| it.is_due).count() > 1;
    let has_gates = moves.iter().all(|it| it.run.kind == Kind::Promote);
    let group = is_group.then(|| hex::encode(rand::random::<[u8; 8]>()));
    let projects = Vec::from_iter(moves.iter().map(|it| it.run.project.clone()));
    let tellers = Vec::from_iter(projects.iter().map(|project| {
        let is_alone = projects.len() == 1;
        move |it: Progress| (session.progress)(if is_alone { it } else { it.of(project) })
    }));
    // A group is on record whole or not at all.
    let mut drivers = journal.transaction(|| {
        let mut drivers = Vec::new();
        for (mut one, progress) in moves.into_iter().zip(&tellers) {
            one.run.group = group.clone().filter(|_| one.is_due);
            let is_last = drivers.len() + 1 == projects.len();
            let warnings = if is_last { std::mem::take(&mut warnings) } else { Vec::new() };
            let mut driver = driver(Session { progress, ..session }, journal, one, warnings)?;
            driver.begin()?;
            drivers.push(driver);
        }
        Ok(drivers)
    })?;

    // No promotion is published before each has passed its gates.
    let mut failed = Vec::new();
    for (driver, project) in drivers.iter_mut().zip(&projects).filter(|_| is_group && has_gates) {
        failed.extend((!driver.come_to(Step::Publish)).then_some(project));
    }
    let mut reports = Vec::new();
    for (mut driver, project) in drivers.into_iter().zip(&projects) {
        if let Some(other) = failed.first() {
            driver.give_up(format!("it was to go together with {other}, which has failed"))?;
        }
        let report = driver.drive()?.report;
        failed.extend((report.error.is_some() && !report.resumable).then_some(project));
        prune::old_runs(session, journal, project);
        reports.push(report);
    }
    Ok(reports)
}

fn driver<'a>(
    session: Session<'a>,
    journal: &'a Journal,
    Operation { mut run, is_due, accept }: Operation,
    warnings: Vec<String>,
) -> Result<Driver<'a>> {
    let earlier =
        journal.open_operations(&run.project)?.into_iter().find(|open| is_same(open, &run));
    if let Some(earlier) = earlier {
        let previous_version =
            if is_due { &run } else { &earlier }.subject.previous_version.clone();
        run = Run {
            unanswered: run.unanswered,
            group: run.group,
            command: run.command,
            subject: Subject { previous_version, ..run.subject },
            ..earlier
        };
        journal.save(&mut run)?;
    }
    // One that was cancelled may have changed the channel, and never copied it.
    let last = journal.newest(&run.project, run.kind, &run.channel)?;
    let was_cut_short =
        last.is_some_and(|last| is_same(&last, &run) && last.outcome() == Outcome::Cancelled);
    let has_work = is_due || was_cut_short || run.id.is_some();
    let task = if has_work { Task::of(run.kind) } else { Task::Nothing };
    let invocation =
        Invocation { accept, is_repeat: true, is_examined: true, ..Invocation::manual(task) };
    let mut record = RunRecord::new(session, journal, run)?;
    warnings.into_iter().for_each(|warning| record.warn(warning));
    Driver::new(record, invocation, None)
}
