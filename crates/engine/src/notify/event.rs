//! An event, and its form as the body of a json webhook, which is also how the outbox stores it.

use anyhow::Result;
use debwright_base::text;
use debwright_model::config::notify::EventType;
use debwright_model::notes::Notes;
use debwright_model::{ProjectName, Report};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::attempt::{Retry, Undelivered};

const MAX_BODY: usize = 256 << 10;
/// Ever tighter limits on the items of a list and the bytes of a text. The last fits any event.
const CUTS: [(usize, usize); 5] = [(500, 8192), (200, 2048), (50, 1024), (10, 512), (2, 512)];

#[derive(Serialize, Deserialize)]
pub struct Event {
    #[serde(rename = "type")]
    pub kind: EventType,
    pub timestamp: Timestamp,
    pub data: Data,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum Data {
    Run(Box<Run>),
    Missed { project: ProjectName, first: Timestamp, last: Timestamp, count: u64 },
    Key { fingerprint: String, expires_at: Timestamp, expired: bool },
    Test { endpoint: String },
}

#[derive(Serialize, Deserialize)]
pub struct Run {
    #[serde(flatten)]
    pub report: Report,
    pub notes: Option<Notes>,
    /// The run's page.
    pub url: Option<String>,
    /// Whether the release before this one failed and this one did not.
    pub recovered: bool,
}

/// A new id for an event.
pub fn new_id() -> String {
    format!("msg_{}", hex::encode(rand::random::<[u8; 16]>()))
}

impl Event {
    pub fn body(&self) -> Result<String> {
        let mut value = serde_json::to_value(self)?;
        let mut body = value.to_string();
        for (items, bytes) in CUTS {
            if body.len() < MAX_BODY {
                break;
            }
            shrink(&mut value, items, bytes);
            body = value.to_string();
        }
        Ok(body)
    }
}

/// Cuts every text and list. What a list `x` loses is added to a field `more_x` beside it.
fn shrink(value: &mut Value, items: usize, bytes: usize) {
    match value {
        Value::String(text) => *text = text::cut(text, bytes),
        Value::Array(list) => list.iter_mut().for_each(|item| shrink(item, items, bytes)),
        Value::Object(fields) => {
            let mut lost = Vec::new();
            for (name, field) in fields.iter_mut() {
                if let Value::Array(list) = field
                    && list.len() > items
                {
                    let excess = list.len() - items;
                    // A log's last lines are the ones that matter.
                    list.drain(if name == "log_tail" { 0..excess } else { items..list.len() });
                    lost.push((format!("more_{name}"), excess as u64));
                }
                shrink(field, items, bytes);
            }
            for (name, excess) in lost {
                let before = fields.get(&name).and_then(Value::as_u64).unwrap_or(0);
                fields.insert(name, (before + excess).into());
            }
        }
        _ => {}
    }
}

pub fn read_stored(body: &str) -> Result<Event, Undelivered> {
    serde_json::from_str(body).map_err(|error| {
        Undelivered::new(Retry::Never, &format!("the event in the journal is damaged: {error}"))
    })
}
