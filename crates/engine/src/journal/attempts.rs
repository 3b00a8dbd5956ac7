//! Records the attempts of each run.

use anyhow::Result;
use debwright_base::text;
use debwright_model::{Attempt, ReleaseLine, Run, RunId, UnresolvedFailure};
use rusqlite::{OptionalExtension, params};

use super::database::{Journal, branch_column, parsed, parsed_optional};

/// How many of a run's attempts a report shows.
const MAX_ATTEMPTS_SHOWN: u32 = 100;

impl Journal {
    /// Stores the run's latest attempt. An attempt that has ended is never updated, whatever
    /// happens to its run.
    pub(super) fn save_attempt(&self, id: RunId, run: &Run) -> Result<()> {
        self.write(
            "INSERT INTO attempts VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)
             ON CONFLICT DO UPDATE SET finished_at = ?5, outcome = ?6, step = ?7, message = ?8
             WHERE outcome = 'running'",
            params![
                id,
                run.attempt,
                run.trigger.as_str(),
                run.started_at.to_string(),
                run.ending.as_ref().map(|ending| ending.at.to_string()),
                run.outcome().as_str(),
                run.error().map(|error| error.step.as_str()),
                run.error().map(|error| text::line(&error.message, 300)),
                run.by,
            ],
        )?;
        Ok(())
    }

    /// Records a crash if the latest attempt is still marked as running, and returns the run's
    /// total number of crashes.
    pub(crate) fn record_crash_if_any(&self, run: RunId) -> Result<u32> {
        self.transaction(|| {
            let interrupt =
                "UPDATE attempts SET outcome = 'interrupted' WHERE run = ? AND outcome = 'running'";
            let count = "UPDATE runs SET crashes = crashes + ? WHERE id = ? RETURNING crashes";
            let has_crashed = self.db.execute(interrupt, [run])? > 0;
            self.db.execute(
                "UPDATE steps SET status = 'stopped' WHERE run = ? AND status = 'running'",
                [run],
            )?;
            Ok(self.db.query_row(count, params![has_crashed, run], |row| row.get(0))?)
        })
    }

    /// Returns the newest failed attempt at a release, unless a release has succeeded since. A
    /// promotion, a rollback or a retry that is still running does not hide the failure.
    pub(crate) fn unresolved_failure(
        &self,
        line: &ReleaseLine,
    ) -> Result<Option<UnresolvedFailure>> {
        let mut query = self.db.prepare_cached(
            "SELECT run, step, message, finished_at
             FROM runs INDEXED BY runs_by_project CROSS JOIN attempts ON run = id
             WHERE project = ?1 AND branch = ?2 AND kind = 'release' AND attempts.outcome = 'failed'
               AND step IS NOT NULL AND id > coalesce((
                   SELECT id FROM runs INDEXED BY runs_by_project
                   WHERE project = ?1 AND branch = ?2 AND kind = 'release'
                   AND outcome IN ('released', 'unchanged')
                   ORDER BY id DESC LIMIT 1), 0)
             ORDER BY id DESC, number DESC LIMIT 1",
        )?;
        let read = |row: &rusqlite::Row| {
            let step = parsed(row, 1)?;
            let at = parsed(row, 3)?;
            Ok(UnresolvedFailure { run: row.get(0)?, step, message: row.get(2)?, at })
        };
        Ok(query.query_row([line.project.as_str(), branch_column(line)], read).optional()?)
    }

    /// Returns the run's most recent attempts, oldest first.
    pub(super) fn attempts(&self, run: RunId) -> Result<Vec<Attempt>> {
        let mut query = self.db.prepare_cached(
            "SELECT * FROM (
                 SELECT number, trigger, started_at, finished_at, outcome, step, message, caller
                 FROM attempts WHERE run = ? ORDER BY number DESC LIMIT ?)
             ORDER BY number",
        )?;
        let rows = query.query_map(params![run, MAX_ATTEMPTS_SHOWN], |row| {
            Ok(Attempt {
                number: row.get(0)?,
                trigger: parsed(row, 1)?,
                started_at: parsed(row, 2)?,
                finished_at: parsed_optional(row, 3)?,
                outcome: parsed(row, 4)?,
                step: parsed_optional(row, 5)?,
                message: row.get(6)?,
                by: row.get(7)?,
            })
        })?;
        Ok(rows.collect::<Result<_, _>>()?)
    }
}
