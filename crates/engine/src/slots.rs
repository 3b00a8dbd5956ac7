//! Leases and slots, which limit how many runs, builds and executor jobs are active at once.
//!
//! A command that waits here has no run, lock, open file or bump yet, so any number of projects can
//! be due at the same time.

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

/// How many runs may fetch, publish or tag in addition to the runs that build. Each run has about
/// 15 files open, and many machines allow only 1,024.
const OTHER_RUNS: u32 = 16;
const USUAL_OPEN_FILE_LIMIT: u64 = 1024;
/// The open files that a job on an executor needs, including those of its run.
const OPEN_FILES_PER_JOB: u64 = 32;

const WAITING_FOR_BUILD_SLOT: &str = "waiting for another project's build to end (parallel_builds)";

/// The locks that a command holds while it works on a project.
pub struct Lease {
    _project: Lock,
    _run: Lock,
    /// One of the `parallel_builds` build slots.
    build: RefCell<Option<Lock>>,
}

impl Lease {
    /// Takes a build slot only if another one remains free, and returns whether it did. That way, a
    /// git server that hangs during planning cannot block every build.
    pub(crate) fn try_take_spare_slot(&self, session: Session) -> Result<bool> {
        let slot = try_build_slot(session)?;
        let is_spare = slot.is_some() && try_build_slot(session)?.is_some();
        self.build.replace(if is_spare { slot } else { None });
        Ok(is_spare)
    }

    /// Makes sure that the lease has a build slot. This waits only in a run that was not expected
    /// to build, for example because a commit arrived after the lease was acquired.
    pub(crate) fn acquire_slot(&self, session: Session) -> Result<()> {
        let mut has_reported = false;
        let wait = Wait::for_holder();
        while self.build.borrow().is_none() {
            if let Some(slot) = try_build_slot(session)? {
                self.build.replace(Some(slot));
                break;
            }
            if !has_reported {
                session.note(WAITING_FOR_BUILD_SLOT);
                has_reported = true;
            }
            wait.pause(session.stop, "another project's build")?;
        }
        Ok(())
    }

    pub(crate) fn release_slot(&self) {
        self.build.take();
    }
}

/// Which slots a lease starts with.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LeaseKind {
    /// Only a run slot.
    Run,
    /// A run slot and a build slot.
    Build,
}

impl LeaseKind {
    /// Returns the kind of lease for building the project. A build on an executor needs no build
    /// slot, because the executor has its own slots.
    pub(crate) fn for_building(project: &Project) -> Self {
        if project.builds_here() { Self::Build } else { Self::Run }
    }
}

/// Waits for a lease on the project. All of its locks are taken at once, so that the command holds
/// nothing while it waits.
pub(crate) fn acquire_lease(
    session: Session,
    project: &ProjectName,
    kind: LeaseKind,
) -> Result<Lease> {
    let project_lock = session.config.state.project_lock(project);
    let mut reported = Vec::new();
    let wait = Wait::for_holder();
    let mut report_once = |reason: String| {
        if !reported.contains(&reason) {
            session.note(&reason);
            reported.push(reason);
        }
    };
    loop {
        while Lock::is_held(&project_lock) {
            report_once(format!("waiting for another run of {project} to end"));
            wait.pause(session.stop, format_args!("another run of {project}"))?;
        }
        let ticket = Ticket::new(if kind == LeaseKind::Build { "build" } else { "run" });
        let (run, build) = loop {
            if ticket.is_first()
                && let Some(slots) = try_slots(session, kind)?
            {
                break slots;
            }
            report_once(match kind {
                LeaseKind::Run => format!("{project} is waiting for other projects' runs to end"),
                LeaseKind::Build => format!("{project} is {WAITING_FOR_BUILD_SLOT}"),
            });
            wait.pause(session.stop, "other projects' runs")?;
        };
        if let Some(lock) = Lock::try_acquire(&project_lock)? {
            return Ok(Lease { _project: lock, _run: run, build: build.into() });
        }
    }
}

/// Takes a run slot and, if `kind` requires it, a build slot. Takes neither unless both are free.
fn try_slots(session: Session, kind: LeaseKind) -> Result<Option<(Lock, Option<Lock>)>> {
    let build = if kind == LeaseKind::Build { try_build_slot(session)? } else { None };
    if kind == LeaseKind::Build && build.is_none() {
        return Ok(None);
    }
    let executor_jobs: u32 =
        session.config.executors.values().map(|executor| executor.jobs()).sum();
    if executor_jobs > 0 {
        process::allow_open_files(
            USUAL_OPEN_FILE_LIMIT + OPEN_FILES_PER_JOB * u64::from(executor_jobs),
        );
    }
    let runs = u32::from(session.config.parallel_builds.get()) + executor_jobs + OTHER_RUNS;
    Ok(try_slot(session, "run", runs)?.map(|run| (run, build)))
}

/// Takes a build slot if one is free.
pub(crate) fn try_build_slot(session: Session) -> Result<Option<Lock>> {
    try_slot(session, "build", session.config.parallel_builds.get().into())
}

/// Takes a free slot of this kind. Slots are lock files, so that other processes that use this
/// state directory count too.
fn try_slot(session: Session, kind: &str, count: u32) -> Result<Option<Lock>> {
    let take = |number| Lock::try_acquire(&session.config.state.lock(&format!("{kind}-{number}")));
    (0..count).find_map(|number| take(number).transpose()).transpose()
}

/// Waits for one of an executor's `jobs` slots.
pub(crate) fn acquire_executor_slot(
    session: Session,
    name: &ExecutorName,
    jobs: u32,
) -> Result<Lock> {
    let kind = format!("executor-{name}");
    let ticket = Ticket::new(&kind);
    let wait = Wait::for_holder();
    loop {
        if ticket.is_first()
            && let Some(slot) = try_slot(session, &kind, jobs)?
        {
            return Ok(slot);
        }
        wait.pause(session.stop, format_args!("a job of the executor {name} to end"))?;
    }
}

/// A position in this process's queue for one kind of slot. Commands are served in order, and only
/// the first in the queue polls the lock files.
struct Ticket {
    kind: String,
    number: u64,
}

static TICKETS: Mutex<VecDeque<(String, u64)>> = Mutex::new(VecDeque::new());

fn tickets() -> MutexGuard<'static, VecDeque<(String, u64)>> {
    TICKETS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Ticket {
    fn new(kind: &str) -> Self {
        static NEXT_NUMBER: AtomicU64 = AtomicU64::new(0);
        let number = NEXT_NUMBER.fetch_add(1, Ordering::Relaxed);
        tickets().push_back((kind.to_owned(), number));
        Self { kind: kind.to_owned(), number }
    }

    fn is_first(&self) -> bool {
        let tickets = tickets();
        let first = tickets.iter().find(|(kind, _)| *kind == self.kind);
        first.is_some_and(|(_, number)| *number == self.number)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        tickets().retain(|(_, number)| *number != self.number);
    }
}
