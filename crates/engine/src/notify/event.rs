//! Events and their JSON form, which the outbox stores and a JSON webhook receives.

use anyhow::Result;
use debwright_base::text;
use debwright_model::config::notify::EventType;
use debwright_model::config::source::Branch;
use debwright_model::notes::Notes;
use debwright_model::{ProjectName, Report};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::attempt::{Retry, Undelivered};
use crate::journal::SnapshotChange;
use crate::recheck::Rechecked;

const MAX_BODY_SIZE: usize = 256 << 10;
/// Ever tighter limits on the items of a list and the bytes of a text. With the last pair, any
/// event fits.
const SHRINK_LIMITS: [(usize, usize); 5] =
    [(500, 8192), (200, 2048), (50, 1024), (10, 512), (2, 512)];

/// Something that has happened and that endpoints are notified of.
#[derive(Serialize, Deserialize)]
pub(crate) struct Event {
    #[serde(rename = "type")]
    pub kind: EventType,
    pub timestamp: Timestamp,
    pub data: Data,
}

/// The subject of an event: a run, a snapshot, a broken release, missed scheduled runs, a signing
/// key or a test message.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Data {
    Run(Box<Run>),
    Snapshot(SnapshotChange),
    Broken(Rechecked),
    Missed {
        project: ProjectName,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        branch: Option<Branch>,
        first: Timestamp,
        last: Timestamp,
        count: u64,
    },
    Key {
        fingerprint: String,
        expires_at: Timestamp,
        expired: bool,
    },
    Test {
        endpoint: String,
    },
}

/// The data of an event about a run.
#[derive(Serialize, Deserialize)]
pub(crate) struct Run {
    #[serde(flatten)]
    pub report: Report,
    pub notes: Option<Notes>,
    /// The URL of the run's page.
    pub url: Option<String>,
    /// Whether this release has succeeded after the previous release failed.
    pub recovered: bool,
}

/// Generates a random id for an event.
pub(crate) fn new_id() -> String {
    format!("msg_{}", hex::encode(rand::random::<[u8; 16]>()))
}

impl Event {
    /// Serialises the event as JSON, shortened if necessary to fit the size limit.
    pub(crate) fn body(&self) -> Result<String> {
        let mut value = serde_json::to_value(self)?;
        let mut body = value.to_string();
        for (max_items, max_bytes) in SHRINK_LIMITS {
            if body.len() < MAX_BODY_SIZE {
                break;
            }
            shrink(&mut value, max_items, max_bytes);
            body = value.to_string();
        }
        Ok(body)
    }
}

/// Shortens every text and list. The number of items that a list `x` loses is added to the field
/// `more_x` beside it.
fn shrink(value: &mut Value, max_items: usize, max_bytes: usize) {
    match value {
        Value::String(text) => *text = text::cut(text, max_bytes),
        Value::Array(list) => {
            for item in list {
                shrink(item, max_items, max_bytes);
            }
        }
        Value::Object(fields) => {
            let mut dropped = Vec::new();
            for (name, field) in fields.iter_mut() {
                if let Value::Array(list) = field
                    && list.len() > max_items
                {
                    let excess = list.len() - max_items;
                    if name == "log_tail" {
                        // The end of a log matters most.
                        list.drain(..excess);
                    } else {
                        list.truncate(max_items);
                    }
                    dropped.push((format!("more_{name}"), excess as u64));
                }
                shrink(field, max_items, max_bytes);
            }
            for (name, excess) in dropped {
                let before = fields.get(&name).and_then(Value::as_u64).unwrap_or(0);
                fields.insert(name, (before + excess).into());
            }
        }
        _ => {}
    }
}

/// Parses a stored body. A damaged body is a permanent failure.
pub(crate) fn read_stored(body: &str) -> Result<Event, Undelivered> {
    serde_json::from_str(body).map_err(|error| {
        Undelivered::new(Retry::Never, &format!("the event in the journal is damaged: {error}"))
    })
}
