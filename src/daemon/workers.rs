//! Automatic releases: a thread for each project that has work, so that none waits for another.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use debwright_base::error::{ErrorExt, describe};
use debwright_base::stop::{POLL, Stop, Stopped};
use debwright_engine::journal::{Journal, Request};
use debwright_engine::release::options::Options;
use debwright_engine::session::Session;
use debwright_engine::stacks::{batch, rebuilds};
use debwright_model::{Kind, Outcome, ProjectName, Report, Run, Trigger};

use super::dependencies;
use super::state::{Daemon, locked};

/// The waits after a failure that may pass. After the last, the next trigger tries again.
const BACK_OFF: [u64; 6] = [5, 30, 120, 600, 1800, 3600];
/// Between the starts of two projects, so that a shared 03:00 does not flood the git server.
const STAGGER: Duration = Duration::from_millis(100);
/// A project that waits longer for its next try holds up no project above it.
const SHORT_BACK_OFF: u64 = 30;

impl Daemon {
    /// Asks for a release. Calls that pile up behind a run merge into one. Returns whether this
    /// one merged.
    pub fn trigger(self: &Arc<Self>, project: &ProjectName, options: Options) -> Result<bool> {
        let mut queues = locked(&self.queues);
        if let Some(waiting) = queues.waiting.get_mut(project) {
            let merged = waiting.is_some();
            *waiting = Some(waiting.map_or(options, |earlier| merge(earlier, options)));
            return Ok(merged);
        }
        let start = queues.next_start.map_or_else(Instant::now, |next| next.max(Instant::now()));
        queues.next_start = Some(start + STAGGER);
        let name = project.clone();
        self.spawn(move |daemon, stop| {
            let worker = Worker { daemon, project: &name, stop };
            let _ = stop
                .sleep(start.saturating_duration_since(Instant::now()))
                .and_then(|()| worker.work());
        })?;
        queues.waiting.insert(project.clone(), Some(options));
        self.stack_scheduler.set_pending(project);
        Ok(false)
    }

    /// Goes on with what the last daemon left unfinished.
    pub(super) fn resume_open_runs(self: &Arc<Self>) -> Result<()> {
        let config = self.config();
        let journal = Journal::open(&config.state)?;
        let mut runs = journal.all_open_runs()?;
        // Calls merge, and that for a release takes the project's other runs along.
        runs.sort_by_key(|run| {
            (config.stack.dependency_count(&run.project), run.kind == Kind::Release)
        });
        for run in runs {
            let report = journal.report(run)?;
            if wants_retry(&report) {
                self.trigger(
                    &report.project,
                    Options { only_run: report.run, ..Options::plain(report.trigger) },
                )?;
            }
        }
        Ok(())
    }

    /// Queues again what the last daemon accepted and never got to.
    pub(super) fn resume_requests(self: &Arc<Self>) -> Result<()> {
        self.queue_requests(|_, _, _| Ok(true))
    }

    /// Queues the requests that have waited for an earlier run to end, and those that a call's
    /// release has made.
    pub(super) fn follow_up(self: &Arc<Self>) -> Result<()> {
        self.follow_up_on(|_| true)
    }

    fn follow_up_on(self: &Arc<Self>, is_wanted: impl Fn(&ProjectName) -> bool) -> Result<()> {
        // A new release of a need may be just what a failed run has lacked. One in review plans
        // again by itself.
        self.queue_requests(|journal, project, trigger| {
            let may_help =
                |open: Run| trigger == Trigger::Needs && open.outcome() != Outcome::Waiting;
            Ok(is_wanted(project) && journal.open_release(project)?.is_none_or(may_help))
        })
    }

    fn queue_requests(
        self: &Arc<Self>,
        is_ready: impl Fn(&Journal, &ProjectName, Trigger) -> Result<bool>,
    ) -> Result<()> {
        let config = self.config();
        let journal = Journal::open(&config.state)?;
        if batch::is_under_way(&config) {
            return Ok(());
        }
        for project in config.projects_in_order() {
            if let Some(options) = owed(&journal, &project.name)?
                && project.check_releasable(options.ask).is_ok()
                && is_ready(&journal, &project.name, options.trigger)?
            {
                self.trigger(&project.name, options)?;
            }
        }
        Ok(())
    }
}

/// The call that the project's unserved requests amount to.
fn owed(journal: &Journal, project: &ProjectName) -> Result<Option<Options>> {
    let call = |Request { trigger, force }| Options {
        force,
        only_if_requested: true,
        ..Options::plain(trigger)
    };
    Ok(journal.unserved_request(project)?.map(call))
}

/// A pause holds back schedules and pushes, but not a person's call, so that one prevails.
fn merge(earlier: Options, later: Options) -> Options {
    Options {
        trigger: if earlier.trigger.is_automatic() { later.trigger } else { earlier.trigger },
        force: earlier.force || later.force,
        scheduled_at: earlier.scheduled_at.max(later.scheduled_at),
        only_run: earlier.only_run.and(later.only_run),
        only_if_requested: earlier.only_if_requested && later.only_if_requested,
        ..later
    }
}

