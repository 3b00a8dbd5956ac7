//! Runs, their packages and their documents.

use anyhow::{Context, Result};
use debwright_base::choice;
use debwright_base::error::Diagnostic;
use debwright_model::{
    Artifact, ArtifactKind, Channel, Kind, ProjectName, Run, RunId, Step, TargetName, TargetRun,
};
use rusqlite::{OptionalExtension, Params, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::database::Journal;
use super::stored::StoredRun;

choice!(Document {
    Plan = "plan",
    Notes = "notes",
    /// The changes that the notes have no room for, until the release is published.
    Unlisted = "unlisted",
});

impl Journal {
    /// Stores the run and its latest attempt, gives it its number if it has none, and returns that.
    pub fn save(&self, run: &mut Run) -> Result<RunId> {
        self.transaction(|| {
            let stored = serde_json::to_string(&StoredRun::new(run.clone()))?;
            let mut upsert = self.db.prepare_cached(
                "INSERT INTO runs (id, project, kind, outcome, open, report) VALUES (?1, ?2, ?3, ?4, ?5, ?6)
                 ON CONFLICT (id) DO UPDATE SET outcome = ?4, open = ?5, report = ?6, cancel_requested = cancel_requested AND ?5
                 RETURNING id",
            )?;
            let id = upsert.query_row(
                params![run.id, run.project.as_str(), run.kind.as_str(), run.outcome().as_str(), run.is_open(), stored],
                |row| row.get(0),
            )?;
            self.save_attempt(id, run)?;
            self.write("DELETE FROM artifacts WHERE run = ?", [id])?;
            let directory = self.state.run(id);
            for (target, package) in run.targets.iter().flat_map(|it| it.packages.iter().map(|package| (&it.name, package))) {
                let file = package.path.strip_prefix(&directory).unwrap_or(&package.path).to_string_lossy();
                let (target, version) = (target.to_string(), package.version.as_ref().map(ToString::to_string));
                self.write(
                    "INSERT INTO artifacts (run, target, name, architecture, file, sha256, size, version) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                    params![id, target, package.name, package.architecture, file, package.sha256, package.size.cast_signed(), version],
                )?;
            }
            if run.kind == Kind::Release && run.targets.iter().any(TargetRun::is_verified) {
                self.index_release(id)?;
            }
            run.id = Some(id);
            Ok(id)
        })
    }

    /// A run that the user has named, as it was last stored.
    pub fn load(&self, id: RunId) -> Result<Run> {
        Ok(self.select("id = ?", [id])?.pop().ok_or_else(|| no_such_run(id))?)
    }

    /// The runs of any project that a later call has to deal with, the oldest first.
    pub fn all_open_runs(&self) -> Result<Vec<Run>> {
        self.select("id IN (SELECT id FROM runs INDEXED BY open_runs WHERE open) ORDER BY id", [])
    }

    pub fn open_release(&self, project: &ProjectName) -> Result<Option<Run>> {
        Ok(self.select("project = ? AND open AND kind = 'release'", [project.as_str()])?.pop())
    }

    /// The project's open promotions and rollbacks, the oldest first.
    pub fn open_operations(&self, project: &ProjectName) -> Result<Vec<Run>> {
        self.select("project = ? AND open AND kind != 'release' ORDER BY id", [project.as_str()])
    }

    /// The project's newest run of this kind in the channel.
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

    /// The project's newest release that has got as far as building, and does not run now.
    pub fn last_with_jobs(&self, project: &ProjectName) -> Result<Option<Run>> {
        let filter =
            "project = ? AND reserved_build IS NOT NULL AND outcome NOT IN ('running', 'waiting')
            ORDER BY reserved_build DESC, reserved_revision DESC LIMIT 1";
        Ok(self.select(filter, [project.as_str()])?.pop())
    }

    /// The run that has the project's highest number, if it has ended without releasing that.
    pub fn last_unreleased(&self, project: &ProjectName) -> Result<Option<Run>> {
        let filter = "NOT open AND outcome != 'released' AND id = (
            SELECT id FROM runs WHERE project = ? AND reserved_build IS NOT NULL
            ORDER BY reserved_build DESC, reserved_revision DESC LIMIT 1)";
        Ok(self.select(filter, [project.as_str()])?.pop())
    }

    /// The last such run that a break of the ABI has stopped, unless one has got through since.
    pub fn last_stop(
        &self,
        project: &ProjectName,
        kind: Kind,
        channel: &Channel,
    ) -> Result<Option<Run>> {
        let filter = "project = ?1 AND kind = ?2 AND report ->> 'channel' = ?3 AND outcome != 'unchanged' AND id > (
            SELECT coalesce(max(id), 0) FROM runs WHERE project = ?1 AND kind = ?2 AND report ->> 'channel' = ?3
            AND outcome IN ('released', 'promoted', 'withdrawn')) ORDER BY id DESC";
        let runs = self.select(filter, [project.as_str(), kind.as_str(), channel.as_str()])?;
        let was_stopped = |run: &Run| {
            let has_failed = run.error().is_some_and(|error| error.step == Step::Verify);
            !run.breaks().is_empty()
                || (has_failed && run.findings().abi.iter().any(|change| change.changed.is_some()))
        };
        Ok(runs.into_iter().find(was_stopped))
    }

    /// The runs that have put an accepted break of the ABI into a channel.
    pub fn with_accepted_break(&self, project: &ProjectName) -> Result<Vec<Run>> {
        let filter = "project = ? AND report ->> 'abi_break_accepted' IS NOT NULL
            AND id IN (SELECT run FROM steps WHERE step = 'publish')";
        self.select(filter, [project.as_str()])
    }

    pub(super) fn select(&self, filter: &str, values: impl Params) -> Result<Vec<Run>> {
        let mut runs =
            self.db.prepare_cached(&format!("SELECT id, open, report FROM runs WHERE {filter}"))?;
        let mut artifacts = self.db.prepare_cached(
            "SELECT name, architecture, file, sha256, size, target, version FROM artifacts WHERE run = ? ORDER BY rowid",
        )?;
        let rows = runs.query_map(values, |row| row.try_into())?;
        rows.map(|row| {
            let (id, open, stored): (RunId, bool, String) = row?;
            let stored: StoredRun = serde_json::from_str(&stored)
                .with_context(|| format!("run {id} in the journal is damaged"))?;
            let packages = artifacts.query_map([id], |row| {
                // The unnamed target's is empty.
                let target: TargetName = row.get::<_, String>(5)?.parse().unwrap_or_default();
                Ok((
                    target.clone(),
                    Artifact {
                        distribution: target.distribution().cloned(),
                        version: row
                            .get::<_, Option<String>>(6)?
                            .and_then(|text| text.parse().ok()),
                        name: row.get(0)?,
                        kind: ArtifactKind::of_package(&row.get::<_, String>(0)?),
                        architecture: row.get(1)?,
                        path: self.state.run(id).join(row.get::<_, String>(2)?),
                        sha256: row.get(3)?,
                        size: row.get::<_, i64>(4)?.cast_unsigned(),
                    },
                ))
            })?;
            Ok(stored.into_run(id, open, packages.collect::<Result<_, _>>()?))
        })
        .collect()
    }

    pub fn put_document(&self, run: RunId, name: Document, value: &impl Serialize) -> Result<()> {
        let body = serde_json::to_string(value)?;
        self.write(
            "INSERT OR REPLACE INTO documents VALUES (?, ?, ?)",
            params![run, name.as_str(), body],
        )?;
        Ok(())
    }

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

    pub fn highest_reserved(&self, project: &ProjectName) -> Result<Option<(u64, u64)>> {
        let query = "SELECT reserved_build, reserved_revision FROM runs WHERE project = ? AND reserved_build IS NOT NULL
                     ORDER BY reserved_build DESC, reserved_revision DESC LIMIT 1";
        let found: Option<(i64, i64)> =
            self.db.query_row(query, [project.as_str()], |row| row.try_into()).optional()?;
        Ok(found.map(|(build, revision)| (build.cast_unsigned(), revision.cast_unsigned())))
    }

    pub fn request_cancel(&self, run: RunId, by: &str) -> Result<()> {
        let query = "UPDATE runs SET cancel_requested = 1, cancelled_by = ? WHERE id = ?";
        self.db.execute(query, params![by, run])?;
        Ok(())
    }

    /// Who has asked to cancel the run, while it is still open.
    pub fn canceller(&self, run: RunId) -> Result<Option<String>> {
        let query = "SELECT iif(cancel_requested, cancelled_by, NULL) FROM runs WHERE id = ?";
        Ok(self.db.query_row(query, [run], |row| row.get(0))?)
    }

    pub fn cancel_requested(&self, run: RunId) -> Result<bool> {
        Ok(self
            .db
            .query_row("SELECT cancel_requested FROM runs WHERE id = ?", [run], |row| row.get(0))?)
    }

    /// The ended runs that still have files, but for the newest `keep` of each outcome.
    pub fn prunable(&self, project: &ProjectName, keep: u32) -> Result<Vec<RunId>> {
        let mut query = self.db.prepare(
            "SELECT id FROM (SELECT id, row_number() OVER (PARTITION BY outcome ORDER BY id DESC) AS age
                             FROM runs INDEXED BY runs_with_files WHERE project = ? AND NOT pruned AND NOT open)
             WHERE age > ?",
        )?;
        Ok(query
            .query_map(params![project.as_str(), keep], |row| row.get(0))?
            .collect::<Result<_, _>>()?)
    }

    pub fn mark_pruned(&self, run: RunId) -> Result<()> {
        self.transaction(|| {
            self.db.execute("UPDATE runs SET pruned = 1 WHERE id = ?", [run])?;
            self.db.execute("DELETE FROM documents WHERE run = ? AND name != 'notes'", [run])?;
            Ok(())
        })
    }
}

pub(super) fn no_such_run(id: RunId) -> Diagnostic {
    Diagnostic::usage(format!("there is no run {id}; `debwright history` lists them"))
}
