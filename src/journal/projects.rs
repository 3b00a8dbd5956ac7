//! What the journal knows of a project beside its runs.

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::{OptionalExtension, params};

use super::{Journal, parsed};
use crate::config::ProjectName;

impl Journal {
    /// Why the project's automatic releases are paused, if they are.
    pub fn paused(&self, project: &ProjectName) -> Result<Option<String>> {
        let query = "SELECT paused FROM projects WHERE name = ?";
        Ok(self.db.query_row(query, [project.as_str()], |row| row.get(0)).optional()?.flatten())
    }

    pub fn set_paused(&self, project: &ProjectName, reason: Option<&str>) -> Result<()> {
        let query = "INSERT INTO projects (name, paused) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET paused = ?2";
        self.db.execute(query, params![project.as_str(), reason])?;
        Ok(())
    }

    /// Every firing of the schedule up to this time has been dealt with.
    pub fn scheduled_until(&self, project: &ProjectName) -> Result<Option<Timestamp>> {
        let query =
            "SELECT scheduled_until FROM projects WHERE name = ? AND scheduled_until IS NOT NULL";
        Ok(self.db.query_row(query, [project.as_str()], |row| parsed(row, 0)).optional()?)
    }

    pub fn set_scheduled_until(
        &self,
        project: &ProjectName,
        time: Option<Timestamp>,
    ) -> Result<()> {
        let query = "INSERT INTO projects (name, scheduled_until) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET scheduled_until = ?2";
        self.db.execute(query, params![project.as_str(), time.map(|time| time.to_string())])?;
        Ok(())
    }
}
