//! Works through one endpoint's queue, in order and in one process at a time, and plans retries.

use std::time::{Duration, Instant};

use anyhow::Result;
use debwright_base::clock::now;
use debwright_base::fault;
use debwright_base::lock::Lock;
use debwright_base::stop::Stop;
use debwright_model::config::StateDir;
use jiff::{SignedDuration, Timestamp};
use rand::Rng;

use super::attempt::{Retry, Sent, Undelivered};
use super::endpoint::Endpoint;
use crate::journal::Journal;
use crate::journal::outbox::{Delivery, DeliveryState};

/// The delays after the first failed attempt, the second, and so on. The last delay repeats.
const BACK_OFF_SECONDS: [u64; 6] = [5, 30, 120, 600, 1800, 3600];
/// A delivery that fails at this age is given up. The limit outlasts a weekend.
const MAX_AGE: SignedDuration = SignedDuration::from_hours(72);
/// If a server asks for a pause of up to this length, a command waits for the pause to end.
const SHORT_PAUSE: Duration = Duration::from_secs(10);

/// Which deliveries get an attempt.
#[derive(Clone, Copy)]
pub(crate) enum Selection {
    /// The deliveries whose back-off has ended.
    Due,
    /// Each delivery once, regardless of its back-off, unless it has had an attempt after `since`.
    Once {
        since: Timestamp,
        /// No attempt starts after this time. `None` means that an operator has asked for the
        /// attempts, so they ignore even a long pause that a server has requested.
        deadline: Option<Instant>,
    },
}

/// Delivers until the queue is empty or its first delivery has to wait.
pub(crate) fn drain(
    state: &StateDir,
    endpoint: &Endpoint,
    selection: Selection,
    stop: &Stop,
) -> Result<()> {
    // The name may include a mail address, which may contain a slash.
    let lock = state.lock(&format!("endpoint-{}", endpoint.name.replace('/', "%")));
    let _queue_lock = Lock::acquire(&lock, stop, || {})?;
    let journal = Journal::open(state)?;
    while let Some(mut delivery) =
        journal.queue_heads()?.into_iter().find(|head| head.endpoint == endpoint.name)
    {
        let Some(delay) = delay_before_attempt(&delivery, selection) else { break };
        stop.sleep(delay)?;

        let was_held = delivery.held_until.is_some();
        let result = endpoint.send(&delivery.id, &journal.event_body(&delivery)?);
        fault::point("event-sent");
        save_result(&journal, endpoint, &mut delivery, result)?;

        // A failed delivery gets another attempt in this pass only after a first, short pause.
        let is_short_pause =
            delivery.held_until.is_some_and(|end| until(end, now()) <= SHORT_PAUSE);
        if delivery.state == DeliveryState::Waiting && (was_held || !is_short_pause) {
            break;
        }
    }
    Ok(())
}

/// Returns how long to wait before attempting the delivery, or `None` if this pass has to end.
fn delay_before_attempt(delivery: &Delivery, selection: Selection) -> Option<Duration> {
    let Selection::Once { since, deadline } = selection else {
        return until_due(delivery, now()).is_zero().then_some(Duration::ZERO);
    };
    if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
        return None;
    }

    let was_attempted = delivery.last_attempt_at.is_some_and(|time| since < time && time <= now());
    let requested_pause =
        delivery.held_until.map(|end| until(end, now()).min(until_due(delivery, now())));
    match requested_pause {
        Some(pause) if pause <= SHORT_PAUSE => Some(pause),
        _ if was_attempted => None,
        Some(_) if deadline.is_some() => None,
        _ => Some(Duration::ZERO),
    }
}

