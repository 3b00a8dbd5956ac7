//! Runs as others see them.

use anyhow::Result;
use debwright_base::lock::Lock;
use debwright_model::{Kind, Outcome, ProjectName, Report, Run, RunId, TargetOutcome};
use rusqlite::{Params, params};

use super::database::{Journal, parsed};
use super::runs::no_such_run;

impl Journal {
    pub fn report(&self, run: Run) -> Result<Report> {
        let attempts = run.id.map(|id| self.attempts(id)).transpose()?;
        Ok(Report::new(run, attempts.unwrap_or_default()))
    }

    pub fn run(&self, run: RunId) -> Result<Option<Report>> {
        Ok(self.reports("id = ?", [run])?.pop())
    }

    /// A run that the user has named.
    pub fn existing_run(&self, run: RunId) -> Result<Report> {
        Ok(self.run(run)?.ok_or_else(|| no_such_run(run))?)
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
            Some(project) => self.reports(
                "project = ? AND id < ? ORDER BY id DESC LIMIT ?",
                params![project.as_str(), before, limit],
            ),
            None => self.reports("id < ? ORDER BY id DESC LIMIT ?", params![before, limit]),
        }
    }

    /// The project's newest run with this outcome.
    pub fn latest(&self, project: &ProjectName, outcome: Outcome) -> Result<Option<Report>> {
        let filter = "project = ? AND outcome = ? ORDER BY id DESC LIMIT 1";
        Ok(self.reports(filter, [project.as_str(), outcome.as_str()])?.pop())
    }

    pub fn latest_of_kind(&self, project: &ProjectName, kind: Kind) -> Result<Option<Report>> {
        let filter = "project = ? AND kind = ? ORDER BY id DESC LIMIT 1";
        Ok(self.reports(filter, [project.as_str(), kind.as_str()])?.pop())
    }

    /// How many of the project's runs have each outcome.
    pub fn outcome_counts(&self, project: &ProjectName) -> Result<Vec<(Outcome, i64)>> {
        let mut query = self.db.prepare_cached(
            "SELECT outcome, count(*) FROM runs WHERE project = ? GROUP BY outcome",
        )?;
        let rows = query.query_map([project.as_str()], |row| Ok((parsed(row, 0)?, row.get(1)?)))?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    pub(super) fn reports(&self, filter: &str, values: impl Params) -> Result<Vec<Report>> {
        self.select(filter, values)?.into_iter().map(|run| self.shown(run)).collect()
    }

    /// A run that says "running" while nobody holds its project's lock has died.
    fn shown(&self, run: Run) -> Result<Report> {
        let is_left =
            run.ending.is_none() && !Lock::is_held(&self.state.project_lock(&run.project));
        let Some(id) = run.id.filter(|_| is_left) else { return self.report(run) };
        // It may just have ended in the ordinary way.
        let mut report = self.report(self.load(id)?)?;
        let attempts = report.attempts.iter_mut().map(|attempt| &mut attempt.outcome);
        for outcome in attempts.chain([&mut report.outcome]).filter(|it| **it == Outcome::Running) {
            *outcome = Outcome::Interrupted;
        }
        let under_way = [TargetOutcome::Queued, TargetOutcome::Running];
        for target in report.targets.iter_mut().filter(|it| under_way.contains(&it.outcome)) {
            target.outcome = TargetOutcome::Stopped;
        }
        Ok(report)
    }
}
