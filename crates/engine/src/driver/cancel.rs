//! Ending a run on request, in whichever process it is.

use std::time::Duration;

use anyhow::{Result, bail};
use debwright_base::lock::{Lock, Wait};
use debwright_model::config::Config;
use debwright_model::{Kind, Outcome, Report, Run, RunId, Step};

use super::invocation::Invocation;
use super::record::RunRecord;
use super::state::Task;
use crate::driver::Driver;
use crate::journal::Journal;
use crate::session::Session;
use crate::stacks::lock::StackLock;

/// Returns once the run has ended.
pub fn cancel(session: Session, id: RunId) -> Result<Report> {
    let journal = Journal::open(&session.config.state)?;
    let project = journal.transaction(|| {
        let run = journal.load(id)?;
        if let Some(why) = why_not_cancel(session.config, &journal, &run)? {
            bail!(why);
        }
        journal.request_cancel(id, session.caller)?;
        Ok(run.project)
    })?;
    let wait = Wait::at_most(Duration::from_mins(5));
    loop {
        let lock = Lock::try_acquire(&session.config.state.project_lock(&project))?;
        let run = journal.load(id)?;
        if !run.is_open() {
            return journal.report(run);
        }
        if lock.is_some() {
            // A dependant may be about to publish this run's release.
            let _guard = StackLock::take(session, run.is_held.then_some(&run.project))?;
            let task = Task::of(run.kind);
            let record = RunRecord::new(session, &journal, run)?;
            return Ok(Driver::new(record, Invocation::manual(task), None)?.drive()?.report);
        }
        wait.pause(
            session.stop,
            format_args!("run {id} to end; it is cancelled as soon as its process responds"),
        )?;
    }
}

pub fn why_not_cancel(config: &Config, journal: &Journal, run: &Run) -> Result<Option<String>> {
    let id = run.id.unwrap_or_default();
    if !run.is_open() {
        return Ok(Some(format!("run {id} has already ended: {}", run.outcome())));
    }
    let can_go_forward = ![Outcome::Failed, Outcome::Waiting].contains(&run.outcome())
        && config.projects.contains_key(&run.project);
    Ok((journal.reached(id)? >= Some(Step::Verify) && can_go_forward)
        .then(|| format!("run {id} only goes forward now: {}", way_forward(config, run))))
}

fn way_forward(config: &Config, run: &Run) -> String {
    let project = &run.project;
    let finish = match run.kind {
        _ if Lock::is_held(&config.state.project_lock(project)) => "wait for it to end".to_owned(),
        Kind::Release => format!("finish it with `debwright release {project}`"),
        kind => format!("finish it with the same `debwright {kind}` again"),
    };
    match (run.kind, &run.subject.version) {
        (Kind::Release | Kind::Promote, Some(version)) => format!(
            "its packages are verified, so {finish}. If you must, `debwright rollback {version} --channel {} --project {project}` then takes them out",
            run.channel
        ),
        _ => format!("its release is withdrawn, so {finish}"),
    }
}
