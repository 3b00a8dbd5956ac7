//! Waiting for a turn. A call that waits here has no run, no lock, no open file and no bump, so any
//! number of projects can be due at once.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use debwright_base::lock::{Lock, Wait};
use debwright_base::process;
use debwright_model::config::Project;
use debwright_model::{ExecutorName, ProjectName};

use crate::session::Session;

/// Runs beside those that build: they fetch, publish or tag. Each holds about 15 files, and many
/// machines allow 1,024.
const OTHER_RUNS: u32 = 16;
const USUAL_FILES: u64 = 1024;
/// On an executor, with those of its run.
const FILES_OF_A_JOB: u64 = 32;

/// What a call holds while it works on a project.
pub struct Lease {
    _project: Lock,
    _run: Lock,
    /// One of the `parallel_builds` places.
    build: RefCell<Option<Lock>>,
}

impl Lease {
    /// Takes a place to build in, if another stays free. So a server that never answers the plan
    /// cannot hold up every build.
    pub fn take_spare_place(&self, session: Session) -> Result<bool> {
        let place = build_place(session)?;
        let is_spare = place.is_some() && build_place(session)?.is_some();
        self.build.replace(place.filter(|_| is_spare));
        Ok(is_spare)
    }

    /// Waits only in a run that was not expected to build, as when a commit has landed since.
    pub fn hold_place(&self, session: Session) -> Result<()> {
        let mut told = false;
        let wait = Wait::for_holder();
        while self.build.borrow().is_none() {
            if let Some(place) = build_place(session)? {
                self.build.replace(Some(place));
                break;
            }
            if !std::mem::replace(&mut told, true) {
                session.note(FOR_A_BUILD);
            }
            wait.pause(session.stop, "another project's build")?;
        }
        Ok(())
    }

    pub fn free_place(&self) {
        self.build.take();
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Run,
    Build,
}

impl Need {
    /// For a call that builds. An executor has places of its own.
    pub fn to_build(project: &Project) -> Self {
        if project.builds_here() { Self::Build } else { Self::Run }
    }
}

/// Takes all that the turn needs at once, so that nothing is held while something else is awaited.
pub fn wait(session: Session, project: &ProjectName, need: Need) -> Result<Lease> {
    let project_lock = session.config.state.project_lock(project);
    let mut told = Vec::new();
    let wait = Wait::for_holder();
    let mut tell = |why: String| {
        if !told.contains(&why) {
            session.note(&why);
            told.push(why);
        }
    };
    loop {
        while Lock::is_held(&project_lock) {
            tell(format!("waiting for another run of {project} to end"));
            wait.pause(session.stop, format_args!("another run of {project}"))?;
        }
        let ticket = Ticket::draw(if need == Need::Build { "build" } else { "run" });
        let (run, build) = loop {
            if ticket.is_first()
                && let Some(places) = free_places(session, need)?
            {
                break places;
            }
            tell(match need {
                Need::Run => format!("{project} is waiting for other projects' runs to end"),
                Need::Build => format!("{project} is {FOR_A_BUILD}"),
            });
            wait.pause(session.stop, "other projects' runs")?;
        };
        if let Some(lock) = Lock::try_acquire(&project_lock)? {
            return Ok(Lease { _project: lock, _run: run, build: build.into() });
        }
    }
}

const FOR_A_BUILD: &str = "waiting for another project's build to end (parallel_builds)";

/// A place for the run, and one for its build if it needs that; else neither.
fn free_places(session: Session, need: Need) -> Result<Option<(Lock, Option<Lock>)>> {
    let build = if need == Need::Build { build_place(session)? } else { None };
    if need == Need::Build && build.is_none() {
        return Ok(None);
    }
    let far: u32 = session.config.executors.values().map(|executor| executor.jobs()).sum();
    if far > 0 {
        process::allow_open_files(USUAL_FILES + FILES_OF_A_JOB * u64::from(far));
    }
    let runs = u32::from(session.config.parallel_builds.get()) + far + OTHER_RUNS;
    Ok(place(session, "run", runs)?.map(|run| (run, build)))
}

pub fn build_place(session: Session) -> Result<Option<Lock>> {
    place(session, "build", session.config.parallel_builds.get().into())
}

/// Places are lock files, so that other processes on this state directory count too.
fn place(session: Session, kind: &str, count: u32) -> Result<Option<Lock>> {
    let take = |number| Lock::try_acquire(&session.config.state.lock(&format!("{kind}-{number}")));
    (0..count).find_map(|number| take(number).transpose()).transpose()
}

/// Waits for one of an executor's `jobs`.
pub fn executor_place(session: Session, name: &ExecutorName, jobs: u32) -> Result<Lock> {
    let kind = format!("executor-{name}");
    let ticket = Ticket::draw(&kind);
    let wait = Wait::for_holder();
    loop {
        if ticket.is_first()
            && let Some(place) = place(session, &kind, jobs)?
        {
            return Ok(place);
        }
        wait.pause(session.stop, format_args!("a job of the executor {name} to end"))?;
    }
}

/// A position among this process's calls that wait for one kind of place. They are served in order,
/// and only the first looks at the lock files.
struct Ticket(String, u64);

static TICKETS: Mutex<VecDeque<(String, u64)>> = Mutex::new(VecDeque::new());

fn tickets() -> MutexGuard<'static, VecDeque<(String, u64)>> {
    TICKETS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Ticket {
    fn draw(kind: &str) -> Self {
        static DRAWN: AtomicU64 = AtomicU64::new(0);
        let number = DRAWN.fetch_add(1, Ordering::Relaxed);
        tickets().push_back((kind.to_owned(), number));
        Self(kind.to_owned(), number)
    }

    fn is_first(&self) -> bool {
        tickets().iter().find(|(kind, _)| *kind == self.0).is_some_and(|first| first.1 == self.1)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        tickets().retain(|(_, number)| *number != self.1);
    }
}
