//! Adds the tickets that a release's notes omit to the index that `find` and `diff` read.

use anyhow::Result;
use debwright_model::notes::{Mentions, Ticket};
use debwright_model::{ProjectName, RunId};
use rusqlite::params;

use super::database::{Journal, parsed};

/// A row of the table `changes`.
pub(crate) struct IndexedChange {
    pub id: i64,
    pub commit: String,
    pub tickets: Vec<Ticket>,
}

impl Journal {
    pub(crate) fn projects_with_unsearched_releases(&self) -> Result<Vec<ProjectName>> {
        let mut query = self
            .db
            .prepare_cached("SELECT DISTINCT project FROM releases WHERE NOT is_searched")?;
        Ok(query.query_map([], |row| parsed(row, 0))?.collect::<Result<_, _>>()?)
    }

    /// Returns the project's releases whose full commit messages have not been searched for tickets
    /// yet, oldest first.
    pub fn unsearched_releases(&self, project: &ProjectName) -> Result<Vec<RunId>> {
        let mut query = self.db.prepare_cached(
            "SELECT run FROM releases WHERE project = ? AND NOT is_searched ORDER BY run",
        )?;
        Ok(query.query_map([project.as_str()], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    /// Marks a release as searched for tickets. Returns `false` if another process has already done
    /// so.
    pub(crate) fn mark_searched(&self, run: RunId) -> Result<bool> {
        Ok(self.write(
            "UPDATE releases SET is_searched = 1 WHERE run = ? AND NOT is_searched",
            [run],
        )? > 0)
    }

    /// Returns the changes that are indexed for a release.
    pub(crate) fn indexed_changes(&self, run: RunId) -> Result<Vec<IndexedChange>> {
        let mut query =
            self.db.prepare_cached("SELECT id, commit_id, tickets FROM changes WHERE run = ?")?;
        let rows = query.query_and_then([run], |row| {
            let tickets = serde_json::from_str(&row.get::<_, String>(2)?)?;
            Ok(IndexedChange { id: row.get(0)?, commit: row.get(1)?, tickets })
        })?;
        rows.collect()
    }

    /// Adds a merge commit to a release's changes.
    pub(crate) fn index_merge(
        &self,
        run: RunId,
        commit: &str,
        author: &str,
        summary: &str,
    ) -> Result<IndexedChange> {
        self.write(
            "INSERT INTO changes (run, commit_id, author, summary, tickets)
             VALUES (?, ?, ?, ?, '[]')",
            params![run, commit, author, summary],
        )?;
        let id = self.db.last_insert_rowid();
        self.write("INSERT INTO words (rowid, text) VALUES (?, ?)", params![id, summary])?;
        Ok(IndexedChange { id, commit: commit.to_owned(), tickets: Vec::new() })
    }

    /// Adds the tickets that a commit message mentions to its change, and makes them searchable.
    pub(crate) fn index_mentions(&self, change: &IndexedChange, mentions: &Mentions) -> Result<()> {
        let tickets = mentions.merged_with(&change.tickets);
        if tickets != change.tickets {
            let query = "UPDATE changes SET tickets = ? WHERE id = ?";
            self.write(query, params![serde_json::to_string(&tickets)?, change.id])?;
        }
        for id in &mentions.searchable {
            self.write("INSERT OR IGNORE INTO tickets VALUES (?, ?)", params![id, change.id])?;
        }
        Ok(())
    }
}
