//! The repository's copy in a bucket. The local one stays the record.

mod ledger;
mod survey;
mod sync;
mod upload;

pub use sync::{SyncMode, sync, try_bucket};
