//! The attempts at each run.

use anyhow::Result;
use debwright_base::text;
use debwright_model::{Attempt, ProjectName, Run, RunId, UnresolvedFailure};
use rusqlite::{OptionalExtension, params};

use super::database::{Journal, parsed};

const SHOWN: u32 = 100;

impl Journal {
    /// An attempt that has ended stays as it is, whatever becomes of its run.
    pub(super) fn save_attempt(&self, id: RunId, run: &Run) -> Result<()> {
        self.write(
            "INSERT INTO attempts VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)
             ON CONFLICT DO UPDATE SET finished_at = ?5, outcome = ?6, step = ?7, message = ?8 WHERE outcome = 'running'",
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

    /// Notes it if the latest attempt's process has died, and returns how many have.
    pub fn count_crashes(&self, run: RunId) -> Result<u32> {
        self.transaction(|| {
            let died =
                "UPDATE attempts SET outcome = 'interrupted' WHERE run = ? AND outcome = 'running'";
            let count = "UPDATE runs SET crashes = crashes + ? WHERE id = ? RETURNING crashes";
            let died = self.db.execute(died, [run])? > 0;
            self.db.execute(
                "UPDATE steps SET status = 'stopped' WHERE run = ? AND status = 'running'",
                [run],
            )?;
            Ok(self.db.query_row(count, params![died, run], |row| row.get(0))?)
        })
    }

    /// The newest attempt at a release that has failed, unless a release has succeeded since. No
    /// promotion, rollback or retry that is still under way hides it.
    pub fn setback(&self, project: &ProjectName) -> Result<Option<UnresolvedFailure>> {
        let mut query = self.db.prepare_cached(
            "SELECT run, step, message, finished_at FROM runs INDEXED BY runs_by_project CROSS JOIN attempts ON run = id
             WHERE project = ?1 AND kind = 'release' AND attempts.outcome = 'failed' AND step IS NOT NULL AND id > coalesce((
                 SELECT id FROM runs INDEXED BY runs_by_project WHERE project = ?1 AND kind = 'release'
                 AND outcome IN ('released', 'unchanged') ORDER BY id DESC LIMIT 1), 0)
             ORDER BY id DESC, number DESC LIMIT 1",
        )?;
        let read = |row: &rusqlite::Row| {
            let (step, at) = (parsed(row, 1)?, parsed(row, 3)?);
            Ok(UnresolvedFailure { run: row.get(0)?, step, message: row.get(2)?, at })
        };
        Ok(query.query_row([project.as_str()], read).optional()?)
    }

    pub(super) fn attempts(&self, run: RunId) -> Result<Vec<Attempt>> {
        let mut query = self.db.prepare_cached(
            "SELECT * FROM (SELECT number, trigger, started_at, finished_at, outcome, step, message, caller
                            FROM attempts WHERE run = ? ORDER BY number DESC LIMIT ?) ORDER BY number",
        )?;
        let rows = query.query_map(params![run, SHOWN], |row| {
            Ok(Attempt {
                number: row.get(0)?,
                trigger: parsed(row, 1)?,
                started_at: parsed(row, 2)?,
                finished_at: row
                    .get::<_, Option<String>>(3)?
                    .map(|_| parsed(row, 3))
                    .transpose()?,
                outcome: parsed(row, 4)?,
                step: row.get::<_, Option<String>>(5)?.map(|_| parsed(row, 5)).transpose()?,
                message: row.get(6)?,
                by: row.get(7)?,
            })
        })?;
        Ok(rows.collect::<Result<_, _>>()?)
    }
}
