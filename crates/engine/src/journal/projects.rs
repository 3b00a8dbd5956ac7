//! The state of a project apart from its runs: its pause and its schedule.

use anyhow::Result;
use debwright_model::ProjectName;
use jiff::Timestamp;
use rusqlite::{OptionalExtension, params};

use super::database::{Journal, parsed};

impl Journal {
    /// Returns the reason why the project's automatic releases are paused, or `None` if they are
    /// not.
    pub fn paused(&self, project: &ProjectName) -> Result<Option<String>> {
        let query = "SELECT paused FROM projects WHERE name = ?";
        Ok(self.db.query_row(query, [project.as_str()], |row| row.get(0)).optional()?.flatten())
    }

    /// Pauses the project's automatic releases with a reason, or resumes them for `None`.
    pub fn set_paused(&self, project: &ProjectName, reason: Option<&str>) -> Result<()> {
        let query = "INSERT INTO projects (name, paused) VALUES (?1, ?2)
                     ON CONFLICT DO UPDATE SET paused = ?2";
        self.db.execute(query, params![project.as_str(), reason])?;
        Ok(())
    }

    /// Records the project's schedule, and returns the time up to which its scheduled runs have
    /// been handled. A new or changed schedule starts at `now`.
    pub fn follow_schedule(
        &self,
        project: &ProjectName,
        schedule: &str,
        now: Timestamp,
    ) -> Result<Timestamp> {
        self.db.execute(
            "INSERT INTO projects (name, schedule, scheduled_until) VALUES (?1, ?2, ?3)
             ON CONFLICT DO UPDATE SET schedule = ?2, scheduled_until = ?3
             WHERE schedule IS NOT ?2",
            params![project.as_str(), schedule, now.to_string()],
        )?;
        let query = "SELECT scheduled_until FROM projects WHERE name = ?";
        Ok(self.db.query_row(query, [project.as_str()], |row| parsed(row, 0))?)
    }

    /// Forgets the project's schedule, so that any later schedule counts as new.
    pub fn forget_schedule(&self, project: &ProjectName) -> Result<()> {
        self.db.execute(
            "UPDATE projects SET schedule = NULL WHERE name = ? AND schedule IS NOT NULL",
            [project.as_str()],
        )?;
        Ok(())
    }

    /// Records that the project's scheduled runs up to `time` have been handled.
    pub(crate) fn set_scheduled_until(&self, project: &ProjectName, time: Timestamp) -> Result<()> {
        self.db.execute(
            "UPDATE projects SET scheduled_until = ? WHERE name = ?",
            params![time.to_string(), project.as_str()],
        )?;
        Ok(())
    }
}
