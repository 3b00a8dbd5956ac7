//! Queries the changes of all releases: which release contains a change, and which changes match a
//! search.

use anyhow::Result;
use debwright_model::notes::Ticket;
use debwright_model::version::Version;
use debwright_model::{ProjectName, RunId};
use itertools::Itertools;
use rusqlite::{Params, params};
use serde::{Deserialize, Serialize};

use super::database::{Journal, parsed};

/// A change, with a release whose notes list it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ReleasedChange {
    pub project: ProjectName,
    pub release: Version,
    pub run: RunId,
    pub commit: String,
    pub author: String,
    pub summary: String,
    pub tickets: Vec<Ticket>,
}

/// What to search the changes for.
pub enum ChangeQuery<'a> {
    Ticket(&'a str),
    /// A prefix of the commit id, in lower case.
    Commit(&'a str),
    /// Words that must all occur in the change's summary or tickets.
    Words(&'a [&'a str]),
}

/// Returns an SQL condition: the release of `run` contains the changes of the `releases` row with
/// the alias `release`. A maintenance release contains the earlier releases of its branch, and the
/// main line up to the release that it has branched from.
fn contains_release_sql(run: &str, release: &str) -> String {
    let last_contained = format!(
        "CASE {release}.branch
         WHEN (SELECT branch FROM releases WHERE run = {run}) THEN {run}
         WHEN '' THEN (SELECT branched_from FROM releases WHERE run = {run})
         ELSE 0 END"
    );
    format!(
        "({release}.run <= {run} AND {release}.run <= {last_contained}
          AND ({release}.passed_by IS NULL OR {release}.passed_by > {last_contained}))"
    )
}

/// Returns an SQL condition: the release of `run` in the project `?1` contains the commit.
fn contains_commit_sql(run: &str, commit: &str) -> String {
    format!(
        "EXISTS (SELECT 1 FROM changes twin CROSS JOIN releases its ON its.run = twin.run
                 WHERE twin.commit_id = {commit} AND its.project = ?1 AND {})",
        contains_release_sql(run, "its")
    )
}

/// Returns an SQL condition for the releases `r` of the project `?1` whose changes the run `?2`
/// contains and the run `?3` does not.
fn beyond_sql() -> String {
    format!(
        "r.project = ?1 AND {} AND NOT {}",
        contains_release_sql("?2", "r"),
        contains_release_sql("?3", "r")
    )
}

impl Journal {
    /// Searches the changes of all releases, and returns the matches oldest first. A change from a
    /// withdrawn release can appear twice.
    pub(crate) fn find_changes(
        &self,
        search_for: ChangeQuery,
        projects: Option<&[&ProjectName]>,
        limit: u32,
    ) -> Result<Vec<ReleasedChange>> {
        let (tables, condition, order, text) = match search_for {
            ChangeQuery::Ticket(id) => (
                "tickets t CROSS JOIN changes c ON c.id = t.change",
                "t.id = ?1",
                "c.run, c.id",
                id.to_owned(),
            ),
            ChangeQuery::Commit(prefix) => (
                "changes c",
                "c.commit_id >= ?1 AND c.commit_id < ?1 || 'g'",
                "+c.run, c.id",
                prefix.into(),
            ),
            ChangeQuery::Words(words) => (
                "words CROSS JOIN changes c ON c.id = words.rowid",
                "words MATCH ?1",
                "words.rowid",
                words.iter().map(|word| search_phrase(word)).join(" "),
            ),
        };
        let clauses = format!(
            "{tables} CROSS JOIN releases r ON r.run = c.run
             WHERE {condition} AND (?2 IS NULL OR r.project IN (SELECT value FROM json_each(?2)))
             ORDER BY {order} LIMIT ?3"
        );
        let projects = projects.map(serde_json::to_string).transpose()?;
        self.select_changes(&clauses, params![text, projects, limit])
    }

