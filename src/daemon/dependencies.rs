//! Waiting for the projects below, so that one wave of changes gives each project one release.

use std::time::{Duration, Instant};

use anyhow::Result;
use debwright_base::lock::Lock;
use debwright_base::stop::Stop;
use debwright_engine::journal::Journal;
use debwright_engine::release;
use debwright_engine::stacks::batch;
use debwright_engine::stacks::scheduler::Outlook;
use debwright_model::ProjectName;
use debwright_model::config::Config;

use super::state::{Daemon, locked};

/// A stream of pushes could keep a project below at work for ever.
const LONGEST_WAIT: Duration = Duration::from_secs(6 * 3600);

/// Queues the requests of the projects that it is told to.
type Queue<'a> = &'a dyn Fn(&dyn Fn(&ProjectName) -> bool) -> Result<()>;

/// Until none of them is queued or at work.
pub fn wait(daemon: &Daemon, project: &ProjectName, queue: Queue, stop: &Stop) -> Result<()> {
    let (config, began) = (daemon.config(), Instant::now());
    let below = Vec::from_iter(config.stack.dependencies_of(project));
    let has_thread = |need: &ProjectName| locked(&daemon.queues).waiting.contains_key(need);
    let is_busy_elsewhere = || {
        batch::is_under_way(&config)
            || below.iter().any(|dependency| Lock::is_held(&config.state.project_lock(dependency)))
    };
    let scheduler = &daemon.stack_scheduler;
    scheduler.wait_for_dependencies(&config.stack, project, stop, || {
        if began.elapsed() >= LONGEST_WAIT {
            return Ok(Outlook::Overdue);
        }
        let is_pending = || scheduler.has_pending_dependency(&config.stack, project);
        if !is_pending() && !is_busy_elsewhere() {
            // A command that has just ended may not have queued the projects in between yet.
            queue(&|other| below.contains(&other) && !has_thread(other))?;
            if !is_pending() {
                return Ok(Outlook::Clear);
            }
        }
        record_scheduled_run(daemon, &config, project)?;
        Ok(Outlook::Busy)
    })
}

/// So that `status` shows that it waits.
fn record_scheduled_run(daemon: &Daemon, config: &Config, project: &ProjectName) -> Result<()> {
    let scheduled_at = locked(&daemon.queues)
        .waiting
        .get_mut(project)
        .and_then(|it| it.as_mut()?.scheduled_at.take());
    let Some(scheduled_at) = scheduled_at else { return Ok(()) };
    release::record_scheduled_run(&Journal::open(&config.state)?, project, scheduled_at)
}
