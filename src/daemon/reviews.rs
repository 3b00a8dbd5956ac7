//! Polls the runs that are waiting, for a review or for the rebuilds of their dependants.
//!
//! A poll finds out whether a review has landed or is overdue, and whether a held release can
//! continue. A push hook, or the run of the last dependant, only makes that happen sooner.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use debwright_engine::journal::Journal;
use debwright_engine::landing::review;
use debwright_engine::release::options::Options;
use debwright_model::config::Project;
use debwright_model::config::commit::Land;
use debwright_model::{Outcome, RunId};
use jiff::{SignedDuration, Timestamp};

use super::state::Daemon;

const MIN_INTERVAL: SignedDuration = SignedDuration::from_secs(4);
const MAX_INTERVAL: SignedDuration = SignedDuration::from_mins(5);

/// Remembers when each waiting run was last polled.
#[derive(Default)]
pub struct ReviewPoller(BTreeMap<RunId, Timestamp>);

impl ReviewPoller {
    /// Queues each waiting run that is due for a poll. After a reload every run is due, because its
    /// project may no longer land through `review`.
    pub fn tick(
        &mut self,
        daemon: &Arc<Daemon>,
        is_new_config: bool,
        now: Timestamp,
    ) -> Result<()> {
        let config = daemon.config();
        let may_wait =
            |project: &Project| project.land() == Land::Review || !project.needs.is_empty();
        if !is_new_config && !config.projects.values().flat_map(Project::lines).any(may_wait) {
            return Ok(());
        }

        let journal = Journal::open(&config.state)?;
        let last_polls = std::mem::take(&mut self.0);
        for run in journal.all_open_runs()?.iter().filter(|run| run.outcome() == Outcome::Waiting) {
            let project = config.line(&run.line()).ok();
            let (Some(id), Some(project)) = (run.id, project) else {
                continue;
            };
            // A pause applies even if a person has started the run. Nobody is asking for this poll,
            // and a rollback may have happened in the meantime.
            if journal.line_paused(&run.line())?.is_some() {
                continue;
            }

            let (since, deadline) = match &run.review {
                Some(review) if review.is_pending() => {
                    (review.since, review::deadline(project, review))
                }
                _ => (run.started_at, Timestamp::MAX),
            };
            let last_poll = if is_new_config { None } else { last_polls.get(&id).copied() };
            if let Some(last) = last_poll
                && !is_due(since, last, deadline, now)
            {
                self.0.insert(id, last);
            } else {
                let options = Options { only_run: Some(id), ..Options::plain(run.trigger) };
                daemon.trigger(&run.line(), options)?;
                self.0.insert(id, now);
            }
        }
        Ok(())
    }
}

/// Whether a run that has waited `since` and was polled at `last` is due again. The interval grows
/// with the wait: a review that a bot merges lands within seconds, while a review that has waited
/// for days can wait a few minutes more. The deadline always gets a poll.
fn is_due(since: Timestamp, last: Timestamp, deadline: Timestamp, now: Timestamp) -> bool {
    let interval = (last.duration_since(since) / 10).clamp(MIN_INTERVAL, MAX_INTERVAL);
    now.duration_since(last).abs() >= interval || (last < deadline && deadline <= now)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn polls_grow_rarer_and_one_falls_on_the_deadline() {
        let at = |second| Timestamp::from_second(second).unwrap();
        for (last, now, due) in [
            (0, 3, false),
            (0, 5, true),
            (600, 659, false),
            (600, 660, true),
            (50_000, 50_299, false),
            (50_000, 50_300, true),
            (86_390, 86_400, true),
            (50_000, 40_000, true),
        ] {
            assert_eq!(is_due(at(0), at(last), at(86_400), at(now)), due, "{last} {now}");
        }
    }
}
