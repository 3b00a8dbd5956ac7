//! Automatic releases: a thread for each project that has work, so that none waits for another.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

use super::{Daemon, locked};
use crate::base::error::describe;
use crate::base::stop::{POLL, Stop, Stopped};
use crate::journal::Journal;
use crate::model::{Outcome, ProjectName, Report};
use crate::release::{self, Options, Session};

/// The waits after a failure that may pass. After the last, the next trigger tries again.
const BACK_OFF: [u64; 6] = [5, 30, 120, 600, 1800, 3600];
/// Between the starts of two projects, so that a shared 03:00 does not flood the git server.
const STAGGER: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Queues {
    /// A project is listed while its thread lives, with the one call that waits, if any.
    waiting: BTreeMap<ProjectName, Option<Options>>,
    next_start: Option<Instant>,
}

impl Daemon {
    /// Asks for a release. Calls that pile up behind a run merge into one. Returns whether this
    /// one merged.
    pub fn trigger(self: &Arc<Self>, project: &ProjectName, options: Options) -> Result<bool> {
        self.enqueue(project, None, Some(options))
    }

    /// Goes on with what the last daemon left unfinished.
    pub(super) fn resume_open_runs(self: &Arc<Self>) -> Result<()> {
        let config = self.config();
        let journal = Journal::open(&config.state)?;
        for project in config.projects.keys() {
            if let Some(report) = journal.open_run(project)?.filter(wants_retry) {
                self.enqueue(project, Some(report), None)?;
            }
        }
        Ok(())
    }

    fn enqueue(
        self: &Arc<Self>,
        project: &ProjectName,
        unfinished: Option<Report>,
        options: Option<Options>,
    ) -> Result<bool> {
        let mut queues = locked(&self.queues);
        if let Some(waiting) = queues.waiting.get_mut(project) {
            let merged = waiting.is_some();
            *waiting = [*waiting, options].into_iter().flatten().reduce(merge);
            return Ok(merged);
        }
        let start = queues.next_start.map_or_else(Instant::now, |next| next.max(Instant::now()));
        queues.next_start = Some(start + STAGGER);
        let name = project.clone();
        self.spawn(move |daemon, stop| {
            let worker = Worker { daemon, project: &name, stop };
            let _ = stop
                .sleep(start.saturating_duration_since(Instant::now()))
                .and_then(|()| worker.work(unfinished));
        })?;
        queues.waiting.insert(project.clone(), options);
        Ok(false)
    }
}

/// A pause holds back schedules and pushes, but not a person's call, so that one prevails.
fn merge(earlier: Options, later: Options) -> Options {
    Options {
        trigger: if earlier.trigger.is_automatic() { later.trigger } else { earlier.trigger },
        force: earlier.force || later.force,
        firing: earlier.firing.max(later.firing),
        ..later
    }
}

fn wants_retry(report: &Report) -> bool {
    let transient = report.outcome == Outcome::Failed
        && report.error.as_ref().is_some_and(|error| error.transient);
    transient || matches!(report.outcome, Outcome::Running | Outcome::Interrupted)
}

struct Worker<'a> {
    daemon: &'a Daemon,
    project: &'a ProjectName,
    stop: &'a Stop,
}

impl Worker<'_> {
    fn work(&self, unfinished: Option<Report>) -> Result<(), Stopped> {
        let mut next = unfinished
            .map(|report| Options { only_run: report.run, ..Options::plain(report.trigger) });
        while let Some(options) = next.take().or_else(|| self.take_waiting()) {
            self.release_with_retries(options)?;
        }
        Ok(())
    }

    /// If nothing waits, this thread is no longer the project's.
    fn take_waiting(&self) -> Option<Options> {
        let mut queues = locked(&self.daemon.queues);
        let options = queues.waiting.get_mut(self.project)?.take();
        if options.is_none() {
            queues.waiting.remove(self.project);
        }
        options
    }

    fn release_with_retries(&self, mut options: Options) -> Result<(), Stopped> {
        let project = self.project.as_str();
        for wait in BACK_OFF.map(Some).into_iter().chain([None]) {
            let result = catch_unwind(AssertUnwindSafe(|| self.release(options)))
                .unwrap_or_else(|_| Err(anyhow!("debwright panicked")));
            self.stop.check()?;
            let retry = match &result {
                Ok(report) => report.as_ref().is_some_and(wants_retry),
                Err(error) => {
                    tracing::error!(
                        project,
                        "{project}: no run could be started: {}",
                        describe(error)
                    );
                    !error.is::<crate::base::error::Usage>()
                }
            };
            let Some(wait) = wait.filter(|_| retry) else { break };
            if let Ok(Some(report)) = result {
                options.only_run = report.run.filter(|_| report.resumable);
            }
            tracing::warn!(project, "{project}: trying again in {wait} s");
            let began = Instant::now();
            while began.elapsed().as_secs() < wait {
                self.stop.sleep(POLL)?;
                // A new call tries at once, and stands for this one too.
                if let Some(Some(waiting)) =
                    locked(&self.daemon.queues).waiting.get_mut(self.project)
                {
                    *waiting = Options { only_run: None, ..merge(options, *waiting) };
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    fn release(&self, options: Options) -> Result<Option<Report>> {
        let config = self.daemon.config();
        let Some(project) = config.projects.get(self.project) else {
            return Ok(None);
        };
        let observer = self.daemon.observer(options.trigger.as_str());
        let progress = |progress| observer.see(&progress);
        // `cancel` stops one run; the worker goes on.
        let stop = self.stop.child();
        let session = Session {
            config: &config,
            stop: &stop,
            caller: options.trigger.as_str(),
            progress: &progress,
        };
        let report = release::release_if_due(session, project, options)?;
        if report.is_none() {
            tracing::info!(
                project = project.name.as_str(),
                "{}: no run, since it is paused or its run has ended",
                project.name
            );
        }
        Ok(report)
    }
}
