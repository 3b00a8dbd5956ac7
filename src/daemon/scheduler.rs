//! Fires the schedules by the wall clock, catches up on what was missed, and watches key expiry.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use debwright_base::error::describe;
use debwright_engine::journal::Journal;
use debwright_engine::notify;
use debwright_engine::release::options::Options;
use debwright_model::config::{Config, Project};
use debwright_model::schedule::Line;
use debwright_model::{ProjectName, Trigger};
use debwright_repository::Health;
use jiff::{SignedDuration, Timestamp};

use super::reviews::Reviews;
use super::state::Daemon;

/// Timers stand still during a suspend and ignore a clock that is set, so we look this often.
const LOOK: Duration = Duration::from_secs(5);
/// A firing that is seen later than this was missed.
const ON_TIME: SignedDuration = SignedDuration::from_secs(5);
/// A clock that goes back further was wrong before; waiting for it to return would stop releases.
const CLOCK_RESET: SignedDuration = SignedDuration::from_hours(3);
const KEY_CHECK: SignedDuration = SignedDuration::from_hours(1);

#[derive(Default)]
pub struct Scheduler {
    /// The config that `timers` were made from.
    config: Option<Arc<Config>>,
    timers: BTreeMap<ProjectName, Timer>,
    keys_checked: Option<Timestamp>,
    reviews: Reviews,
}

struct Timer {
    /// The line and zone. Firings of another schedule are not missed ones.
    schedule: String,
    /// Every firing up to this time has been passed on.
    until: Timestamp,
    next: Option<Timestamp>,
    /// Since when this daemon has been watching.
    since: Timestamp,
}

#[derive(Debug, PartialEq)]
struct Due {
    last: Timestamp,
    /// The first and last firing that did not happen on time, and their count.
    missed: Option<(Timestamp, Timestamp, u64)>,
}

impl Timer {
    fn new(
        schedule: String,
        until: Timestamp,
        now: Timestamp,
        next_after: &impl Fn(Timestamp) -> Option<Timestamp>,
    ) -> Self {
        Self { schedule, until, next: next_after(until), since: now }
    }

    fn advance(
        &mut self,
        now: Timestamp,
        next_after: &impl Fn(Timestamp) -> Option<Timestamp>,
    ) -> Option<Due> {
        if self.until.duration_since(now) > CLOCK_RESET {
            *self = Self::new(std::mem::take(&mut self.schedule), now, now, next_after);
        }
        let mut due: Option<Due> = None;
        while let Some(scheduled_at) = self.next.filter(|next| *next <= now) {
            let mut missed = due.and_then(|due| due.missed);
            if now.duration_since(scheduled_at) > ON_TIME || scheduled_at < self.since {
                missed =
                    Some(missed.map_or((scheduled_at, scheduled_at, 1), |(first, _, count)| {
                        (first, scheduled_at, count + 1)
                    }));
            }
            due = Some(Due { last: scheduled_at, missed });
            (self.until, self.next) = (scheduled_at, next_after(scheduled_at));
        }
        due
    }
}

impl Scheduler {
    pub fn tick(&mut self, daemon: &Arc<Daemon>, now: Timestamp) {
        let config = daemon.config();
        let changed =
            self.config.replace(config.clone()).is_none_or(|known| !Arc::ptr_eq(&known, &config));
        self.timers.retain(|name, _| {
            config.projects.get(name).is_some_and(|project| project.schedule.is_some())
        });
        // A project that fires with one that it needs has to find that one queued.
        for project in config.projects_in_order() {
            let name = project.name.as_str();
            let result = match &project.schedule {
                Some(line) => self.follow(daemon, &config, project, line, changed, now),
                None if changed => Journal::open(&config.state)
                    .and_then(|journal| journal.forget_schedule(&project.name)),
                None => Ok(()),
            };
            if let Err(error) = result {
                tracing::error!(
                    project = name,
                    "{name}: cannot follow the schedule: {}",
                    describe(&error)
                );
            }
        }
        if let Err(error) = self.reviews.tick(daemon, changed, now) {
            tracing::error!("cannot follow the reviews: {}", describe(&error));
        }
        let next = self.timers.iter().filter_map(|(name, timer)| Some((timer.next?, name))).min();
        daemon.set_next_firing(
            next.map(|(time, name)| format!("{name} at {}", time.strftime("%F %R UTC"))),
        );

        if changed
            || self
                .keys_checked
                .is_none_or(|checked| now.duration_since(checked).abs() >= KEY_CHECK)
        {
            self.keys_checked = Some(now);
            if let Err(error) = check_keys(&config, now) {
                tracing::error!("cannot check the signing keys: {}", describe(&error));
            }
            daemon.wake_courier();
        }
    }

