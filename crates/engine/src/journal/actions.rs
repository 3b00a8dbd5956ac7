//! The actions that operators have requested through HTTP, and their results.

use anyhow::Result;
use debwright_base::choice;
use debwright_base::clock::now;
use debwright_base::error::{Diagnostic, Hints};
use debwright_model::{ProjectName, RunId};
use jiff::Timestamp;
use rusqlite::{Params, params};
use serde::Serialize;
use serde_json::Value;

use super::database::{Journal, parsed};

choice!(ActionState {
    Running = "running",
    Done = "done",
    Failed = "failed",
    /// The daemon stopped before the action ended.
    Interrupted = "interrupted",
});

/// A row of the table `actions`.
#[derive(Serialize)]
pub struct ActionRecord {
    pub id: i64,
    pub at: Timestamp,
    pub operator: String,
    pub project: ProjectName,
    pub request: Value,
    pub title: String,
    pub state: ActionState,
    /// The run that the action has started, or that it applies to.
    pub run: Option<RunId>,
    pub message: Option<String>,
    #[serde(flatten)]
    pub hints: Hints,
}

impl Journal {
    /// Records a new running action, and returns its id. `form` is the id of the confirmation page
    /// that started the action.
    pub fn add_action(
        &self,
        operator: &str,
        project: &ProjectName,
        request: &Value,
        title: &str,
        form: Option<&str>,
    ) -> Result<i64> {
        self.db.execute(
            "INSERT INTO actions (at, operator, project, request, title, form)
             VALUES (?, ?, ?, ?, ?, ?)",
            params![now().to_string(), operator, project.as_str(), request, title, form],
        )?;
        Ok(self.db.last_insert_rowid())
    }

    pub fn set_action_run(&self, id: i64, run: RunId) -> Result<()> {
        self.db.execute("UPDATE actions SET run = ? WHERE id = ?", [run, id])?;
        Ok(())
    }

    /// Records how an action has ended. `result` is a word such as "released", or an error.
    pub fn end_action(
        &self,
        id: i64,
        state: ActionState,
        result: impl Into<Diagnostic>,
    ) -> Result<()> {
        let Diagnostic { message, hints, .. } = result.into();
        let query = "UPDATE actions SET state = ?, message = ?, hints = ? WHERE id = ?";
        self.db
            .execute(query, params![state.as_str(), message, serde_json::to_value(hints)?, id])?;
        Ok(())
    }

    /// Marks all running actions as interrupted. A starting daemon calls this for the actions that
    /// the previous daemon left behind.
    pub fn interrupt_actions(&self) -> Result<()> {
        self.db.execute("UPDATE actions SET state = 'interrupted' WHERE state = 'running'", [])?;
        Ok(())
    }

    pub fn action(&self, id: i64) -> Result<Option<ActionRecord>> {
        Ok(self.select_actions("id = ?", [id])?.pop())
    }

    /// Returns the action that this confirmation page has already started.
    pub fn action_of_form(&self, form: &str) -> Result<Option<ActionRecord>> {
        Ok(self.select_actions("form = ?", [form])?.pop())
    }

    /// Returns a running action with an identical request.
    pub fn running_action(&self, request: &Value) -> Result<Option<ActionRecord>> {
        Ok(self.select_actions("state = 'running' AND request = ?", [request])?.pop())
    }

    /// Returns up to `limit` actions, newest first. If `before` is given, only older actions are
    /// returned.
    pub fn actions(&self, before: Option<i64>, limit: u32) -> Result<Vec<ActionRecord>> {
        let values = params![before.unwrap_or(i64::MAX), limit];
        self.select_actions("id < ? ORDER BY id DESC LIMIT ?", values)
    }

    fn select_actions(&self, filter: &str, values: impl Params) -> Result<Vec<ActionRecord>> {
        let mut query = self.db.prepare_cached(&format!(
            "SELECT id, at, operator, project, request, title, state, run, message, hints
             FROM actions WHERE {filter}"
        ))?;
        let rows = query.query_map(values, |row| {
            Ok(ActionRecord {
                id: row.get(0)?,
                at: parsed(row, 1)?,
                operator: row.get(2)?,
                project: parsed(row, 3)?,
                request: row.get(4)?,
                title: row.get(5)?,
                state: parsed(row, 6)?,
                run: row.get(7)?,
                message: row.get(8)?,
                hints: serde_json::from_value(row.get(9)?).unwrap_or_default(),
            })
        })?;
        Ok(rows.collect::<Result<_, _>>()?)
    }
}
