//! The repository's copy in a bucket. The local one stays the record.

mod ledger;
mod survey;
mod sync;
mod upload;

pub use sync::{Care, sync, try_bucket};
