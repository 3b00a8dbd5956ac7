//! Queries the runs that have published a version, and their promotions and rollbacks.

use anyhow::Result;
use debwright_model::version::Version;
use debwright_model::{ProjectName, ReleaseLine, Report, Run, RunId};
use rusqlite::params;

use super::database::{Journal, branch_column, parsed};

impl Journal {
    /// Adds the run to the table `releases`, whose trigger indexes its changes. Does nothing if the
    /// run has not published, or is already indexed.
    pub(super) fn index_release(&self, run: RunId) -> Result<()> {
        let query =
            "INSERT OR IGNORE INTO releases (run, project, version, channel, branch, branched_from)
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

    /// Returns the run that has released exactly this version.
    pub fn release_run(&self, project: &ProjectName, version: &Version) -> Result<Option<RunId>> {
        let query = "SELECT max(run) FROM releases WHERE project = ? AND version = ?";
        let values = params![project.as_str(), version.to_string()];
        Ok(self.db.prepare_cached(query)?.query_row(values, |row| row.get(0))?)
    }

    /// Returns the versions of the project's final releases, each with its tag.
    pub(crate) fn final_releases(&self, project: &ProjectName) -> Result<Vec<(Version, String)>> {
        let mut query = self.db.prepare_cached(
            "SELECT version, report ->> 'tag' FROM releases CROSS JOIN runs ON id = run
             WHERE releases.project = ? AND version NOT GLOB '*+*' AND version NOT GLOB '*~[0-9]*'
               AND report ->> 'tag' IS NOT NULL",
        )?;
        let rows = query.query_map([project.as_str()], |row| Ok((parsed(row, 0)?, row.get(1)?)))?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    /// Returns the run that has reserved the line's highest number.
    pub fn last_numbered(&self, line: &ReleaseLine) -> Result<Option<Report>> {
        let filter = "project = ? AND branch = ? AND reserved_build IS NOT NULL
                      ORDER BY reserved_build DESC, reserved_revision DESC LIMIT 1";
        Ok(self.reports(filter, [line.project.as_str(), branch_column(line)])?.pop())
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

    /// Returns the runs of all of the line's releases, oldest first.
    pub(crate) fn release_runs(&self, line: &ReleaseLine) -> Result<Vec<RunId>> {
        let query = "SELECT run FROM releases WHERE project = ? AND branch = ? ORDER BY run";
        let mut query = self.db.prepare_cached(query)?;
        let rows =
            query.query_map([line.project.as_str(), branch_column(line)], |row| row.get(0))?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    /// Returns the project's main line, and each maintenance branch that has had a run.
    pub(crate) fn lines_of(&self, project: &ProjectName) -> Result<Vec<ReleaseLine>> {
        let query = "SELECT DISTINCT branch FROM runs WHERE project = ? AND branch != ''";
        let mut query = self.db.prepare_cached(query)?;
        let mut lines = vec![project.main_line()];
        for branch in query.query_map([project.as_str()], |row| parsed(row, 0))? {
            lines.push(ReleaseLine { project: project.clone(), branch: Some(branch?) });
        }
        Ok(lines)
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
