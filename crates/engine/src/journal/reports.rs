//! Reads runs as the [`Report`]s that commands and pages show.

use anyhow::Result;
use debwright_base::lock::Lock;
use debwright_model::{Outcome, ProjectName, ReleaseLine, Report, Run, RunId, TargetOutcome};
use rusqlite::{Params, params};

use super::database::{Journal, branch_column, parsed};
use super::runs::no_such_run;

impl Journal {
    /// Builds the report of a run, with its recorded attempts.
    pub fn report(&self, run: Run) -> Result<Report> {
        let attempts = run.id.map(|id| self.attempts(id)).transpose()?;
        Ok(Report::new(run, attempts.unwrap_or_default()))
    }

    /// Returns the report of a run, or `None` if there is no such run.
    pub fn run(&self, run: RunId) -> Result<Option<Report>> {
        Ok(self.reports("id = ?", [run])?.pop())
    }

    /// Returns the report of a run that the user has named. An unknown run is a usage error.
    pub fn existing_run(&self, run: RunId) -> Result<Report> {
        Ok(self.run(run)?.ok_or_else(|| no_such_run(run))?)
    }

    /// Returns up to `limit` runs, newest first. If `before` is given, only older runs are
    /// returned.
    pub fn history(
        &self,
        project: Option<&ProjectName>,
        before: Option<RunId>,
        limit: u32,
    ) -> Result<Vec<Report>> {
        let before = before.unwrap_or(RunId::MAX);
        match project {
            Some(project) => self.reports(
                "project = ? AND id < ? ORDER BY id DESC LIMIT ?",
                params![project.as_str(), before, limit],
            ),
            None => self.reports("id < ? ORDER BY id DESC LIMIT ?", params![before, limit]),
        }
    }

    /// Returns the project's newest run with this outcome.
    pub fn latest(&self, project: &ProjectName, outcome: Outcome) -> Result<Option<Report>> {
        let filter = "project = ? AND outcome = ? ORDER BY id DESC LIMIT 1";
        Ok(self.reports(filter, [project.as_str(), outcome.as_str()])?.pop())
    }

    /// Returns the line's newest release run with this outcome.
    pub fn latest_release(&self, line: &ReleaseLine, outcome: Outcome) -> Result<Option<Report>> {
        let filter = "project = ? AND outcome = ? AND +branch = ? AND kind = 'release'
                      ORDER BY id DESC LIMIT 1";
        Ok(self
            .reports(filter, [line.project.as_str(), outcome.as_str(), branch_column(line)])?
            .pop())
    }

    /// Returns the line's newest release run, whatever its outcome.
    pub fn last_release_run(&self, line: &ReleaseLine) -> Result<Option<Report>> {
        let filter = "project = ? AND branch = ? AND kind = 'release' ORDER BY id DESC LIMIT 1";
        Ok(self.reports(filter, [line.project.as_str(), branch_column(line)])?.pop())
    }

    /// Returns how many of the project's runs have each outcome.
    pub fn outcome_counts(&self, project: &ProjectName) -> Result<Vec<(Outcome, i64)>> {
        let mut query = self.db.prepare_cached(
            "SELECT outcome, count(*) FROM runs WHERE project = ? GROUP BY outcome",
        )?;
        let rows = query.query_map([project.as_str()], |row| Ok((parsed(row, 0)?, row.get(1)?)))?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    pub(super) fn reports(&self, filter: &str, values: impl Params) -> Result<Vec<Report>> {
        self.select(filter, values)?.into_iter().map(|run| self.live_report(run)).collect()
    }

    /// Builds the report of a run, and shows the run as interrupted if its process has died. That
    /// is the case if the run has not ended and nobody holds its project's lock.
    fn live_report(&self, run: Run) -> Result<Report> {
        let is_abandoned =
            run.ending.is_none() && !Lock::is_held(&self.state.project_lock(&run.project));
        let id = match run.id {
            Some(id) if is_abandoned => id,
            _ => return self.report(run),
        };

        // Reload the run, because it may have ended normally since it was read.
        let mut report = self.report(self.load(id)?)?;
        let attempt_outcomes = report.attempts.iter_mut().map(|attempt| &mut attempt.outcome);
        for outcome in attempt_outcomes.chain([&mut report.outcome]) {
            if *outcome == Outcome::Running {
                *outcome = Outcome::Interrupted;
            }
        }
        for target in &mut report.targets {
            if matches!(target.outcome, TargetOutcome::Queued | TargetOutcome::Running) {
                target.outcome = TargetOutcome::Stopped;
            }
        }
        Ok(report)
    }
}
