//! One endpoint's queue: deliveries in order, one process at a time, and when to try again.

use std::time::{Duration, Instant};

use anyhow::Result;
use debwright_base::clock::now;
use debwright_base::lock::Lock;
use debwright_base::stop::Stop;
use debwright_model::config::StateDir;
use jiff::{SignedDuration, Timestamp};
use rand::Rng;

use super::attempt::{Retry, Sent, Undelivered};
use super::endpoint::Endpoint;
use crate::journal::Journal;
use crate::journal::outbox::{Delivery, DeliveryState};

/// Seconds after the first failed attempt, the second, and so on. The last one repeats.
const BACK_OFF: [u64; 6] = [5, 30, 120, 600, 1800, 3600];
/// A delivery that fails at this age is given up. It outlasts a weekend.
const PATIENCE: SignedDuration = SignedDuration::from_hours(72);
/// A command sits out a pause of up to this length that a server asks for.
const SHORT_PAUSE: Duration = Duration::from_secs(10);

/// Which deliveries get an attempt.
#[derive(Clone, Copy)]
pub enum Pace {
    /// Those whose time has come.
    Due,
    /// Each one once, whatever its back-off, unless it has had an attempt since `since`.
    Once {
        since: Timestamp,
        /// No attempt starts after this. Without it, the operator has asked for the attempts, and
        /// no long pause that a server wants holds them up.
        deadline: Option<Instant>,
    },
}

/// Delivers until the queue is empty or its first delivery has to wait.
pub fn drain(state: &StateDir, endpoint: &Endpoint, pace: Pace, stop: &Stop) -> Result<()> {
    // An address may hold a slash.
    let lock = state.lock(&format!("endpoint-{}", endpoint.name.replace('/', "%")));
    let _alone = Lock::acquire(&lock, stop, || {})?;
    let journal = Journal::open(state)?;
    while let Some(mut delivery) =
        journal.queue_heads()?.into_iter().find(|head| head.endpoint == endpoint.name)
    {
        let wait = match pace {
            Pace::Due if until_due(&delivery, now()).is_zero() => Duration::ZERO,
            Pace::Due => break,
            Pace::Once { deadline: Some(end), .. } if Instant::now() >= end => break,
            Pace::Once { since, deadline } => {
                let tried = delivery.last_attempt_at.is_some_and(|at| since < at && at <= now());
                let left = |end| until(end, now()).min(until_due(&delivery, now()));
                match delivery.held_until.map(left) {
                    Some(pause) if pause <= SHORT_PAUSE => pause,
                    _ if tried => break,
                    Some(_) if deadline.is_some() => break,
                    _ => Duration::ZERO,
                }
            }
        };
        stop.sleep(wait)?;
        let was_held = delivery.held_until.is_some();
        let result = endpoint.send(&delivery.id, &journal.event_body(&delivery)?);
        debwright_base::fault::point("event-sent");
        record(&journal, endpoint, &mut delivery, result)?;
        // Only a first, short pause earns another attempt in this pass.
        let short = delivery.held_until.is_some_and(|end| until(end, now()) <= SHORT_PAUSE);
        if delivery.state == DeliveryState::Waiting && (was_held || !short) {
            break;
        }
    }
    Ok(())
}

/// A recipient who was missed gets a delivery and a queue of their own. So the others get no second
/// copy, and their next mail does not wait.
fn record(
    journal: &Journal,
    endpoint: &Endpoint,
    delivery: &mut Delivery,
    result: Result<Sent, Undelivered>,
) -> Result<()> {
    journal.transaction(|| {
        match result {
            Err(undelivered) => settle(delivery, Err(undelivered), now()),
            Ok(sent) => {
                for (address, why) in sent.missed {
                    let mut own =
                        journal.copy_delivery(delivery, &endpoint.for_recipient(&address).name)?;
                    settle(&mut own, Err(why), now());
                    journal.update_delivery(&own)?;
                }
                settle(delivery, Ok(()), now());
            }
        }
        journal.update_delivery(delivery)
    })
}

/// Gives up what has waited too long for an endpoint that the config no longer has. Until then the
/// name may come back, or belong to another config with the same state directory.
pub fn expire_orphans(journal: &Journal, endpoints: &[Endpoint]) -> Result<()> {
    let expired = |head: &Delivery| {
        is_too_old(head, now()) && endpoints.iter().all(|known| known.name != head.endpoint)
    };
    while let Some(mut orphan) = journal.queue_heads()?.into_iter().find(expired) {
        settle(&mut orphan, Err(Undelivered::new(Retry::Never, ORPHANED)), now());
        journal.update_delivery(&orphan)?;
    }
    Ok(())
}

pub const ORPHANED: &str = "the config has no endpoint of this name";

/// How long the delivery still has to wait.
pub fn until_due(delivery: &Delivery, now: Timestamp) -> Duration {
    match (delivery.last_attempt_at, delivery.next_attempt_at) {
        // If the last attempt lies ahead, the clock was put back and the times mean nothing.
        (Some(last), Some(next)) if last <= now => until(next, now),
        _ => Duration::ZERO,
    }
}

fn until(end: Timestamp, now: Timestamp) -> Duration {
    end.duration_since(now).try_into().unwrap_or_default()
}

fn is_too_old(delivery: &Delivery, now: Timestamp) -> bool {
    now.duration_since(delivery.created_at) >= PATIENCE
}

/// Notes how an attempt ended, and what comes next.
pub fn settle(delivery: &mut Delivery, result: Result<(), Undelivered>, now: Timestamp) {
    let earlier_attempts = delivery.attempts as usize;
    delivery.attempts += 1;
    delivery.last_attempt_at = Some(now);
    (delivery.next_attempt_at, delivery.held_until) = (None, None);
    let Err(Undelivered { reason, retry }) = result else {
        (delivery.state, delivery.last_error) = (DeliveryState::Delivered, None);
        return;
    };
    let (endpoint, event) = (&delivery.endpoint, delivery.event);
    let back_off = Duration::from_secs(BACK_OFF[earlier_attempts.min(BACK_OFF.len() - 1)])
        .mul_f64(rand::thread_rng().gen_range(1.0..1.2));
    match retry {
        // A rate limit on an old backlog shows that the endpoint is back.
        Retry::After(pause) if earlier_attempts < 3 => {
            // The journal rounds times down to the millisecond.
            delivery.held_until = Some(now + pause + Duration::from_millis(2));
            delivery.next_attempt_at = delivery.held_until;
        }
        _ if retry == Retry::Never || is_too_old(delivery, now) => {
            tracing::error!("gave up sending {event} to {endpoint}: {reason}");
            (delivery.state, delivery.last_error) = (DeliveryState::GivenUp, Some(reason));
            return;
        }
        Retry::After(pause) => {
            delivery.held_until = Some(now + pause + Duration::from_millis(2));
            delivery.next_attempt_at = delivery.held_until.max(Some(now + back_off));
        }
        _ => delivery.next_attempt_at = Some(now + back_off),
    }
    tracing::warn!("cannot send {event} to {endpoint} yet: {reason}");
    delivery.last_error = Some(reason);
}
