//! The outbox, which stores events and tracks their delivery to notification endpoints.

use anyhow::Result;
use debwright_base::choice;
use debwright_base::clock::now;
use debwright_model::config::notify::EventType;
use debwright_model::{ReleaseLine, RunId};
use jiff::{SignedDuration, Timestamp};
use rusqlite::{OptionalExtension, Params, Row, params};
use serde::{Deserialize, Serialize};

use super::database::{Journal, parsed};

/// How long the summary counts a delivery that was given up.
const GIVEN_UP_SHOWN: SignedDuration = SignedDuration::from_hours(7 * 24);

choice!(DeliveryState { Waiting = "waiting", Delivered = "delivered", GivenUp = "given_up" });

/// An event to be stored.
pub struct NewEvent<'a> {
    pub id: &'a str,
    pub kind: EventType,
    pub at: Timestamp,
    pub line: Option<&'a ReleaseLine>,
    pub run: Option<RunId>,
    /// A key that is equal for events that repeat the same information.
    pub topic: Option<&'a str>,
    /// Whether the line's releases succeed, or `None` if the event does not show that.
    pub healthy: Option<bool>,
    pub body: Option<&'a str>,
}

/// The delivery of one event to one endpoint.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Delivery {
    /// The id of the row in the table `deliveries`.
    #[serde(skip)]
    pub row: i64,
    /// The event's id, as the receiver sees it.
    pub id: String,
    pub endpoint: String,
    pub event: EventType,
    pub project: Option<String>,
    pub run: Option<RunId>,
    pub state: DeliveryState,
    pub attempts: u32,
    pub created_at: Timestamp,
    pub last_attempt_at: Option<Timestamp>,
    pub next_attempt_at: Option<Timestamp>,
    /// The end of a pause that the server has requested.
    #[serde(skip)]
    pub held_until: Option<Timestamp>,
    pub last_error: Option<String>,
}

/// The counts of deliveries that have not succeeded.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct OutboxSummary {
    pub waiting: u32,
    /// The number of deliveries that were given up in the last seven days.
    pub given_up: u32,
    pub oldest_waiting: Option<Timestamp>,
}

impl Journal {
    /// Stores an event, and queues it for these endpoints.
    pub(crate) fn add_event(&self, event: &NewEvent, endpoints: &[&str]) -> Result<()> {
        self.transaction(|| {
            self.db.execute(
                "INSERT INTO events (public_id, type, at, project, run, topic, healthy, body)
                 VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                params![
                    event.id,
                    event.kind.as_str(),
                    event.at.as_millisecond(),
                    event.line.map(ReleaseLine::key),
                    event.run,
                    event.topic,
                    event.healthy,
                    event.body
                ],
            )?;
            let row = self.db.last_insert_rowid();
            for endpoint in endpoints {
                let query = "INSERT INTO deliveries (event, endpoint) VALUES (?, ?)";
                self.db.execute(query, params![row, endpoint])?;
            }
            Ok(())
        })
    }

    /// Whether the latest event that reports the line's health is a failure.
    pub fn is_failing(&self, line: &ReleaseLine) -> Result<bool> {
        Ok(self.last_with_health(line, false)? > self.last_with_health(line, true)?)
    }

    /// Returns the id of the line's latest event with this health, or 0 if there is none.
    fn last_with_health(&self, line: &ReleaseLine, healthy: bool) -> Result<i64> {
        let query = "SELECT coalesce(max(id), 0) FROM events WHERE project = ? AND healthy = ?";
        Ok(self.db.query_row(query, params![line.key(), healthy], |row| row.get(0))?)
    }

    /// Returns the time of the latest event on this topic.
    pub(crate) fn last_event_on(&self, topic: &str) -> Result<Option<Timestamp>> {
        let query = "SELECT at FROM events WHERE topic = ? ORDER BY id DESC LIMIT 1";
        Ok(self.db.query_row(query, [topic], |row| timestamp(row, 0)).optional()?.flatten())
    }

    /// Returns the time of the latest event on this topic that was delivered to the endpoint or is
    /// queued for it. Only events since the line's last success count.
    pub(crate) fn last_notified(
        &self,
        endpoint: &str,
        line: &ReleaseLine,
        topic: &str,
    ) -> Result<Option<Timestamp>> {
        let query = "SELECT at FROM events e JOIN deliveries d ON d.event = e.id
                     WHERE topic = ? AND e.id > ? AND endpoint = ? AND state != 'given_up'
                     ORDER BY e.id DESC LIMIT 1";
        let values = params![topic, self.last_with_health(line, true)?, endpoint];
        Ok(self.db.query_row(query, values, |row| timestamp(row, 0)).optional()?.flatten())
    }

    /// Returns the run's deliveries, oldest first.
    pub fn deliveries(&self, run: RunId) -> Result<Vec<Delivery>> {
        self.select_deliveries("run = ? ORDER BY d.id", [run])
    }