/// Saves the result of an attempt in the journal.
///
/// A recipient whom the mail server has rejected gets a separate delivery in a separate queue. So
/// the other recipients get no second copy, and their next mail does not have to wait.
fn save_result(
    journal: &Journal,
    endpoint: &Endpoint,
    delivery: &mut Delivery,
    result: Result<Sent, Undelivered>,
) -> Result<()> {
    journal.transaction(|| {
        match result {
            Err(undelivered) => record_attempt(delivery, Err(undelivered), now()),
            Ok(sent) => {
                for (address, undelivered) in sent.rejected {
                    let queue_name = endpoint.for_recipient(&address).name;
                    let mut copy = journal.copy_delivery(delivery, &queue_name)?;
                    record_attempt(&mut copy, Err(undelivered), now());
                    journal.update_delivery(&copy)?;
                }
                record_attempt(delivery, Ok(()), now());
            }
        }
        journal.update_delivery(delivery)
    })
}

/// Gives up the deliveries that have waited too long for an endpoint that is not in the config.
/// They are kept until then, because the endpoint may come back, or may belong to another config
/// with the same state directory.
pub(crate) fn expire_orphans(journal: &Journal, endpoints: &[Endpoint]) -> Result<()> {
    let is_expired = |head: &Delivery| {
        is_too_old(head, now()) && endpoints.iter().all(|endpoint| endpoint.name != head.endpoint)
    };
    while let Some(mut orphan) = journal.queue_heads()?.into_iter().find(is_expired) {
        record_attempt(&mut orphan, Err(Undelivered::new(Retry::Never, ORPHANED)), now());
        journal.update_delivery(&orphan)?;
    }
    Ok(())
}

/// The reason that is given for a delivery whose endpoint is not in the config.
pub(crate) const ORPHANED: &str = "the config has no endpoint of this name";

/// Returns how long the delivery still has to wait.
pub(crate) fn until_due(delivery: &Delivery, now: Timestamp) -> Duration {
    match (delivery.last_attempt_at, delivery.next_attempt_at) {
        // If the last attempt is in the future, the clock was set back and the times are useless.
        (Some(last), Some(next)) if last <= now => until(next, now),
        _ => Duration::ZERO,
    }
}

fn until(end: Timestamp, now: Timestamp) -> Duration {
    end.duration_since(now).try_into().unwrap_or_default()
}

fn is_too_old(delivery: &Delivery, now: Timestamp) -> bool {
    now.duration_since(delivery.created_at) >= MAX_AGE
}

/// Updates the delivery with the result of an attempt, and plans the next attempt, if any.
pub(crate) fn record_attempt(
    delivery: &mut Delivery,
    result: Result<(), Undelivered>,
    now: Timestamp,
) {
    let earlier_attempts = delivery.attempts as usize;
    delivery.attempts += 1;
    delivery.last_attempt_at = Some(now);
    delivery.next_attempt_at = None;
    delivery.held_until = None;
    let Err(Undelivered { reason, retry }) = result else {
        delivery.state = DeliveryState::Delivered;
        delivery.last_error = None;
        return;
    };

    let endpoint = &delivery.endpoint;
    let event = delivery.event;
    let seconds = BACK_OFF_SECONDS[earlier_attempts.min(BACK_OFF_SECONDS.len() - 1)];
    let jitter = rand::thread_rng().gen_range(1.0..1.2);
    let back_off = Duration::from_secs(seconds).mul_f64(jitter);
    // The journal rounds times down to the millisecond, which must not shorten a pause.
    let end_of = |pause: Duration| now + pause + Duration::from_millis(2);
    match retry {
        // A rate limit shows that the endpoint is back, so even an old backlog is not given up.
        Retry::After(pause) if earlier_attempts < 3 => {
            delivery.held_until = Some(end_of(pause));
            delivery.next_attempt_at = delivery.held_until;
        }
        _ if retry == Retry::Never || is_too_old(delivery, now) => {
            tracing::error!("gave up sending {event} to {endpoint}: {reason}");
            delivery.state = DeliveryState::GivenUp;
            delivery.last_error = Some(reason);
            return;
        }
        Retry::After(pause) => {
            delivery.held_until = Some(end_of(pause));
            delivery.next_attempt_at = delivery.held_until.max(Some(now + back_off));
        }
        _ => delivery.next_attempt_at = Some(now + back_off),
    }
    tracing::warn!("cannot send {event} to {endpoint} yet: {reason}");
    delivery.last_error = Some(reason);
}
