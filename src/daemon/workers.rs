//! Runs queued releases.
//!
//! Each release line that has work gets a thread of its own, so that a slow project does not hold
//! up unrelated projects. The lines of one project take turns through the project's lock.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use debwright_base::error::{ErrorExt, describe};
use debwright_base::parallel::catch_panic;
use debwright_base::stop::{POLL, Stop, Stopped};
use debwright_engine::journal::{Journal, Request};
use debwright_engine::release::options::Options;
use debwright_engine::session::Session;
use debwright_engine::stacks::{batch, rebuilds};
use debwright_model::{Kind, Outcome, ProjectName, ReleaseLine, Report, Run, Trigger};

use super::dependencies;
use super::state::{Daemon, locked};

/// The delays, in seconds, before each retry of a transient failure. After the last retry, only a
/// new trigger starts another attempt.
pub(super) const RETRY_DELAYS: [u64; 6] = [5, 30, 120, 600, 1800, 3600];
/// A project that waits longer than this many seconds for a retry does not hold up its dependants.
const MAX_BLOCKING_DELAY: u64 = 30;
/// The time between the starts of two projects, so that a schedule that many projects share does
/// not flood the git server.
const STAGGER: Duration = Duration::from_millis(100);

impl Daemon {
    /// Queues a release. Requests that pile up behind a run merge into one. Returns whether this
    /// request merged with another.
    pub fn trigger(self: &Arc<Self>, line: &ReleaseLine, options: Options) -> Result<bool> {
        let mut queues = locked(&self.queues);
        if let Some(waiting) = queues.waiting.get_mut(line) {
            let merged = waiting.is_some();
            *waiting = Some(waiting.map_or(options, |earlier| merge(earlier, options)));
            return Ok(merged);
        }

        let start = queues.next_start.map_or_else(Instant::now, |next| next.max(Instant::now()));
        queues.next_start = Some(start + STAGGER);
        let own_line = line.clone();
        self.spawn(move |daemon, stop| {
            let worker = Worker { daemon, line: &own_line, stop };
            let delay = start.saturating_duration_since(Instant::now());
            let _ = stop.sleep(delay).and_then(|()| worker.run());
        })?;
        queues.waiting.insert(line.clone(), Some(options));
        self.set_pending(line);
        Ok(false)
    }

    /// Makes the dependants wait for this line. Nothing waits for a maintenance branch.
    fn set_pending(&self, line: &ReleaseLine) {
        if line.branch.is_none() {
            self.stack_scheduler.set_pending(&line.project);
        }
    }

    fn set_idle(&self, line: &ReleaseLine) {
        if line.branch.is_none() {
            self.stack_scheduler.set_idle(&line.project);
        }
    }

    /// Queues the runs that the previous daemon left unfinished.
    pub(super) fn resume_open_runs(self: &Arc<Self>) -> Result<()> {
        let config = self.config();
        let journal = Journal::open(&config.state)?;
        let mut runs = journal.all_open_runs()?;
        // The requests of a project merge into one. Its release comes last, because the request
        // for a release also resumes the project's other runs.
        runs.sort_by_key(|run| {
            (config.stack.dependency_count(&run.project), run.kind == Kind::Release)
        });
        for run in runs {
            let report = journal.report(run)?;
            if should_retry(&report) {
                let options = Options { only_run: report.run, ..Options::plain(report.trigger) };
                self.trigger(&report.line(), options)?;
            }
        }
        Ok(())
    }

    /// Queues the requests that the previous daemon accepted but never served.
    pub(super) fn resume_requests(self: &Arc<Self>) -> Result<()> {
        self.queue_requests(|_, _, _| Ok(true))
    }

    /// Queues the requests that have waited for an earlier run to end, and the requests that a
    /// command's release has created.
    pub(super) fn queue_follow_ups(self: &Arc<Self>) -> Result<()> {
        self.queue_follow_ups_for(|_| true)
    }

