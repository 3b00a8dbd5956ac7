//! Starts scheduled runs by the wall clock, catches up on missed runs, and watches key expiry.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use debwright_base::error::describe;
use debwright_engine::journal::{Automation, Journal};
use debwright_engine::notify;
use debwright_engine::release::options::Options;
use debwright_model::config::Config;
use debwright_model::schedule::{CronLine, Zone};
use debwright_model::{ReleaseLine, Trigger};
use debwright_repository::Health;
use jiff::{SignedDuration, Timestamp};

use super::rechecks::DistributionWatcher;
use super::reviews::ReviewPoller;
use super::state::Daemon;

/// Sleeping timers stand still during a suspend and ignore changes to the clock, so the scheduler
/// reads the wall clock at least this often.
const MAX_SLEEP: Duration = Duration::from_secs(5);
/// A scheduled run that is noticed later than this counts as missed.
const MAX_LATENESS: SignedDuration = SignedDuration::from_secs(5);
/// A clock that goes back further than this was wrong before. Waiting for it to reach the old time
/// again would stop all releases.
const CLOCK_RESET: SignedDuration = SignedDuration::from_hours(3);
const KEY_CHECK_INTERVAL: SignedDuration = SignedDuration::from_hours(1);

type Schedule<'a> = (&'a CronLine, &'a Zone);

/// Does the daemon's periodic work.
#[derive(Default)]
pub struct Scheduler {
    /// The config that `timers` were made from.
    config: Option<Arc<Config>>,
    timers: BTreeMap<Automation, Timer>,
    keys_checked: Option<Timestamp>,
    reviews: ReviewPoller,
    distributions: DistributionWatcher,
}

/// Tracks one schedule.
struct Timer {
    /// The schedule's line and time zone. When they change, the earlier times of the new schedule
    /// do not count as missed.
    schedule: String,
    /// Every scheduled run up to this time has been queued.
    handled_until: Timestamp,
    next: Option<Timestamp>,
    /// When this daemon began to track the schedule.
    watching_since: Timestamp,
}

/// The scheduled runs that have come due since the previous tick.
#[derive(Debug, PartialEq)]
struct Due {
    /// The time of the latest run.
    last: Timestamp,
    missed: Option<Missed>,
}

/// A series of scheduled runs that did not start on time.
#[derive(Debug, PartialEq)]
struct Missed {
    first: Timestamp,
    last: Timestamp,
    count: u64,
}

impl Timer {
    fn new(
        schedule: String,
        handled_until: Timestamp,
        now: Timestamp,
        next_after: &impl Fn(Timestamp) -> Option<Timestamp>,
    ) -> Self {
        Self { schedule, handled_until, next: next_after(handled_until), watching_since: now }
    }

    /// Moves the timer to `now`, and returns the runs that have come due.
    fn advance(
        &mut self,
        now: Timestamp,
        next_after: &impl Fn(Timestamp) -> Option<Timestamp>,
    ) -> Option<Due> {
        if self.handled_until.duration_since(now) > CLOCK_RESET {
            *self = Self::new(std::mem::take(&mut self.schedule), now, now, next_after);
        }

        let mut due: Option<Due> = None;
        while let Some(scheduled_at) = self.next.filter(|next| *next <= now) {
            let mut missed = due.and_then(|due| due.missed);
            if now.duration_since(scheduled_at) > MAX_LATENESS || scheduled_at < self.watching_since
            {
                missed = Some(match missed {
                    Some(earlier) => {
                        Missed { last: scheduled_at, count: earlier.count + 1, ..earlier }
                    }
                    None => Missed { first: scheduled_at, last: scheduled_at, count: 1 },
                });
            }
            due = Some(Due { last: scheduled_at, missed });
            self.handled_until = scheduled_at;
            self.next = next_after(scheduled_at);
        }
        due
    }
}

