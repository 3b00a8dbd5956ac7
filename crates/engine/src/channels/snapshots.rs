//! Creates and deletes snapshots, and records that in the history and the events.

use anyhow::Result;
use debwright_base::clock::now;
use debwright_base::fault;
use debwright_model::Channel;
use debwright_model::config::Config;
use debwright_repository::{Repositories, Snapshot};
use jiff::Timestamp;

use crate::journal::{Journal, SnapshotChange};
use crate::notify;
use crate::session::Session;

/// Stands for the user of a command that has left no record.
pub const UNKNOWN_CALLER: &str = "unknown";

pub fn create(
    session: Session,
    name: &Channel,
    channel: &Channel,
    at: Option<Timestamp>,
) -> Result<Snapshot> {
    record_changes(session.config, UNKNOWN_CALLER)?;
    let snapshot = session.writer().create_snapshot(name, channel, at)?;
    fault::point("snapshot-created");
    record_changes(session.config, session.caller)?;
    Ok(snapshot)
}

pub fn delete(session: Session, name: &Channel) -> Result<Snapshot> {
    record_changes(session.config, UNKNOWN_CALLER)?;
    let snapshot = session.writer().delete_snapshot(name)?;
    fault::point("snapshot-deleted");
    record_changes(session.config, session.caller)?;
    Ok(snapshot)
}

/// Records and announces each creation and deletion that the repository has and the journal lacks.
/// This makes up for a command that was killed between the two.
pub fn record_changes(config: &Config, by: &str) -> Result<()> {
    let repositories = Repositories::new(config);
    let deleted = repositories.deleted_snapshots()?;
    let mut changes: Vec<_> =
        repositories.snapshots()?.into_iter().map(|snapshot| (snapshot, false)).collect();
    changes.extend(
        deleted.into_iter().flat_map(|snapshot| [(snapshot.clone(), false), (snapshot, true)]),
    );
    if changes.is_empty() {
        return Ok(());
    }
    changes.sort_by_key(|(snapshot, deleted)| (snapshot.created_at, *deleted));

    let journal = Journal::open(&config.state)?;
    journal.transaction(|| {
        for (snapshot, deleted) in changes {
            let change =
                SnapshotChange { snapshot, deleted, by: by.to_owned(), recorded_at: now() };
            if journal.add_snapshot_change(&change)? {
                notify::record_snapshot(&journal, config, &change)?;
            }
        }
        Ok(())
    })
}
