//! The record of created and deleted snapshots.

use anyhow::Result;
use debwright_repository::Snapshot;
use jiff::Timestamp;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::Journal;

/// The creation or the deletion of a snapshot.
#[derive(Clone, Serialize, Deserialize)]
pub struct SnapshotChange {
    #[serde(flatten)]
    pub snapshot: Snapshot,
    pub deleted: bool,
    /// Who has given the command.
    pub by: String,
    pub recorded_at: Timestamp,
}

impl Journal {
    /// Stores a change, and returns whether it is new.
    pub(crate) fn add_snapshot_change(&self, change: &SnapshotChange) -> Result<bool> {
        let Snapshot { name, created_at, .. } = &change.snapshot;
        let query = "INSERT OR IGNORE INTO snapshot_changes (name, created_at, is_deletion, body)
                     VALUES (?, ?, ?, ?)";
        let body = serde_json::to_string(change)?;
        Ok(self
            .write(query, params![name.as_str(), created_at.to_string(), change.deleted, body])?
            > 0)
    }

    /// Returns all changes, newest first.
    pub(crate) fn snapshot_changes(&self) -> Result<Vec<SnapshotChange>> {
        let mut query =
            self.db.prepare_cached("SELECT body FROM snapshot_changes ORDER BY id DESC")?;
        let rows =
            query.query_and_then([], |row| Ok(serde_json::from_str(&row.get::<_, String>(0)?)?))?;
        rows.collect()
    }
}