    fn queue_follow_ups_for(
        self: &Arc<Self>,
        is_selected: impl Fn(&ProjectName) -> bool,
    ) -> Result<()> {
        self.queue_requests(|journal, line, trigger| {
            // A new release of a dependency may be just what a failed run was missing. A run that
            // is in review plans again by itself.
            let may_help =
                |open: Run| trigger == Trigger::Needs && open.outcome() != Outcome::Waiting;
            Ok(is_selected(&line.project) && journal.open_release(line)?.is_none_or(may_help))
        })
    }

    /// Queues a release for each line that has an unserved request and that `is_ready` accepts.
    fn queue_requests(
        self: &Arc<Self>,
        is_ready: impl Fn(&Journal, &ReleaseLine, Trigger) -> Result<bool>,
    ) -> Result<()> {
        let config = self.config();
        let journal = Journal::open(&config.state)?;
        if batch::is_under_way(&config) {
            return Ok(());
        }
        for project in config.lines_in_order() {
            let line = project.line();
            if let Some(options) = unserved_request(&journal, &line)?
                && project.check_releasable(options.number_request).is_ok()
                && is_ready(&journal, &line, options.trigger)?
            {
                self.trigger(&line, options)?;
            }
        }
        Ok(())
    }
}

/// Returns the options of the one release that would serve the line's unserved requests.
fn unserved_request(journal: &Journal, line: &ReleaseLine) -> Result<Option<Options>> {
    let Some(Request { trigger, force }) = journal.unserved_request(line)? else {
        return Ok(None);
    };
    Ok(Some(Options { force, only_if_requested: true, ..Options::plain(trigger) }))
}

/// Combines two requests into one. A pause blocks schedules and pushes but not a person's request,
/// so a person's trigger takes precedence.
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

/// Whether the run was cut short or has had a transient failure.
pub(super) fn should_retry(report: &Report) -> bool {
    let is_transient = report.outcome == Outcome::Failed
        && report.error.as_ref().is_some_and(|error| error.transient);
    is_transient || matches!(report.outcome, Outcome::Running | Outcome::Interrupted)
}

