//! What the bucket's signed heads cannot tell: which of its files no channel lists, and since when.
//! Without it, the next sync lists the bucket, so losing it only delays deletions.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;
use debwright_base::fs;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::bucket::Bucket;
use crate::head::sha256;
use crate::settings::Settings;

#[derive(Default, Serialize, Deserialize)]
pub struct Ledger {
    #[serde(skip)]
    directory: PathBuf,
    /// Whether the bucket has been looked through since this was begun.
    pub is_complete: bool,
    /// The hashes of the heads that we last wrote or were about to. Their key may be retired since.
    pub heads: BTreeSet<String>,
    /// The files that may be there unlisted. The time is unknown until the heads are written.
    pub loose: BTreeMap<String, Option<Timestamp>>,
}

impl Ledger {
    pub fn read(settings: &Settings, bucket: &Bucket) -> Self {
        let directory =
            settings.state.path().join("apt-s3").join(&sha256(bucket.identity().as_bytes())[..16]);
        let stored = std::fs::read(directory.join("ledger.json")).unwrap_or_default();
        Self { directory, ..serde_json::from_slice(&stored).unwrap_or_default() }
    }

    pub fn save(&self) -> Result<()> {
        fs::create_dir(&self.uploads(), 0o700)?;
        fs::write_atomic(&self.directory.join("ledger.json"), &serde_json::to_vec(self)?, 0o600)
    }

    /// Has a note for each upload in parts that is not complete.
    pub fn uploads(&self) -> PathBuf {
        self.directory.join("uploads")
    }
}
