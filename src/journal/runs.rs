//! Runs, their packages and their documents.

use anyhow::{Context, Result};
use rusqlite::{OptionalExtension, Params, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::database::{Journal, parsed};
use crate::base::error::Usage;
use crate::base::fs::Lock;
use crate::base::words::choice;
use crate::model::{Artifact, Outcome, ProjectName, Report, RunId};

choice!(Document { Plan = "plan", Notes = "notes" });

impl Journal {
    /// Stores the report, gives it its run number if it has none, and returns that number.
    pub fn save(&self, report: &mut Report) -> Result<RunId> {
        self.transaction(|| {
            let stored = serde_json::to_string(&Report { packages: Vec::new(), ..report.clone() })?;
            let run = self.db.query_row(
                "INSERT INTO runs (id, project, kind, outcome, open, report) VALUES (?1, ?2, ?3, ?4, ?5, ?6)
                 ON CONFLICT (id) DO UPDATE SET outcome = ?4, open = ?5, report = ?6 RETURNING id",
                params![report.run, report.project.as_str(), report.kind.as_str(), report.outcome.as_str(), report.resumable, stored],
                |row| row.get(0),
            )?;
            self.db.execute("DELETE FROM artifacts WHERE run = ?", [run])?;
            let folder = self.state.run(run);
            for package in &report.packages {
                let file = package.path.strip_prefix(&folder).unwrap_or(&package.path).to_string_lossy();
                self.db.execute(
                    "INSERT INTO artifacts (run, name, architecture, file, sha256, size) VALUES (?, ?, ?, ?, ?, ?)",
                    params![run, package.name, package.architecture, file, package.sha256, package.size.cast_signed()],
                )?;
            }
            report.run = Some(run);
            Ok(run)
        })
    }

    pub fn run(&self, run: RunId) -> Result<Option<Report>> {
        Ok(self.shown("id = ?", [run])?.pop())
    }

    /// A run that the user has named.
    pub fn existing_run(&self, run: RunId) -> Result<Report> {
        let missing = || Usage(format!("there is no run {run}; `debwright history` lists them"));
        Ok(self.run(run)?.ok_or_else(missing)?)
    }

    /// The newest runs, newest first; with `before`, those older than that run.
    pub fn history(
        &self,
        project: Option<&ProjectName>,
        before: Option<RunId>,
        limit: u32,
    ) -> Result<Vec<Report>> {
        let before = before.unwrap_or(RunId::MAX);
        match project {
            Some(project) => self.shown(
                "project = ? AND id < ? ORDER BY id DESC LIMIT ?",
                params![project.as_str(), before, limit],
            ),
            None => self.shown("id < ? ORDER BY id DESC LIMIT ?", params![before, limit]),
        }
    }

    /// The project's newest run with this outcome.
    pub fn latest(&self, project: &ProjectName, outcome: Outcome) -> Result<Option<Report>> {
        let filter = "project = ? AND outcome = ? ORDER BY id DESC LIMIT 1";
        Ok(self.select(filter, [project.as_str(), outcome.as_str()])?.pop())
    }

    /// The run that the project's next release has to deal with first, as it was last stored.
    pub fn open_run(&self, project: &ProjectName) -> Result<Option<Report>> {
        Ok(self.select("project = ? AND open", [project.as_str()])?.pop())
    }

    /// A run that says "running" while nobody holds its project's lock has died.
    fn shown(&self, filter: &str, values: impl Params) -> Result<Vec<Report>> {
        let mut reports = self.select(filter, values)?;
        for report in &mut reports {
            if report.outcome == Outcome::Running
                && !Lock::is_held(&self.state.project_lock(&report.project))
            {
                // It may just have ended in the ordinary way.
                if let Some(again) = self.select("id = ?", [report.run])?.pop() {
                    *report = again;
                }
                if report.outcome == Outcome::Running {
                    report.outcome = Outcome::Interrupted;
                }
            }
        }
        Ok(reports)
    }

    fn select(&self, filter: &str, values: impl Params) -> Result<Vec<Report>> {
        let mut runs =
            self.db.prepare_cached(&format!("SELECT id, report FROM runs WHERE {filter}"))?;
        let mut artifacts = self.db.prepare_cached("SELECT name, architecture, file, sha256, size FROM artifacts WHERE run = ? ORDER BY rowid")?;
        let rows = runs.query_map(values, |row| Ok((row.get(0)?, row.get::<_, String>(1)?)))?;
        rows.map(|row| {
            let (run, stored) = row?;
            let report = serde_json::from_str(&stored)
                .with_context(|| format!("run {run} in the journal is damaged"))?;
            let packages = artifacts.query_map([run], |row| {
                Ok(Artifact {
                    name: row.get(0)?,
                    architecture: row.get(1)?,
                    path: self.state.run(run).join(row.get::<_, String>(2)?),
                    sha256: row.get(3)?,
                    size: row.get::<_, i64>(4)?.cast_unsigned(),
                })
            })?;
            Ok(Report { run: Some(run), packages: packages.collect::<Result<_, _>>()?, ..report })
        })
        .collect()
    }

    /// How many of the project's runs have each outcome.
    pub fn outcome_counts(&self, project: &ProjectName) -> Result<Vec<(Outcome, i64)>> {
        let mut query = self.db.prepare_cached(
            "SELECT outcome, count(*) FROM runs WHERE project = ? GROUP BY outcome",
        )?;
        let rows = query.query_map([project.as_str()], |row| Ok((parsed(row, 0)?, row.get(1)?)))?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    pub fn put_document(&self, run: RunId, name: Document, value: &impl Serialize) -> Result<()> {
        let body = serde_json::to_string(value)?;
        self.db.execute(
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

    /// Counts one more death of the run's process, and returns how many there were.
    pub fn count_crash(&self, run: RunId) -> Result<u32> {
        let query = "UPDATE runs SET crashes = crashes + 1 WHERE id = ? RETURNING crashes";
        self.transaction(|| Ok(self.db.query_row(query, [run], |row| row.get(0))?))
    }

    pub fn request_cancel(&self, run: RunId) -> Result<()> {
        self.db.execute("UPDATE runs SET cancel_requested = 1 WHERE id = ?", [run])?;
        Ok(())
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
            self.db.execute("DELETE FROM documents WHERE run = ? AND name = 'plan'", [run])?;
            Ok(())
        })
    }
}
