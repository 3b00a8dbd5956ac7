//! Ending a run on request, in whichever process it is.

use anyhow::{Result, bail, ensure};

use super::driver::Driver;
use super::facts::Task;
use super::options::Options;
use super::session::Session;
use super::work::Work;
use crate::base::fs::Lock;
use crate::base::stop::POLL;
use crate::journal::Journal;
use crate::model::{Kind, Outcome, Report, Run, RunId, Step, Trigger};

/// Returns once the run has ended.
pub fn cancel(session: Session, id: RunId) -> Result<Report> {
    let journal = Journal::open(&session.config.state)?;
    let project = journal.transaction(|| {
        let run = journal.load(id)?;
        ensure!(run.is_open(), "run {id} has already ended: {}", run.outcome());
        let can_go_forward =
            run.outcome() != Outcome::Failed && session.config.projects.contains_key(&run.project);
        if journal.reached(id)? >= Some(Step::Verify) && can_go_forward {
            bail!("run {id} only goes forward now: {}", way_forward(session, &run));
        }
        journal.request_cancel(id)?;
        Ok(run.project)
    })?;
    loop {
        let lock = Lock::try_acquire(&session.config.state.project_lock(&project))?;
        let run = journal.load(id)?;
        if !run.is_open() {
            return journal.report(run);
        }
        if lock.is_some() {
            let task = Task::of(run.kind);
            let work = Work::new(session, &journal, run, Options::plain(Trigger::Manual))?;
            return Ok(Driver::new(task, work, None)?.drive()?.report);
        }
        session.stop.sleep(POLL)?;
    }
}

fn way_forward(session: Session, run: &Run) -> String {
    let project = &run.project;
    let finish = match run.kind {
        _ if Lock::is_held(&session.config.state.project_lock(project)) => {
            "wait for it to end".to_owned()
        }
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