impl Scheduler {
    /// Queues the runs that are due, polls the waiting runs, and watches distributions and keys.
    pub fn tick(&mut self, daemon: &Arc<Daemon>, now: Timestamp) {
        let config = daemon.config();
        let previous = self.config.replace(config.clone());
        let is_new_config = previous.is_none_or(|previous| !Arc::ptr_eq(&previous, &config));
        let schedules = schedules(&config);
        if is_new_config {
            self.timers.retain(|known, _| {
                schedules
                    .iter()
                    .any(|(automation, schedule)| automation == known && schedule.is_some())
            });
        }
        for (automation, schedule) in schedules {
            let result = match schedule {
                Some(schedule) => {
                    self.run_if_due(daemon, &config, &automation, schedule, is_new_config, now)
                }
                None if is_new_config => Journal::open(&config.state)
                    .and_then(|journal| journal.forget_schedule(&automation)),
                None => Ok(()),
            };
            if let Err(error) = result {
                tracing::error!(
                    "cannot follow the schedule for {automation}: {}",
                    describe(&error)
                );
            }
        }

        if let Err(error) = self.reviews.tick(daemon, is_new_config, now) {
            tracing::error!("cannot poll the waiting runs: {}", describe(&error));
        }

        if let Err(error) = self.distributions.tick(daemon, is_new_config, now) {
            tracing::error!("cannot watch the distributions: {}", describe(&error));
        }

        let next = self.timers.iter().filter_map(|(name, timer)| Some((timer.next?, name))).min();
        daemon.set_next_scheduled_run(next.map(|(time, automation)| {
            let time = time.strftime("%F %R UTC");
            match automation {
                Automation::Releases(line) => format!("{line} at {time}"),
                Automation::PromotionsInto(channel) => {
                    format!("promotion into {channel} at {time}")
                }
            }
        }));

        let is_key_check_due = self
            .keys_checked
            .is_none_or(|checked| now.duration_since(checked).abs() >= KEY_CHECK_INTERVAL);
        if is_new_config || is_key_check_due {
            self.keys_checked = Some(now);
            if let Err(error) = check_keys(&config, now) {
                tracing::error!("cannot check the signing keys: {}", describe(&error));
            }
            daemon.wake_dispatcher();
        }
    }

    /// Advances a timer, and queues one release or promotion if any scheduled runs have come due.
    fn run_if_due(
        &mut self,
        daemon: &Arc<Daemon>,
        config: &Config,
        automation: &Automation,
        (cron, zone): Schedule,
        is_new_config: bool,
        now: Timestamp,
    ) -> Result<()> {
        let next_after = |time| cron.next_after(zone, time).map(|next| next.timestamp());
        let schedule = || format!("{cron} {zone}");
        if self
            .timers
            .get(automation)
            .is_none_or(|timer| is_new_config && timer.schedule != schedule())
        {
            self.timers.remove(automation);
            let handled_until =
                Journal::open(&config.state)?.follow_schedule(automation, &schedule(), now)?;
            self.timers.insert(
                automation.clone(),
                Timer::new(schedule(), handled_until, now, &next_after),
            );
        }

        let Some(due) =
            self.timers.get_mut(automation).and_then(|timer| timer.advance(now, &next_after))
        else {
            return Ok(());
        };

        let line = match automation {
            Automation::Releases(line) => line,
            Automation::PromotionsInto(channel) => {
                if let Some(Missed { first, count, .. }) = due.missed {
                    tracing::warn!(
                        "missed {count} promotion(s) into {channel} since {first}; catching up once"
                    );
                }
                return daemon.queue_promotion(channel, due.last);
            }
        };
        // The release is queued even if the missed runs cannot be reported.
        let reported = match &due.missed {
            Some(missed) => report_missed(daemon, config, line, missed),
            None => Ok(()),
        };
        let options = Options { scheduled_at: Some(due.last), ..Options::plain(Trigger::Schedule) };
        daemon.trigger(line, options)?;
        reported
    }

    /// Returns how long the daemon may sleep before it calls [`Self::tick`] again.
    pub fn time_until_next_tick(&self, now: Timestamp) -> Duration {
        match self.timers.values().filter_map(|timer| timer.next).min() {
            Some(next) => {
                Duration::try_from(next.duration_since(now)).unwrap_or_default().min(MAX_SLEEP)
            }
            None => MAX_SLEEP,
        }
    }
}

