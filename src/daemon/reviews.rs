//! Looks now and then at the runs that wait: whether a review has landed or is overdue, and whether a
//! held release can go on. A push hook or the last dependant's run is only quicker.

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

const SHORTEST_PAUSE: SignedDuration = SignedDuration::from_secs(4);
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_mins(5);

/// When each waiting run was last looked at.
#[derive(Default)]
pub struct Reviews(BTreeMap<RunId, Timestamp>);

impl Reviews {
    /// After a new config every run is looked at, since its project may have left `review`.
    pub fn tick(
        &mut self,
        daemon: &Arc<Daemon>,
        is_new_config: bool,
        now: Timestamp,
    ) -> Result<()> {
        let config = daemon.config();
        let may_wait =
            |project: &Project| project.land() == Land::Review || !project.needs.is_empty();
        if !is_new_config && !config.projects.values().any(may_wait) {
            return Ok(());
        }
        let journal = Journal::open(&config.state)?;
        let earlier = std::mem::take(&mut self.0);
        for run in journal.all_open_runs()?.iter().filter(|run| run.outcome() == Outcome::Waiting) {
            let project = config.projects.get(&run.project);
            let (Some(id), Some(project)) = (run.id, project) else {
                continue;
            };
            // Whoever began it, nobody is asking now, and a rollback may have come between.
            if journal.paused(&run.project)?.is_some() {
                continue;
            }
            let (since, deadline) = match &run.review {
                Some(review) if review.is_pending() => {
                    (review.since, review::deadline(project, review))
                }
                _ => (run.started_at, Timestamp::MAX),
            };
            let last = earlier.get(&id).copied().filter(|_| !is_new_config);
            match last.filter(|last| !is_due(since, *last, deadline, now)) {
                Some(last) => self.0.insert(id, last),
                None => {
                    let options = Options { only_run: Some(id), ..Options::plain(run.trigger) };
                    daemon.trigger(&run.project, options)?;
                    self.0.insert(id, now)
                }
            };
        }
        Ok(())
    }
}

/// A review that a robot merges lands within seconds, and one that has waited for days can wait
/// minutes more.
fn is_due(since: Timestamp, last: Timestamp, deadline: Timestamp, now: Timestamp) -> bool {
    let pause = (last.duration_since(since) / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
    now.duration_since(last).abs() >= pause || (last < deadline && deadline <= now)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn looks_grow_rarer_and_one_falls_on_the_deadline() {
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
