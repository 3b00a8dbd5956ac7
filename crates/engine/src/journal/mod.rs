//! The journal: one SQLite file that records every run, with its plan, steps, packages and events.
//!
//! [`Journal`] wraps the connection, and each submodule adds the methods for one group of tables.
//! The `.sql` files are the schema migrations, which `database.rs` applies in order. Users keep
//! their journal across upgrades, so a released migration never changes, and every stored form of a
//! run must stay readable.

mod actions;
mod attempts;
mod automation;
mod changes;
mod contents;
mod database;
mod mentions;
pub mod outbox;
mod rechecks;
mod releases;
mod reports;
mod requests;
mod runs;
mod snapshots;
mod steps;
mod stored;

pub use actions::{ActionRecord, ActionState};
pub use automation::Automation;
pub use changes::{ChangeQuery, ReleasedChange};
pub use database::Journal;
pub(crate) use rechecks::RecheckRecord;
pub use requests::Request;
pub use runs::Document;
pub use snapshots::SnapshotChange;