    /// Returns the versions of all releases that the release of `run` contains, including its own.
    pub(crate) fn contained_releases(
        &self,
        project: &ProjectName,
        run: RunId,
    ) -> Result<Vec<Version>> {
        let condition = contains_release_sql("?2", "r");
        let query =
            format!("SELECT r.version FROM releases r WHERE r.project = ?1 AND {condition}");
        let mut query = self.db.prepare(&query)?;
        let rows = query.query_map(params![project.as_str(), run], |row| parsed(row, 0))?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    /// Whether the release of `run` contains the commit.
    pub(crate) fn contains_commit(
        &self,
        project: &ProjectName,
        run: RunId,
        commit: &str,
    ) -> Result<bool> {
        let mut query =
            self.db.prepare_cached(&format!("SELECT {}", contains_commit_sql("?2", "?3")))?;
        Ok(query.query_row(params![project.as_str(), run, commit], |row| row.get(0))?)
    }

    /// Returns the changes that the release of `run` contains and the release of `other` does not,
    /// newest release first.
    pub(crate) fn changes_beyond(
        &self,
        project: &ProjectName,
        (run, other): (RunId, RunId),
        limit: u32,
    ) -> Result<Vec<ReleasedChange>> {
        let clauses = format!(
            "releases r CROSS JOIN changes c ON c.run = r.run WHERE {} AND NOT {}
             ORDER BY r.run DESC, c.id LIMIT ?4",
            beyond_sql(),
            contains_commit_sql("?3", "c.commit_id")
        );
        self.select_changes(&clauses, params![project.as_str(), run, other, limit])
    }

    /// Returns how many releases the changes of [`Self::changes_beyond`] come from, and how many
    /// further commits of those releases were counted but not indexed.
    pub(crate) fn count_beyond(
        &self,
        project: &ProjectName,
        (run, other): (RunId, RunId),
    ) -> Result<(u32, u32)> {
        let query = format!(
            "SELECT count(*), coalesce(sum(unread), 0) FROM releases r WHERE {}",
            beyond_sql()
        );
        Ok(self
            .db
            .query_row(&query, params![project.as_str(), run, other], |row| row.try_into())?)
    }

    /// Returns the runs that accepted an ABI break, among the releases that `run` contains and
    /// `other` does not.
    pub(crate) fn accepted_beyond(
        &self,
        project: &ProjectName,
        (run, other): (RunId, RunId),
    ) -> Result<Vec<RunId>> {
        let mut query = self.db.prepare(&format!(
            "SELECT r.run FROM runs INDEXED BY accepted_breaks
             CROSS JOIN releases r ON r.run = runs.id
             WHERE runs.project = ?1 AND json_valid(report)
               AND report ->> 'abi_break_accepted' IS NOT NULL AND {}
             ORDER BY r.run DESC",
            beyond_sql()
        ))?;
        let rows = query.query_map(params![project.as_str(), run, other], |row| row.get(0))?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    /// Returns how many commits were counted but not indexed. A search cannot find these commits.
    pub(crate) fn unindexed_commits(&self, project: Option<&ProjectName>) -> Result<u32> {
        let query =
            "SELECT coalesce(sum(unread), 0) FROM releases WHERE ?1 IS NULL OR project = ?1";
        Ok(self.db.query_row(query, [project.map(ProjectName::as_str)], |row| row.get(0))?)
    }

    /// Selects changes. `clauses` is the rest of the query after `FROM`.
    fn select_changes(&self, clauses: &str, values: impl Params) -> Result<Vec<ReleasedChange>> {
        let mut query = self.db.prepare_cached(&format!(
            "SELECT r.project, r.version, r.run, c.commit_id, c.author, c.summary, c.tickets
             FROM {clauses}"
        ))?;
        let rows = query.query_and_then(values, |row| {
            Ok(ReleasedChange {
                project: parsed(row, 0)?,
                release: parsed(row, 1)?,
                run: row.get(2)?,
                commit: row.get(3)?,
                author: row.get(4)?,
                summary: row.get(5)?,
                tickets: serde_json::from_str(&row.get::<_, String>(6)?)?,
            })
        })?;
        rows.collect()
    }
}

/// Quotes a word for a full-text search, so that no part of it is read as an operator. A word also
/// matches as a prefix, unless it is short or does not end in a letter: 12 must not match 123.
fn search_phrase(word: &str) -> String {
    let matches_as_prefix = word.chars().count() > 2 && word.ends_with(char::is_alphabetic);
    format!("\"{}\"{}", word.replace('"', "\"\""), if matches_as_prefix { "*" } else { "" })
}