/// Returns everything that the config could schedule, each with its schedule if it has one.
/// Dependencies come first, so that a dependant with the same schedule finds them queued.
fn schedules(config: &Config) -> Vec<(Automation, Option<Schedule<'_>>)> {
    let releases = config.lines_in_order().into_iter().map(|project| {
        let schedule = project.schedule.as_ref().map(|cron| (cron, &project.timezone));
        (Automation::Releases(project.line()), schedule)
    });
    let promotions = config.channels.iter().map(|(channel, table)| {
        let schedule = table.promote.as_ref().map(|promote| (&promote.schedule, &promote.timezone));
        (Automation::PromotionsInto(channel.clone()), schedule)
    });
    releases.chain(promotions).collect()
}

/// Logs the missed runs and sends a notification, unless the line is paused.
fn report_missed(
    daemon: &Daemon,
    config: &Config,
    line: &ReleaseLine,
    missed: &Missed,
) -> Result<()> {
    let journal = Journal::open(&config.state)?;
    if journal.line_paused(line)?.is_some() {
        return Ok(());
    }
    let Missed { first, last, count } = *missed;
    tracing::warn!(
        project = line.project.as_str(),
        "{line}: missed {count} scheduled run(s) since {first}; catching up once"
    );
    notify::record_missed(&journal, config, line, first, last, count)?;
    daemon.wake_dispatcher();
    Ok(())
}

/// Warns about signing keys that expire soon, and about a problem with the repository's date.
fn check_keys(config: &Config, now: Timestamp) -> Result<()> {
    if let Some(warning) = Health::new(config).date_warning(now) {
        tracing::warn!("{warning}");
    }
    for key in Health::new(config).expiring_keys(now)? {
        tracing::warn!("{key}");
        notify::record_key_expiring(
            &Journal::open(&config.state)?,
            config,
            &key.fingerprint,
            key.expires_at,
            now,
        )?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {

    use super::*;

    fn at(time: &str) -> Timestamp {
        format!("2026-{time}Z").parse().unwrap()
    }

    /// Feeds these readings of the clock to a nightly timer that starts on 1 March.
    fn due_runs(readings: &[&str]) -> Vec<Due> {
        let line: CronLine = serde_json::from_str("\"0 3 * * *\"").unwrap();
        let next_after =
            |time| line.next_after(&Zone::default(), time).map(|next| next.timestamp());
        let mut timer =
            Timer::new(String::new(), at("03-01T00:00:00"), at("03-01T00:00:00"), &next_after);
        readings.iter().filter_map(|reading| timer.advance(at(reading), &next_after)).collect()
    }

    #[test]
    fn a_punctual_run_starts_once_even_if_the_clock_is_set_back_over_it() {
        let due = due_runs(&[
            "03-01T02:59:59",
            "03-01T03:00:00",
            "03-01T03:00:05",
            "03-01T02:00:00",
            "03-01T03:00:01",
        ]);
        assert_eq!(due, [Due { last: at("03-01T03:00:00"), missed: None }]);
    }

    #[test]
    fn a_suspend_or_a_jump_over_scheduled_runs_gives_one_catch_up() {
        let first = at("03-01T03:00:00");
        let last = at("03-03T03:00:00");
        assert_eq!(
            due_runs(&["03-01T09:00:00", "03-01T09:00:05"]),
            [Due { last: first, missed: Some(Missed { first, last: first, count: 1 }) }]
        );
        assert_eq!(
            due_runs(&["03-03T09:00:00", "03-03T09:00:05"]),
            [Due { last, missed: Some(Missed { first, last, count: 3 }) }]
        );
    }

    #[test]
    fn releases_continue_after_a_clock_that_was_far_ahead_is_corrected() {
        let due = due_runs(&["12-01T00:00:00", "03-01T01:00:00", "03-01T03:00:00"]);
        assert_eq!(due[1..], [Due { last: at("03-01T03:00:00"), missed: None }]);
    }
}