/// Waits `delay` seconds. Returns `false` as soon as other work has taken the place of the retry.
pub(super) fn wait_for_retry(
    stop: &Stop,
    delay: u64,
    is_replaced: impl Fn() -> bool,
) -> Result<bool, Stopped> {
    let started = Instant::now();
    while started.elapsed().as_secs() < delay {
        stop.sleep(POLL)?;
        if is_replaced() {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The thread that runs one line's queued releases.
struct Worker<'a> {
    daemon: &'a Arc<Daemon>,
    line: &'a ReleaseLine,
    stop: &'a Stop,
}

impl Worker<'_> {
    /// Releases until the line's queue is empty.
    fn run(&self) -> Result<(), Stopped> {
        while let Some(options) = self.next_request()? {
            self.release_with_retries(options)?;
            // If that only finished an earlier run, the request itself has not been planned yet.
            if let Ok(Some(options)) = self.still_unserved() {
                self.wait_for_dependencies()?;
                self.release_with_retries(options)?;
            }
        }
        Ok(())
    }

    /// Waits for the dependencies and then takes the queued request. Taking it only afterwards
    /// lets the requests that arrive in the meantime merge with it.
    fn next_request(&self) -> Result<Option<Options>, Stopped> {
        if matches!(locked(&self.daemon.queues).waiting.get(self.line), Some(Some(_))) {
            self.wait_for_dependencies()?;
        }
        Ok(self.take_waiting())
    }

    fn wait_for_dependencies(&self) -> Result<(), Stopped> {
        // A maintenance branch is built against its own channel, which no nightly changes.
        if self.line.branch.is_some() {
            return Ok(());
        }
        let queue_requests = |is_selected: &dyn Fn(&ProjectName) -> bool| {
            self.daemon.queue_follow_ups_for(is_selected)
        };
        let result =
            dependencies::wait(self.daemon, &self.line.project, &queue_requests, self.stop);
        self.stop.check()?;
        self.log_stack_error(result);
        Ok(())
    }

    fn log_stack_error(&self, result: Result<()>) {
        if let Err(error) = result {
            let project = self.line.project.as_str();
            let reason = describe(&error);
            tracing::error!(project, "{project}: cannot schedule its stack: {reason}");
        }
    }

    /// Returns the request that is still unserved. Returns `None` if another request is queued,
    /// which will serve it, or if an open run is in the way.
    fn still_unserved(&self) -> Result<Option<Options>> {
        let journal = Journal::open(&self.daemon.config().state)?;
        let is_queue_empty =
            matches!(locked(&self.daemon.queues).waiting.get(self.line), Some(None));
        let can_start = is_queue_empty && journal.open_release(self.line)?.is_none();
        let request = unserved_request(&journal, self.line)?;
        Ok(if can_start { request } else { None })
    }

    /// Takes the queued request. If there is none, this thread stops being the line's worker.
    fn take_waiting(&self) -> Option<Options> {
        let mut queues = locked(&self.daemon.queues);
        let options = queues.waiting.get_mut(self.line)?.take();
        if options.is_none() {
            queues.waiting.remove(self.line);
            self.daemon.set_idle(self.line);
        }
        options
    }

    fn release_with_retries(&self, mut options: Options) -> Result<(), Stopped> {
        let project = self.line.project.as_str();
        let line = self.line;
        let mut delays = RETRY_DELAYS.into_iter();
        loop {
            self.daemon.set_pending(self.line);
            let result = catch_panic(|| self.release(options));
            self.stop.check()?;

            let is_retryable = match &result {
                Ok(report) => report.as_ref().is_some_and(should_retry),
                Err(error) => {
                    let reason = describe(error);
                    tracing::error!(project, "{line}: no run could be started: {reason}");
                    !error.kind().is_usage()
                }
            };
            if !is_retryable {
                return Ok(());
            }
            let Some(delay) = delays.next() else { return Ok(()) };

            if let Ok(Some(report)) = result {
                options.only_run = if report.resumable { report.run } else { None };
                // The scheduled run is already recorded, and the failed run may have marked the
                // request as served.
                options.scheduled_at = None;
                options.only_if_requested = false;
            }
            tracing::warn!(project, "{line}: trying again in {delay} s");
            if delay > MAX_BLOCKING_DELAY {
                self.daemon.set_idle(self.line);
            }

            // A new request runs at once, and takes the place of the retry.
            if !wait_for_retry(self.stop, delay, || self.merge_into_waiting(options))? {
                return Ok(());
            }
        }
    }

    /// Merges the options into the queued request. Returns `false` if no request is queued.
    fn merge_into_waiting(&self, options: Options) -> bool {
        let mut queues = locked(&self.daemon.queues);
        let Some(Some(waiting)) = queues.waiting.get_mut(self.line) else { return false };
        *waiting = merge(options, *waiting);
        true
    }

    /// Makes one attempt at a release. Returns `None` if no run was due.
    fn release(&self, options: Options) -> Result<Option<Report>> {
        let config = self.daemon.config();
        let line = self.line;
        let project = &line.project;
        let latest = || Some(self.daemon.config());
        let observer = self.daemon.observer(options.trigger.as_str());
        let progress = |progress| observer.observe(&progress);
        // `cancel` stops only this run, and the worker continues.
        let stop = self.stop.child();
        let session = Session {
            config: &config,
            latest: &latest,
            stop: &stop,
            caller: options.trigger.as_str(),
            progress: &progress,
        };
        let report = rebuilds::release_if_due(session, line, options)?;

        let may_have_published =
            report.as_ref().is_some_and(|report| report.outcome != Outcome::Unchanged);
        if may_have_published && config.stack.has_dependants(project) {
            let is_dependant = |other: &ProjectName| config.stack.depends_on(other, project);
            self.log_stack_error(self.daemon.queue_follow_ups_for(is_dependant));
        }
        if report.is_none() && !options.only_if_requested {
            tracing::info!(
                project = project.as_str(),
                "{line}: no run, since it is paused or its run has ended"
            );
        }
        Ok(report)
    }
}
