//! The local record of what the bucket's signed heads cannot show: which files no channel lists,
//! and since when.
//!
//! If the ledger is lost, the next sync lists the bucket, so the loss only delays deletions.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;
use debwright_base::fs;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::bucket::Bucket;
use crate::head::sha256;
use crate::settings::Settings;

/// The contents of `ledger.json`. Each bucket and prefix has its own ledger.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Ledger {
    #[serde(skip)]
    directory: PathBuf,
    /// Whether the bucket has been listed since this ledger was created.
    pub is_complete: bool,
    /// The hashes of the heads that the last sync wrote or was about to write. They identify those
    /// heads even if their signing key has been retired since.
    pub heads: BTreeSet<String>,
    /// The files that may be in the bucket although no head lists them, with the time since when
    /// they are unlisted. The time is `None` until the heads have been written.
    #[serde(rename = "loose")]
    pub unlisted: BTreeMap<String, Option<Timestamp>>,
}

impl Ledger {
    /// Reads the ledger. A missing or damaged ledger counts as empty.
    pub(crate) fn read(settings: &Settings, bucket: &Bucket) -> Self {
        let directory =
            settings.state.path().join("apt-s3").join(&sha256(bucket.identity().as_bytes())[..16]);
        let stored = std::fs::read(directory.join("ledger.json")).unwrap_or_default();
        Self { directory, ..serde_json::from_slice(&stored).unwrap_or_default() }
    }

    pub(crate) fn save(&self) -> Result<()> {
        fs::create_dir(&self.uploads(), 0o700)?;
        fs::write_atomic(&self.directory.join("ledger.json"), &serde_json::to_vec(self)?, 0o600)
    }

    /// Returns the directory that contains a record of each unfinished multipart upload.
    pub(crate) fn uploads(&self) -> PathBuf {
        self.directory.join("uploads")
    }
}
