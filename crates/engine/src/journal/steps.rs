//! Records the steps of each run.

use anyhow::Result;
use debwright_base::clock::now;
use debwright_model::{RunId, Step, StepRecord, StepStatus};
use rusqlite::params;

use super::database::{Journal, parsed};

impl Journal {
    /// Records the start of a step, and discards the results of all later steps.
    pub(crate) fn start_step(&self, run: RunId, step: Step) -> Result<()> {
        self.transaction(|| {
            for later in Step::ALL.iter().filter(|other| **other > step) {
                let query = "DELETE FROM steps WHERE run = ? AND step = ?";
                self.write(query, params![run, later.as_str()])?;
            }
            self.write(
                "INSERT INTO steps (run, step, status, attempts, started_at, summary)
                 VALUES (?1, ?2, 'running', 1, ?3, '')
                 ON CONFLICT DO UPDATE SET status = 'running', attempts = attempts + 1,
                     started_at = ?3, seconds = NULL, summary = ''",
                params![run, step.as_str(), now().to_string()],
            )?;
            Ok(())
        })
    }

    /// Records the result and the duration of a step.
    pub(crate) fn end_step(
        &self,
        run: RunId,
        step: Step,
        status: StepStatus,
        seconds: f64,
        summary: &str,
    ) -> Result<()> {
        self.write(
            "UPDATE steps SET status = ?, seconds = round(?, 3), summary = ?
             WHERE run = ? AND step = ?",
            params![status.as_str(), seconds, summary, run, step.as_str()],
        )?;
        Ok(())
    }

    /// Returns the run's recorded steps, in the order of execution.
    pub fn steps(&self, run: RunId) -> Result<Vec<StepRecord>> {
        let mut query = self.db.prepare_cached(
            "SELECT step, status, attempts, started_at, seconds, summary FROM steps WHERE run = ?",
        )?;
        let rows = query.query_map([run], |row| {
            Ok(StepRecord {
                step: parsed(row, 0)?,
                status: parsed(row, 1)?,
                attempts: row.get(2)?,
                started_at: parsed(row, 3)?,
                seconds: row.get(4)?,
                summary: row.get(5)?,
            })
        })?;
        let mut steps: Vec<_> = rows.collect::<Result<_, _>>()?;
        steps.sort_by_key(|record| record.step);
        Ok(steps)
    }

    /// Returns the last step that the run has completed.
    pub fn reached(&self, run: RunId) -> Result<Option<Step>> {
        let steps = self.steps(run)?;
        Ok(steps
            .iter()
            .filter(|record| record.status == StepStatus::Done)
            .map(|record| record.step)
            .max())
    }
}
