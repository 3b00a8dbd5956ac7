//! Makes a project wait for its dependencies, so that one set of changes releases it only once.

use std::time::{Duration, Instant};

use anyhow::Result;
use debwright_base::lock::Lock;
use debwright_base::stop::Stop;
use debwright_engine::journal::Journal;
use debwright_engine::release;
use debwright_engine::stacks::batch;
use debwright_engine::stacks::scheduler::ExternalState;
use debwright_model::ProjectName;
use debwright_model::config::Config;

use super::state::{Daemon, locked};

/// The wait has a limit, because a stream of pushes could keep a dependency busy for ever.
const MAX_WAIT: Duration = Duration::from_secs(6 * 3600);

/// Queues the unserved requests of the projects that a predicate selects.
type QueueRequests<'a> = &'a dyn Fn(&dyn Fn(&ProjectName) -> bool) -> Result<()>;

/// Waits until none of the project's dependencies is queued or running.
pub fn wait(
    daemon: &Daemon,
    project: &ProjectName,
    queue_requests: QueueRequests,
    stop: &Stop,
) -> Result<()> {
    let config = daemon.config();
    let started = Instant::now();
    let dependencies: Vec<_> = config.stack.dependencies_of(project).collect();
    let has_worker = |dependency: &ProjectName| {
        locked(&daemon.queues).waiting.contains_key(&dependency.main_line())
    };
    let is_busy_elsewhere = || {
        batch::is_under_way(&config)
            || dependencies
                .iter()
                .any(|dependency| Lock::is_held(&config.state.project_lock(dependency)))
    };

    let scheduler = &daemon.stack_scheduler;
    scheduler.wait_for_dependencies(&config.stack, project, stop, || {
        if started.elapsed() >= MAX_WAIT {
            return Ok(ExternalState::Overdue);
        }
        let is_pending = || scheduler.has_pending_dependency(&config.stack, project);
        if !is_pending() && !is_busy_elsewhere() {
            // A command that has just ended may not have queued the projects in between yet.
            queue_requests(&|other| dependencies.contains(&other) && !has_worker(other))?;
            if !is_pending() {
                return Ok(ExternalState::Clear);
            }
        }
        record_scheduled_run(daemon, &config, project)?;
        Ok(ExternalState::Busy)
    })
}

/// Records the project's queued scheduled run, so that `status` shows the run as waiting.
fn record_scheduled_run(daemon: &Daemon, config: &Config, project: &ProjectName) -> Result<()> {
    let scheduled_at = locked(&daemon.queues)
        .waiting
        .get_mut(&project.main_line())
        .and_then(|waiting| waiting.as_mut()?.scheduled_at.take());
    let Some(scheduled_at) = scheduled_at else { return Ok(()) };
    release::record_scheduled_run(
        &Journal::open(&config.state)?,
        &project.main_line(),
        scheduled_at,
    )
}
