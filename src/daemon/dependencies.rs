//! Waiting for the projects below, so that one wave of changes gives each project one release.

use std::time::{Duration, Instant};

use anyhow::Result;
use debwright_base::lock::Lock;
use debwright_base::stop::{POLL, Stop};
use debwright_engine::journal::Journal;
use debwright_engine::release;
use debwright_engine::stacks::batch;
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
    let below = Vec::from_iter(config.stack.below(project));
    let has_thread = |need: &ProjectName| locked(&daemon.queues).waiting.contains_key(need);
    let is_queued =
        || below.iter().any(|it| has_thread(it) && !locked(&daemon.queues).resting.contains(*it));
    let is_in_a_call = || {
        batch::is_under_way(&config)
            || below.iter().any(|it| Lock::is_held(&config.state.project_lock(it)))
    };
    while !below.is_empty() && began.elapsed() < LONGEST_WAIT {
        stop.check()?;
        if !is_queued() && !is_in_a_call() {
            // A call that has just ended may not have queued the projects between yet.
            queue(&|other| below.contains(&other) && !has_thread(other))?;
            if !is_queued() {
                break;
            }
        }
        record_firing(daemon, &config, project)?;
        drop(daemon.turn_ended.wait_timeout(locked(&daemon.queues), POLL));
    }
    Ok(())
}

/// So that `status` shows that it waits.
fn record_firing(daemon: &Daemon, config: &Config, project: &ProjectName) -> Result<()> {
    let firing =
        locked(&daemon.queues).waiting.get_mut(project).and_then(|it| it.as_mut()?.firing.take());
    let Some(firing) = firing else { return Ok(()) };
    release::record_firing(&Journal::open(&config.state)?, project, firing)
}
