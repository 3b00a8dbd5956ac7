//! Keeps a copy of the repository in an S3 bucket. The local repository remains authoritative.

mod ledger;
mod survey;
mod sync;
mod upload;

pub(crate) use sync::sync;
pub use sync::{SyncMode, check_bucket};
