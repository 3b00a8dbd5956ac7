//! What each release's packages held.

use anyhow::{Context, Result};
use debwright_model::{Contents, ProjectName, Run, RunId};
use rusqlite::params;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use super::database::Journal;

impl Journal {
    /// The project's releases that still have their files, and no contents on record.
    pub fn without_contents(&self, project: &ProjectName) -> Result<Vec<Run>> {
        let filter =
            "id IN (SELECT id FROM runs INDEXED BY runs_with_files WHERE project = ? AND NOT pruned
                             AND EXISTS (SELECT 1 FROM releases WHERE run = runs.id)
                             AND NOT EXISTS (SELECT 1 FROM contents WHERE run = runs.id))";
        self.select(filter, [project.as_str()])
    }

    pub fn put_contents(&self, run: RunId, all: &[Contents]) -> Result<()> {
        self.transaction(|| {
            for Contents { target, packages, exports, toolchain } in all {
                let (exports, toolchain) = (self.share(exports)?, self.share(toolchain)?);
                let packages = serde_json::to_string(packages)?;
                self.db.execute(
                    "INSERT OR IGNORE INTO contents VALUES (?, ?, ?, ?, ?)",
                    params![run, target.to_string(), packages, exports, toolchain],
                )?;
            }
            Ok(())
        })
    }

    /// Empty if they are not on record.
    pub fn contents(&self, run: RunId) -> Result<Vec<Contents>> {
        let mut query = self.db.prepare_cached(
            "SELECT target, packages, exports, toolchain FROM contents WHERE run = ? ORDER BY target",
        )?;
        let rows = query.query_and_then([run], |row| {
            let (target, packages, exports, toolchain): (String, String, String, String) =
                row.try_into()?;
            anyhow::Ok(Contents {
                // The unnamed target's is empty.
                target: target.parse().unwrap_or_default(),
                packages: serde_json::from_str(&packages)?,
                exports: self.shared(&exports)?,
                toolchain: self.shared(&toolchain)?,
            })
        })?;
        rows.collect::<Result<_>>()
            .with_context(|| format!("the contents of run {run} in the journal are damaged"))
    }

    /// Stores the value unless it is there, and returns its name.
    fn share(&self, value: &impl Serialize) -> Result<String> {
        let json = serde_json::to_vec(value)?;
        let name = hex::encode(Sha256::digest(&json));
        if !self.db.prepare_cached("SELECT 1 FROM shared WHERE sha256 = ?")?.exists([&name])? {
            let body = zstd::bulk::compress(&json, zstd::DEFAULT_COMPRESSION_LEVEL)?;
            self.db.execute("INSERT INTO shared VALUES (?, ?)", params![name, body])?;
        }
        Ok(name)
    }

    fn shared<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let query = "SELECT body FROM shared WHERE sha256 = ?";
        let body: Vec<u8> = self.db.query_row(query, [name], |row| row.get(0))?;
        Ok(serde_json::from_slice(&zstd::decode_all(&body[..])?)?)
    }
}
