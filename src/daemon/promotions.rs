//! Runs the channels' scheduled promotions, each channel on a thread of its own.

use std::sync::Arc;

use anyhow::Result;
use debwright_base::error::describe;
use debwright_base::parallel::catch_panic;
use debwright_base::stop::{Stop, Stopped};
use debwright_engine::channels::scheduled;
use debwright_engine::session::Session;
use debwright_model::{Channel, Outcome, Report, Trigger};
use jiff::Timestamp;

use super::state::{Daemon, locked};
use super::workers::{RETRY_DELAYS, should_retry, wait_for_retry};

impl Daemon {
    /// Queues the promotion that has come due. Promotions that pile up merge into one.
    pub(super) fn queue_promotion(
        self: &Arc<Self>,
        channel: &Channel,
        scheduled_at: Timestamp,
    ) -> Result<()> {
        let mut queues = locked(&self.queues);
        if !queues.promotions.contains_key(channel) {
            let channel = channel.clone();
            self.spawn(move |daemon, stop| {
                let _ = Promoter { daemon, channel: &channel, stop }.run();
            })?;
        }
        queues.promotions.insert(channel.clone(), Some(scheduled_at));
        Ok(())
    }
}

/// The thread that runs one channel's queued promotions.
struct Promoter<'a> {
    daemon: &'a Arc<Daemon>,
    channel: &'a Channel,
    stop: &'a Stop,
}

impl Promoter<'_> {
    fn run(&self) -> Result<(), Stopped> {
        while let Some(scheduled_at) = self.take_waiting() {
            self.promote_with_retries(scheduled_at)?;
        }
        Ok(())
    }

    /// Takes the queued time. If there is none, this thread stops being the channel's promoter.
    fn take_waiting(&self) -> Option<Timestamp> {
        let mut queues = locked(&self.daemon.queues);
        let scheduled_at = queues.promotions.get_mut(self.channel)?.take();
        if scheduled_at.is_none() {
            queues.promotions.remove(self.channel);
        }
        scheduled_at
    }

    fn promote_with_retries(&self, scheduled_at: Timestamp) -> Result<(), Stopped> {
        let channel = self.channel;
        let mut delays = RETRY_DELAYS.into_iter();
        loop {
            let result = catch_panic(|| self.promote(scheduled_at));
            self.stop.check()?;
            self.daemon.wake_dispatcher();
            match result {
                Ok(reports) if !reports.iter().any(should_retry) => {
                    let count =
                        reports.iter().filter(|report| report.outcome == Outcome::Promoted).count();
                    tracing::info!(
                        "the scheduled promotion into {channel} has ended: {count} promoted"
                    );
                    return Ok(());
                }
                Ok(_) => {}
                Err(error) if error.is::<Stopped>() => return Ok(()),
                Err(error) => {
                    tracing::error!("cannot promote into {channel}: {}", describe(&error));
                }
            }

            let Some(delay) = delays.next() else { return Ok(()) };
            tracing::warn!("trying the promotion into {channel} again in {delay} s");
            let is_next_due =
                || matches!(locked(&self.daemon.queues).promotions.get(channel), Some(Some(_)));
            if !wait_for_retry(self.stop, delay, is_next_due)? {
                return Ok(());
            }
        }
    }

    fn promote(&self, scheduled_at: Timestamp) -> Result<Vec<Report>> {
        let caller = Trigger::Schedule.as_str();
        let observer = self.daemon.observer(caller);
        let session = Session {
            config: &self.daemon.config(),
            latest: &|| Some(self.daemon.config()),
            // `cancel` stops only this promotion, and the thread continues.
            stop: &self.stop.child(),
            caller,
            progress: &|progress| observer.observe(&progress),
        };
        let reports = scheduled::promote(session, self.channel, scheduled_at)?;
        // Projects that release into the channel may have to be built against the new releases.
        self.daemon.queue_follow_ups()?;
        Ok(reports)
    }
}