    /// Returns the newest `limit` deliveries and all deliveries that the summary counts, oldest
    /// first.
    pub fn recent_deliveries(&self, limit: u32) -> Result<Vec<Delivery>> {
        self.select_deliveries(
            "d.id IN (SELECT id FROM deliveries WHERE state = 'waiting'
                      UNION SELECT id FROM deliveries WHERE state = 'given_up' AND tried_at > ?
                      UNION SELECT id FROM (SELECT id FROM deliveries ORDER BY id DESC LIMIT ?))
             ORDER BY d.id",
            params![given_up_since(), limit],
        )
    }

    /// Returns the first waiting delivery of each endpoint.
    pub(crate) fn queue_heads(&self) -> Result<Vec<Delivery>> {
        let first = "SELECT min(id) FROM deliveries WHERE state = 'waiting' GROUP BY endpoint";
        self.select_deliveries(&format!("d.id IN ({first}) ORDER BY endpoint"), [])
    }

    /// Returns how many deliveries are waiting for the endpoint.
    pub(crate) fn queue_length(&self, endpoint: &str) -> Result<u32> {
        let query = "SELECT count(*) FROM deliveries WHERE state = 'waiting' AND endpoint = ?";
        Ok(self.db.query_row(query, [endpoint], |row| row.get(0))?)
    }

    /// Returns the deliveries in this state whose last attempt ended at or after `since`, oldest
    /// first.
    pub(crate) fn attempted_since(
        &self,
        state: DeliveryState,
        since: Timestamp,
    ) -> Result<Vec<Delivery>> {
        let values = params![state.as_str(), since.as_millisecond()];
        self.select_deliveries("state = ? AND tried_at >= ? ORDER BY d.id", values)
    }

    pub(crate) fn event_body(&self, delivery: &Delivery) -> Result<String> {
        let query = "SELECT body FROM events e JOIN deliveries d ON d.event = e.id WHERE d.id = ?";
        Ok(self.db.query_row(query, [delivery.row], |row| row.get(0))?)
    }

    /// Queues the same event for another endpoint.
    pub(crate) fn copy_delivery(&self, delivery: &Delivery, endpoint: &str) -> Result<Delivery> {
        let query =
            "INSERT INTO deliveries (event, endpoint) SELECT event, ? FROM deliveries WHERE id = ?";
        self.db.execute(query, params![endpoint, delivery.row])?;
        Ok(Delivery {
            row: self.db.last_insert_rowid(),
            endpoint: endpoint.to_owned(),
            ..delivery.clone()
        })
    }

    /// Stores the state of a delivery after an attempt.
    pub(crate) fn update_delivery(&self, delivery: &Delivery) -> Result<()> {
        let millis = |time: Option<Timestamp>| time.map(Timestamp::as_millisecond);
        self.db.execute(
            "UPDATE deliveries
             SET state = ?, attempts = ?, tried_at = ?, due_at = ?, held_until = ?, last_error = ?
             WHERE id = ?",
            params![
                delivery.state.as_str(),
                delivery.attempts,
                millis(delivery.last_attempt_at),
                millis(delivery.next_attempt_at),
                millis(delivery.held_until),
                delivery.last_error,
                delivery.row
            ],
        )?;
        Ok(())
    }

    pub(crate) fn outbox_summary(&self) -> Result<OutboxSummary> {
        let query = "SELECT count(*), min(at),
                    (SELECT count(*) FROM deliveries WHERE state = 'given_up' AND tried_at > ?)
             FROM deliveries d JOIN events e ON e.id = d.event WHERE state = 'waiting'";
        Ok(self.db.query_row(query, [given_up_since()], |row| {
            Ok(OutboxSummary {
                waiting: row.get(0)?,
                oldest_waiting: timestamp(row, 1)?,
                given_up: row.get(2)?,
            })
        })?)
    }

    /// Deletes the event bodies of this run that no delivery is waiting for.
    ///
    /// The same applies to events that no other call would reach: those without a run, and those
    /// that were still waiting when their run was pruned.
    pub(crate) fn prune_events(&self, run: RunId) -> Result<()> {
        // An UPDATE would leave each row alone on a page that SQLite never fills again.
        self.db.execute(
            "REPLACE INTO events
             SELECT id, public_id, type, at, project, run, topic, healthy, NULL FROM events
             WHERE body IS NOT NULL
               AND coalesce((SELECT pruned OR id = ? FROM runs WHERE id = events.run), 1)
               AND id NOT IN (SELECT event FROM deliveries WHERE state = 'waiting')",
            [run],
        )?;
        Ok(())
    }

    fn select_deliveries(&self, filter: &str, values: impl Params) -> Result<Vec<Delivery>> {
        let mut query = self.db.prepare_cached(&format!(
            "SELECT d.id, public_id, endpoint, type, project, run, state, attempts, at, tried_at,
                    due_at, held_until, last_error
             FROM deliveries d JOIN events e ON e.id = d.event WHERE {filter}"
        ))?;
        let rows = query.query_map(values, |row| {
            Ok(Delivery {
                row: row.get(0)?,
                id: row.get(1)?,
                endpoint: row.get(2)?,
                event: parsed(row, 3)?,
                project: row
                    .get::<_, Option<String>>(4)?
                    .map(|key| ReleaseLine::project_in(&key).to_owned()),
                run: row.get(5)?,
                state: parsed(row, 6)?,
                attempts: row.get(7)?,
                created_at: timestamp(row, 8)?.unwrap_or_default(),
                last_attempt_at: timestamp(row, 9)?,
                next_attempt_at: timestamp(row, 10)?,
                held_until: timestamp(row, 11)?,
                last_error: row.get(12)?,
            })
        })?;
        Ok(rows.collect::<Result<_, _>>()?)
    }
}

/// Returns the earliest time, in Unix milliseconds, at which a given-up delivery still counts.
fn given_up_since() -> i64 {
    (now() - GIVEN_UP_SHOWN).as_millisecond()
}

/// Reads a column of Unix milliseconds that may be NULL.
fn timestamp(row: &Row, index: usize) -> rusqlite::Result<Option<Timestamp>> {
    let read = |millis| {
        Timestamp::from_millisecond(millis)
            .map_err(|_| rusqlite::Error::IntegralValueOutOfRange(index, millis))
    };
    row.get::<_, Option<i64>>(index)?.map(read).transpose()
}