fn wants_retry(report: &Report) -> bool {
    let transient = report.outcome == Outcome::Failed
        && report.error.as_ref().is_some_and(|error| error.transient);
    transient || matches!(report.outcome, Outcome::Running | Outcome::Interrupted)
}

struct Worker<'a> {
    daemon: &'a Arc<Daemon>,
    project: &'a ProjectName,
    stop: &'a Stop,
}

impl Worker<'_> {
    fn work(&self) -> Result<(), Stopped> {
        while let Some(options) = self.next_call()? {
            self.release_with_retries(options)?;
            // A call that has finished an earlier run has not planned for its own request.
            if let Ok(Some(owed)) = self.still_owed() {
                self.wait_for_needs()?;
                self.release_with_retries(owed)?;
            }
        }
        Ok(())
    }

    /// It is taken only after the wait, so that those that come meanwhile merge with it.
    fn next_call(&self) -> Result<Option<Options>, Stopped> {
        if matches!(locked(&self.daemon.queues).waiting.get(self.project), Some(Some(_))) {
            self.wait_for_needs()?;
        }
        Ok(self.take_waiting())
    }

    fn wait_for_needs(&self) -> Result<(), Stopped> {
        let queue = |is_wanted: &dyn Fn(&ProjectName) -> bool| self.daemon.follow_up_on(is_wanted);
        let waited = dependencies::wait(self.daemon, self.project, &queue, self.stop);
        self.stop.check()?;
        self.tell_of(waited);
        Ok(())
    }

    fn tell_of(&self, result: Result<()>) {
        if let (Err(error), project) = (result, self.project.as_str()) {
            tracing::error!(project, "{project}: cannot follow its stack: {}", describe(&error));
        }
    }

    /// Nothing while another call waits, which will see to it, or an open run stands in the way.
    fn still_owed(&self) -> Result<Option<Options>> {
        let journal = Journal::open(&self.daemon.config().state)?;
        let is_last = matches!(locked(&self.daemon.queues).waiting.get(self.project), Some(None));
        let is_free = is_last && journal.open_release(self.project)?.is_none();
        Ok(owed(&journal, self.project)?.filter(|_| is_free))
    }

    /// If nothing waits, this thread is no longer the project's.
    fn take_waiting(&self) -> Option<Options> {
        let mut queues = locked(&self.daemon.queues);
        let options = queues.waiting.get_mut(self.project)?.take();
        if options.is_none() {
            queues.waiting.remove(self.project);
            self.daemon.stack_scheduler.set_idle(self.project);
        }
        options
    }

    fn release_with_retries(&self, mut options: Options) -> Result<(), Stopped> {
        let project = self.project.as_str();
        for wait in BACK_OFF.map(Some).into_iter().chain([None]) {
            self.daemon.stack_scheduler.set_pending(self.project);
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
                    !error.kind().is_usage()
                }
            };
            let Some(wait) = wait.filter(|_| retry) else { break };
            if let Ok(Some(report)) = result {
                options.only_run = report.run.filter(|_| report.resumable);
                // The firing is on record, and its request may have been served by the failure.
                (options.scheduled_at, options.only_if_requested) = (None, false);
            }
            tracing::warn!(project, "{project}: trying again in {wait} s");
            if wait > SHORT_BACK_OFF {
                self.daemon.stack_scheduler.set_idle(self.project);
            }
            let began = Instant::now();
            while began.elapsed().as_secs() < wait {
                self.stop.sleep(POLL)?;
                // A new call tries at once, and stands for this one too.
                if let Some(Some(waiting)) =
                    locked(&self.daemon.queues).waiting.get_mut(self.project)
                {
                    *waiting = merge(options, *waiting);
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    fn release(&self, options: Options) -> Result<Option<Report>> {
        let config = self.daemon.config();
        let project = self.project;
        let latest = || Some(self.daemon.config());
        let observer = self.daemon.observer(options.trigger.as_str());
        let progress = |progress| observer.see(&progress);
        // `cancel` stops one run; the worker goes on.
        let stop = self.stop.child();
        let session = Session {
            config: &config,
            latest: &latest,
            stop: &stop,
            caller: options.trigger.as_str(),
            progress: &progress,
        };
        let report = rebuilds::release_if_due(session, project, options)?;
        let may_have_published = report.as_ref().is_some_and(|it| it.outcome != Outcome::Unchanged);
        if may_have_published && config.stack.has_dependants(project) {
            self.tell_of(self.daemon.follow_up_on(|it| config.stack.depends_on(it, project)));
        }
        if report.is_none() && !options.only_if_requested {
            tracing::info!(
                project = project.as_str(),
                "{project}: no run, since it is paused or its run has ended"
            );
        }
        Ok(report)
    }
}
