//! Records the contents of each release's packages.

use anyhow::{Context, Result};
use debwright_model::{Contents, ProjectName, Run, RunId};
use rusqlite::params;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use super::database::Journal;

impl Journal {
    /// Returns the project's releases that still have their files, but whose contents are not
    /// recorded.
    pub(crate) fn without_contents(&self, project: &ProjectName) -> Result<Vec<Run>> {
        let filter =
            "id IN (SELECT id FROM runs INDEXED BY runs_with_files WHERE project = ? AND NOT pruned
                             AND EXISTS (SELECT 1 FROM releases WHERE run = runs.id)
                             AND NOT EXISTS (SELECT 1 FROM contents WHERE run = runs.id))";
        self.select(filter, [project.as_str()])
    }

    /// Records the contents of a release's targets. Existing records are left unchanged.
    pub(crate) fn put_contents(&self, run: RunId, targets: &[Contents]) -> Result<()> {
        self.transaction(|| {
            for Contents { target, packages, exports, toolchain } in targets {
                let exports = self.put_shared(exports)?;
                let toolchain = self.put_shared(toolchain)?;
                let packages = serde_json::to_string(packages)?;
                self.db.execute(
                    "INSERT OR IGNORE INTO contents VALUES (?, ?, ?, ?, ?)",
                    params![run, target.to_string(), packages, exports, toolchain],
                )?;
            }
            Ok(())
        })
    }

    /// Returns the contents of each target of a release. The result is empty if they are not
    /// recorded.
    pub fn contents(&self, run: RunId) -> Result<Vec<Contents>> {
        let mut query = self.db.prepare_cached(
            "SELECT target, packages, exports, toolchain FROM contents
             WHERE run = ? ORDER BY target",
        )?;
        let rows = query.query_and_then([run], |row| {
            let (target, packages, exports, toolchain): (String, String, String, String) =
                row.try_into()?;
            anyhow::Ok(Contents {
                // The unnamed target is stored as an empty string.
                target: target.parse().unwrap_or_default(),
                packages: serde_json::from_str(&packages)?,
                exports: self.get_shared(&exports)?,
                toolchain: self.get_shared(&toolchain)?,
            })
        })?;
        rows.collect::<Result<_>>()
            .with_context(|| format!("the contents of run {run} in the journal are damaged"))
    }

    /// Stores a value in the table `shared` unless it is already there, and returns its hash.
    fn put_shared(&self, value: &impl Serialize) -> Result<String> {
        let json = serde_json::to_vec(value)?;
        let sha256 = hex::encode(Sha256::digest(&json));
        if !self.db.prepare_cached("SELECT 1 FROM shared WHERE sha256 = ?")?.exists([&sha256])? {
            let body = zstd::bulk::compress(&json, zstd::DEFAULT_COMPRESSION_LEVEL)?;
            self.db.execute("INSERT INTO shared VALUES (?, ?)", params![sha256, body])?;
        }
        Ok(sha256)
    }

    fn get_shared<T: DeserializeOwned>(&self, sha256: &str) -> Result<T> {
        let query = "SELECT body FROM shared WHERE sha256 = ?";
        let body: Vec<u8> = self.db.query_row(query, [sha256], |row| row.get(0))?;
        Ok(serde_json::from_slice(&zstd::decode_all(&body[..])?)?)
    }
}