    fn follow(
        &mut self,
        daemon: &Arc<Daemon>,
        config: &Config,
        project: &Project,
        line: &Line,
        changed: bool,
        now: Timestamp,
    ) -> Result<()> {
        let name = &project.name;
        let next_after =
            |time| line.next_after(&project.timezone, time).map(|next| next.timestamp());
        let schedule = || format!("{line} {}", project.timezone);
        if self.timers.get(name).is_none_or(|timer| changed && timer.schedule != schedule()) {
            self.timers.remove(name);
            let until = Journal::open(&config.state)?.follow_schedule(name, &schedule(), now)?;
            self.timers.insert(name.clone(), Timer::new(schedule(), until, now, &next_after));
        }
        let Some(due) = self.timers.get_mut(name).and_then(|timer| timer.advance(now, &next_after))
        else {
            return Ok(());
        };
        let told = due.missed.map_or(Ok(()), |(first, last, count)| {
            let journal = Journal::open(&config.state)?;
            if journal.paused(name)?.is_none() {
                tracing::warn!(
                    project = name.as_str(),
                    "{name}: missed {count} firing(s) since {first}; catching up once"
                );
                notify::record_missed(&journal, config, name, first, last, count)?;
                daemon.wake_courier();
            }
            Ok(())
        });
        daemon.trigger(
            name,
            Options { scheduled_at: Some(due.last), ..Options::plain(Trigger::Schedule) },
        )?;
        told
    }

    pub fn nap(&self, now: Timestamp) -> Duration {
        let next = self.timers.values().filter_map(|timer| timer.next).min();
        next.map_or(LOOK, |next| {
            Duration::try_from(next.duration_since(now)).unwrap_or_default().min(LOOK)
        })
    }
}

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
    fn fired(readings: &[&str]) -> Vec<Due> {
        let line: Line = serde_json::from_str("\"0 3 * * *\"").unwrap();
        let next_after =
            |time| line.next_after(&Default::default(), time).map(|next| next.timestamp());
        let mut timer =
            Timer::new(String::new(), at("03-01T00:00:00"), at("03-01T00:00:00"), &next_after);
        readings.iter().filter_map(|reading| timer.advance(at(reading), &next_after)).collect()
    }

    #[test]
    fn a_firing_on_time_runs_once_even_if_the_clock_is_set_back_over_it() {
        let due = fired(&[
            "03-01T02:59:59",
            "03-01T03:00:00",
            "03-01T03:00:05",
            "03-01T02:00:00",
            "03-01T03:00:01",
        ]);
        assert_eq!(due, [Due { last: at("03-01T03:00:00"), missed: None }]);
    }

    #[test]
    fn a_suspend_or_a_jump_over_firings_gives_one_catch_up() {
        let (first, last) = (at("03-01T03:00:00"), at("03-03T03:00:00"));
        assert_eq!(
            fired(&["03-01T09:00:00", "03-01T09:00:05"]),
            [Due { last: first, missed: Some((first, first, 1)) }]
        );
        assert_eq!(
            fired(&["03-03T09:00:00", "03-03T09:00:05"]),
            [Due { last, missed: Some((first, last, 3)) }]
        );
    }

    #[test]
    fn releases_go_on_after_a_clock_that_was_far_ahead_is_corrected() {
        let due = fired(&["12-01T00:00:00", "03-01T01:00:00", "03-01T03:00:00"]);
        assert_eq!(due[1..], [Due { last: at("03-01T03:00:00"), missed: None }]);
    }
}
