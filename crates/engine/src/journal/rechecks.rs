//! The results of testing published releases against their distributions again.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use debwright_model::version::Version;
use debwright_model::{ProjectName, ReleaseId, TargetName};
use rusqlite::{OptionalExtension, params};
use serde::{Deserialize, Serialize};

use super::Journal;

/// What is known about one release on one target.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RecheckRecord {
    /// The fingerprint of the distribution when the release was last looked at.
    pub fingerprint: String,
    /// The versions of the distribution's packages with which the release was last tested.
    pub tested_with: Option<BTreeMap<String, String>>,
    /// The versions with which the release last worked.
    pub worked_with: Option<BTreeMap<String, String>>,
    /// The names of the checks that have failed in the last test. They have been reported.
    pub failed_checks: BTreeSet<String>,
    /// Why the last attempt could not test the release.
    pub error: Option<String>,
}

impl Journal {
    pub(crate) fn recheck_record(
        &self,
        release: &ReleaseId,
        target: &TargetName,
    ) -> Result<RecheckRecord> {
        let query = "SELECT body FROM rechecks WHERE project = ? AND version = ? AND target = ?";
        let key =
            params![release.project.as_str(), release.version.to_string(), target.to_string()];
        let mut query = self.db.prepare_cached(query)?;
        let body: Option<String> = query.query_row(key, |row| row.get(0)).optional()?;
        Ok(body.map(|body| serde_json::from_str(&body)).transpose()?.unwrap_or_default())
    }

    pub(crate) fn set_recheck_record(
        &self,
        release: &ReleaseId,
        target: &TargetName,
        record: &RecheckRecord,
    ) -> Result<()> {
        let ReleaseId { project, version } = release;
        let body = serde_json::to_string(record)?;
        self.write(
            "INSERT OR REPLACE INTO rechecks (project, version, target, body) VALUES (?, ?, ?, ?)",
            params![project.as_str(), version.to_string(), target.to_string(), body],
        )?;
        Ok(())
    }

    /// Deletes the records of all of a project's releases except these.
    pub(crate) fn keep_recheck_records(
        &self,
        project: &ProjectName,
        versions: &BTreeSet<&Version>,
    ) -> Result<()> {
        self.write(
            "DELETE FROM rechecks
             WHERE project = ? AND version NOT IN (SELECT value FROM json_each(?))",
            params![project.as_str(), serde_json::to_string(versions)?],
        )?;
        Ok(())
    }
}
