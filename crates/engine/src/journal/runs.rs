//! Stores and loads runs, with their packages and their documents.

use anyhow::{Context, Result};
use debwright_base::choice;
use debwright_base::error::Diagnostic;
use debwright_model::version::Version;
use debwright_model::{
    Artifact, ArtifactKind, Channel, Kind, ProjectName, ReleaseLine, Run, RunId, Step, TargetName,
    TargetRun,
};
use rusqlite::{OptionalExtension, Params, Row, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::database::{Journal, branch_column};
use super::stored::StoredRun;

choice!(Document {
    Plan = "plan",
    Notes = "notes",
    /// The changes that do not fit into the notes. They are kept until the release is published.
    Unlisted = "unlisted",
    /// Whether a rollback has paused its project.
    HasPaused = "has_paused",
});

impl Journal {
    /// Stores the run and its latest attempt, and returns the run's id. A new run gets its id here.
    pub(crate) fn save(&self, run: &mut Run) -> Result<RunId> {
        self.transaction(|| {
            let stored = serde_json::to_string(&StoredRun::new(run.clone()))?;
            let mut upsert = self.db.prepare_cached(
                "INSERT INTO runs (id, project, kind, outcome, open, report, branch)
                 VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
                 ON CONFLICT (id) DO UPDATE SET outcome = ?4, open = ?5, report = ?6,
                     cancel_requested = cancel_requested AND ?5
                 RETURNING id",
            )?;
            let line = run.line();
            let values = params![
                run.id,
                run.project.as_str(),
                run.kind.as_str(),
                run.outcome().as_str(),
                run.is_open(),
                stored,
                branch_column(&line)
            ];
            let id = upsert.query_row(values, |row| row.get(0))?;

            self.save_attempt(id, run)?;
            self.save_packages(id, run)?;
            if run.kind == Kind::Release && run.targets.iter().any(TargetRun::is_verified) {
                self.index_release(id)?;
            }
            run.id = Some(id);
            Ok(id)
        })
    }

    /// Replaces the run's rows in the table `artifacts`.
    fn save_packages(&self, id: RunId, run: &Run) -> Result<()> {
        self.write("DELETE FROM artifacts WHERE run = ?", [id])?;
        let directory = self.state.run(id);
        for target in &run.targets {
            for package in &target.packages {
                let file = package.path.strip_prefix(&directory).unwrap_or(&package.path);
                self.write(
                    "INSERT INTO artifacts
                     (run, target, name, architecture, file, sha256, size, version)
                     VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                    params![
                        id,
                        target.name.to_string(),
                        package.name,
                        package.architecture,
                        file.to_string_lossy(),
                        package.sha256,
                        package.size.cast_signed(),
                        package.version.as_ref().map(ToString::to_string)
                    ],
                )?;
            }
        }
        Ok(())
    }

    /// Loads a run as it was last stored. An unknown run is a usage error.
    pub fn load(&self, id: RunId) -> Result<Run> {
        Ok(self.select("id = ?", [id])?.pop().ok_or_else(|| no_such_run(id))?)
    }

    /// Returns the open runs of all projects, oldest first. A later command has to finish or close
    /// these runs.
    pub fn all_open_runs(&self) -> Result<Vec<Run>> {
        self.select("id IN (SELECT id FROM runs INDEXED BY open_runs WHERE open) ORDER BY id", [])
    }

    /// Returns the line's open release. A line has at most one.
    pub fn open_release(&self, line: &ReleaseLine) -> Result<Option<Run>> {
        Ok(self.open_releases(&line.project)?.into_iter().find(|run| run.branch == line.branch))
    }

    /// Returns the newest release run that has planned this version, whatever its outcome.
    pub(crate) fn last_run_with_version(
        &self,
        project: &ProjectName,
        version: &Version,
    ) -> Result<Option<Run>> {
        let filter = "project = ? AND kind = 'release' AND json_valid(report)
            AND report ->> 'version' = ? ORDER BY id DESC LIMIT 1";
        Ok(self.select(filter, [project.as_str(), &version.to_string()])?.pop())
    }

    /// Returns the open releases of all of the project's lines.
    pub fn open_releases(&self, project: &ProjectName) -> Result<Vec<Run>> {
        self.select("project = ? AND open AND kind = 'release'", [project.as_str()])
    }

    /// Returns the project's open promotions and rollbacks, oldest first.
    pub(crate) fn open_operations(&self, project: &ProjectName) -> Result<Vec<Run>> {
        self.select("project = ? AND open AND kind != 'release' ORDER BY id", [project.as_str()])
    }

    /// Returns the project's newest run of this kind in the channel.
    pub fn newest(
        &self,
        project: &ProjectName,
        kind: Kind,
        channel: &Channel,
    ) -> Result<Option<Run>> {
        let filter =
            "project = ? AND kind = ? AND report ->> 'channel' = ? ORDER BY id DESC LIMIT 1";
        Ok(self.select(filter, [project.as_str(), kind.as_str(), channel.as_str()])?.pop())
    }

    /// Returns the newest failed promotion into the channel, unless a later one has succeeded.
    pub fn unresolved_promotion(&self, channel: &Channel) -> Result<Option<Run>> {
        let filter = "outcome = 'failed' AND id = (
            SELECT max(id) FROM runs INDEXED BY moves
            WHERE kind != 'release' AND kind = 'promote' AND outcome IN ('failed', 'promoted')
              AND report ->> 'channel' = ?)";
        Ok(self.select(filter, [channel.as_str()])?.pop())
    }

    /// Returns the main line's newest release that has reached the build and is not running or
    /// waiting.
    pub fn last_with_jobs(&self, project: &ProjectName) -> Result<Option<Run>> {
        let filter = "project = ? AND branch = '' AND reserved_build IS NOT NULL
             AND outcome NOT IN ('running', 'waiting')
            ORDER BY reserved_build DESC, reserved_revision DESC LIMIT 1";
        Ok(self.select(filter, [project.as_str()])?.pop())
    }

    /// Returns the run with the line's highest number, if that run ended without releasing.
    pub(crate) fn last_unreleased(&self, line: &ReleaseLine) -> Result<Option<Run>> {
        let filter = "NOT open AND outcome != 'released' AND id = (
            SELECT id FROM runs INDEXED BY runs_by_number
            WHERE project = ? AND branch = ? AND reserved_build IS NOT NULL
            ORDER BY reserved_build DESC, reserved_revision DESC LIMIT 1)";
        Ok(self.select(filter, [line.project.as_str(), branch_column(line)])?.pop())
    }

    /// Returns the newest run of this kind in the channel that an ABI break has stopped, unless a
    /// later run has succeeded.
    pub fn last_stopped_by_abi_break(
        &self,
        project: &ProjectName,
        kind: Kind,
        channel: &Channel,
    ) -> Result<Option<Run>> {
        let filter = "project = ?1 AND kind = ?2 AND report ->> 'channel' = ?3
            AND outcome != 'unchanged' AND id > (
                SELECT coalesce(max(id), 0) FROM runs
                WHERE project = ?1 AND kind = ?2 AND report ->> 'channel' = ?3
                  AND outcome IN ('released', 'promoted', 'withdrawn'))
            ORDER BY id DESC";
        let runs = self.select(filter, [project.as_str(), kind.as_str(), channel.as_str()])?;
        let was_stopped = |run: &Run| {
            let failed_verification = run.error().is_some_and(|error| error.step == Step::Verify);
            !run.breaks().is_empty()
                || (failed_verification
                    && run.findings().abi.iter().any(|change| change.changed.is_some()))
        };
        Ok(runs.into_iter().find(was_stopped))
    }

    /// Returns the runs that have published an accepted ABI break to a channel.
    pub(crate) fn with_accepted_break(&self, project: &ProjectName) -> Result<Vec<Run>> {
        let filter = "project = ? AND report ->> 'abi_break_accepted' IS NOT NULL
            AND id IN (SELECT run FROM steps WHERE step = 'publish')";
        self.select(filter, [project.as_str()])
    }

    /// Loads the runs that match `filter`, which is the rest of the query after `WHERE`.
    pub(super) fn select(&self, filter: &str, values: impl Params) -> Result<Vec<Run>> {
        let mut runs =
            self.db.prepare_cached(&format!("SELECT id, open, report FROM runs WHERE {filter}"))?;
        let mut artifacts = self.db.prepare_cached(
            "SELECT name, architecture, file, sha256, size, target, version
             FROM artifacts WHERE run = ? ORDER BY rowid",
        )?;
        let rows = runs.query_map(values, |row| row.try_into())?;
        rows.map(|row| {
            let (id, open, stored): (RunId, bool, String) = row?;
            let stored: StoredRun = serde_json::from_str(&stored)
                .with_context(|| format!("run {id} in the journal is damaged"))?;
            let packages = artifacts.query_map([id], |row| self.read_package(id, row))?;
            Ok(stored.into_run(id, open, packages.collect::<Result<_, _>>()?))
        })
        .collect()
    }

    /// Converts a row of the `artifacts` query in [`Self::select`] into a package and its target.
    fn read_package(&self, run: RunId, row: &Row) -> rusqlite::Result<(TargetName, Artifact)> {
        // The unnamed target is stored as an empty string.
        let target: TargetName = row.get::<_, String>(5)?.parse().unwrap_or_default();
        let version: Option<String> = row.get(6)?;
        let name: String = row.get(0)?;
        let package = Artifact {
            distribution: target.distribution().cloned(),
            version: version.and_then(|text| text.parse().ok()),
            kind: ArtifactKind::of_package(&name),
            name,
            architecture: row.get(1)?,
            path: self.state.run(run).join(row.get::<_, String>(2)?),
            sha256: row.get(3)?,
            size: row.get::<_, i64>(4)?.cast_unsigned(),
        };
        Ok((target, package))
    }

    /// Stores one of the run's documents as JSON, and replaces any earlier version.
    pub(crate) fn put_document(
        &self,
        run: RunId,
        name: Document,
        value: &impl Serialize,
    ) -> Result<()> {
        let body = serde_json::to_string(value)?;
        self.write(
            "INSERT OR REPLACE INTO documents VALUES (?, ?, ?)",
            params![run, name.as_str(), body],
        )?;
        Ok(())
    }

    /// Loads one of the run's documents, or returns `None` if it is not stored.
    pub fn document<T: DeserializeOwned>(&self, run: RunId, name: Document) -> Result<Option<T>> {
        let query = "SELECT body FROM documents WHERE run = ? AND name = ?";
        let body: Option<String> =
            self.db.query_row(query, params![run, name.as_str()], |row| row.get(0)).optional()?;
        let value = body.map(|body| serde_json::from_str(&body)).transpose();
        value.with_context(|| format!("the {name} of run {run} in the journal is damaged"))
    }

    /// Records that the remote has accepted this build and revision.
    pub fn reserve(&self, run: RunId, (build, revision): (u64, u64)) -> Result<()> {
        let numbers = params![i64::try_from(build)?, i64::try_from(revision)?, run];
        self.db.execute(
            "UPDATE runs SET reserved_build = ?, reserved_revision = ? WHERE id = ?",
            numbers,
        )?;
        Ok(())
    }

    /// Returns the highest build number and revision that any of the project's runs has reserved.
    pub(crate) fn highest_reserved(&self, project: &ProjectName) -> Result<Option<(u64, u64)>> {
        let query = "SELECT reserved_build, reserved_revision FROM runs
                     WHERE project = ? AND reserved_build IS NOT NULL
                     ORDER BY reserved_build DESC, reserved_revision DESC LIMIT 1";
        let found: Option<(i64, i64)> =
            self.db.query_row(query, [project.as_str()], |row| row.try_into()).optional()?;
        Ok(found.map(|(build, revision)| (build.cast_unsigned(), revision.cast_unsigned())))
    }

    /// Returns the highest revision that any of the project's runs has reserved for a build number.
    pub(crate) fn highest_revision(&self, project: &ProjectName, build: u64) -> Result<u64> {
        let query = "SELECT coalesce(max(reserved_revision), 0) FROM runs
                     WHERE project = ? AND reserved_build = ?";
        let values = params![project.as_str(), build.cast_signed()];
        Ok(self.db.query_row(query, values, |row| row.get::<_, i64>(0))?.cast_unsigned())
    }

    /// Records that the user `by` has asked to cancel the run.
    pub(crate) fn request_cancel(&self, run: RunId, by: &str) -> Result<()> {
        let query = "UPDATE runs SET cancel_requested = 1, cancelled_by = ? WHERE id = ?";
        self.db.execute(query, params![by, run])?;
        Ok(())
    }

    /// Returns who has asked to cancel the run, as long as the run is open.
    pub(crate) fn canceller(&self, run: RunId) -> Result<Option<String>> {
        let query = "SELECT iif(cancel_requested, cancelled_by, NULL) FROM runs WHERE id = ?";
        Ok(self.db.query_row(query, [run], |row| row.get(0))?)
    }

    pub(crate) fn cancel_requested(&self, run: RunId) -> Result<bool> {
        Ok(self
            .db
            .query_row("SELECT cancel_requested FROM runs WHERE id = ?", [run], |row| row.get(0))?)
    }

    /// Returns the ended runs that still have files, except for the newest `keep` runs of each
    /// outcome.
    pub(crate) fn prunable(&self, project: &ProjectName, keep: u32) -> Result<Vec<RunId>> {
        let mut query = self.db.prepare(
            "SELECT id FROM (
                 SELECT id, row_number() OVER (PARTITION BY outcome ORDER BY id DESC) AS age
                 FROM runs INDEXED BY runs_with_files WHERE project = ? AND NOT pruned AND NOT open)
             WHERE age > ?",
        )?;
        Ok(query
            .query_map(params![project.as_str(), keep], |row| row.get(0))?
            .collect::<Result<_, _>>()?)
    }

    /// Records that the run's files are gone, and deletes its documents except for the notes.
    pub(crate) fn mark_pruned(&self, run: RunId) -> Result<()> {
        self.transaction(|| {
            self.db.execute("UPDATE runs SET pruned = 1 WHERE id = ?", [run])?;
            self.db.execute("DELETE FROM documents WHERE run = ? AND name != 'notes'", [run])?;
            Ok(())
        })
    }
}

pub(super) fn no_such_run(id: RunId) -> Diagnostic {
    Diagnostic::usage(format!("there is no run {id}"))
        .hint("run `debwright history` to list the runs")
}
