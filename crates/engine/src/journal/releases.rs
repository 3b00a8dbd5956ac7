//! Queries the runs that have published a version, and their promotions and rollbacks.

use anyhow::Result;
use debwright_model::version::Version;
use debwright_model::{ProjectName, Report, Run, RunId};
use rusqlite::params;

use super::database::{Journal, parsed};

impl Journal {
    /// Adds the run to the table `releases`, whose trigger indexes its changes. Does nothing if the
    /// run has not published, or is already indexed.
    pub(super) fn index_release(&self, run: RunId) -> Result<()> {
        let query = "INSERT OR IGNORE INTO releases (run, project, version, channel)
                     SELECT * FROM published WHERE id = ?";
        self.write(query, [run])?;
        Ok(())
    }

    /// Whether the run has published a new version.
    pub fn is_release(&self, run: RunId) -> Result<bool> {
        Ok(self.db.prepare_cached("SELECT 1 FROM releases WHERE run = ?")?.exists([run])?)
    }

    pub(crate) fn has_runs(&self, project: &ProjectName) -> Result<bool> {
        let mut query = self.db.prepare_cached("SELECT 1 FROM runs WHERE project = ?")?;
        Ok(query.exists([project.as_str()])?)
    }

    /// Returns the versions with this build number and their runs, whether or not they were
    /// released.
    pub(crate) fn numbered(
        &self,
        project: &ProjectName,
        build: u64,
    ) -> Result<Vec<(RunId, Version)>> {
        let mut query = self.db.prepare_cached(
            "SELECT id, report ->> 'version' FROM runs WHERE project = ? AND reserved_build = ?
             AND report ->> 'version' IS NOT NULL",
        )?;
        let rows = query.query_map(params![project.as_str(), build.cast_signed()], |row| {
            Ok((row.get(0)?, parsed(row, 1)?))
        })?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    /// Returns the run that has reserved the project's highest build number.
    pub fn last_numbered(&self, project: &ProjectName) -> Result<Option<Report>> {
        let filter = "project = ? AND reserved_build IS NOT NULL
            ORDER BY reserved_build DESC, reserved_revision DESC LIMIT 1";
        Ok(self.reports(filter, [project.as_str()])?.pop())
    }

    /// Returns up to `limit` releases, newest first. If `before` is given, only older releases are
    /// returned.
    pub fn releases(
        &self,
        project: &ProjectName,
        before: Option<RunId>,
        limit: u32,
    ) -> Result<Vec<Report>> {
        let filter = "id IN (SELECT run FROM releases WHERE project = ? AND run < ?
                             ORDER BY run DESC LIMIT ?) ORDER BY id DESC";
        self.reports(filter, params![project.as_str(), before.unwrap_or(RunId::MAX), limit])
    }

    /// Returns the runs of all of the project's releases, oldest first.
    pub(crate) fn release_runs(&self, project: &ProjectName) -> Result<Vec<RunId>> {
        let mut query =
            self.db.prepare_cached("SELECT run FROM releases WHERE project = ? ORDER BY run")?;
        Ok(query.query_map([project.as_str()], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    /// Returns the promotions and rollbacks of a release, oldest first. Runs that changed nothing
    /// are omitted.
    pub(crate) fn operations_of(
        &self,
        project: &ProjectName,
        version: &Version,
    ) -> Result<Vec<Report>> {
        let filter =
            "id IN (SELECT id FROM runs INDEXED BY moves WHERE project = ? AND kind != 'release'
                             AND outcome != 'unchanged' AND report ->> 'version' = ?) ORDER BY id";
        self.reports(filter, params![project.as_str(), version.to_string()])
    }

    /// Returns the other promotions or rollbacks that belong to the same channel change as `run`.
    pub fn operations_in_group(&self, run: &Run) -> Result<Vec<Report>> {
        let filter = "id IN (SELECT id FROM runs INDEXED BY moves WHERE kind != 'release'
                             AND id != ? AND report ->> 'group' = ?) ORDER BY id";
        self.reports(filter, params![run.id, run.group])
    }
}
