//! The changes of all releases: which release holds which, and finding one.

use anyhow::Result;
use debwright_model::notes::Ticket;
use debwright_model::version::Version;
use debwright_model::{ProjectName, RunId};
use rusqlite::{Params, params};
use serde::{Deserialize, Serialize};

use super::database::{Journal, parsed};

/// A change, and a release whose notes have it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Released {
    pub project: ProjectName,
    pub release: Version,
    pub run: RunId,
    pub commit: String,
    pub author: String,
    pub summary: String,
    pub tickets: Vec<Ticket>,
}

pub enum Sought<'a> {
    Ticket(&'a str),
    /// The start of its id, in lower case.
    Commit(&'a str),
    /// All of them must be there.
    Words(&'a [&'a str]),
}

/// SQL for: the release of the run `holder` holds the changes of the row `release`.
fn holds(holder: &str, release: &str) -> String {
    format!(
        "({release}.run <= {holder} AND ({release}.passed_by IS NULL OR {release}.passed_by > {holder}))"
    )
}

/// SQL for: the release of the run `holder`, of the project `?1`, holds this commit.
fn holds_commit(holder: &str, commit: &str) -> String {
    format!(
        "EXISTS (SELECT 1 FROM changes twin CROSS JOIN releases its ON its.run = twin.run
                 WHERE twin.commit_id = {commit} AND its.project = ?1 AND {})",
        holds(holder, "its")
    )
}

/// SQL for the releases of the project `?1` that the run `?2` holds, and `?3` does not.
fn beyond() -> String {
    format!("r.project = ?1 AND {} AND NOT {}", holds("?2", "r"), holds("?3", "r"))
}

impl Journal {
    /// Oldest first. A change that a withdrawn release had can be there twice.
    pub fn find_changes(
        &self,
        sought: Sought,
        projects: Option<&[&ProjectName]>,
        limit: u32,
    ) -> Result<Vec<Released>> {
        let (tables, condition, order, text) = match sought {
            Sought::Ticket(id) => (
                "tickets t CROSS JOIN changes c ON c.id = t.change",
                "t.id = ?1",
                "c.run, c.id",
                id.to_owned(),
            ),
            Sought::Commit(start) => (
                "changes c",
                "c.commit_id >= ?1 AND c.commit_id < ?1 || 'g'",
                "+c.run, c.id",
                start.into(),
            ),
            Sought::Words(words) => (
                "words CROSS JOIN changes c ON c.id = words.rowid",
                "words MATCH ?1",
                "words.rowid",
                Vec::from_iter(words.iter().map(|word| phrase(word))).join(" "),
            ),
        };
        let rest = format!(
            "{tables} CROSS JOIN releases r ON r.run = c.run
             WHERE {condition} AND (?2 IS NULL OR r.project IN (SELECT value FROM json_each(?2))) ORDER BY {order} LIMIT ?3"
        );
        self.changes(&rest, params![text, projects.map(serde_json::to_string).transpose()?, limit])
    }

    pub fn holds_commit(&self, project: &ProjectName, run: RunId, commit: &str) -> Result<bool> {
        let mut query = self.db.prepare_cached(&format!("SELECT {}", holds_commit("?2", "?3")))?;
        Ok(query.query_row(params![project.as_str(), run, commit], |row| row.get(0))?)
    }

    /// What the release of `run` holds and that of `other` does not, the newest release first.
    pub fn changes_beyond(
        &self,
        project: &ProjectName,
        (run, other): (RunId, RunId),
        limit: u32,
    ) -> Result<Vec<Released>> {
        let rest = format!(
            "releases r CROSS JOIN changes c ON c.run = r.run WHERE {} AND NOT {}
             ORDER BY r.run DESC, c.id LIMIT ?4",
            beyond(),
            holds_commit("?3", "c.commit_id")
        );
        self.changes(&rest, params![project.as_str(), run, other, limit])
    }

    /// How many releases those changes come from, and how many more commits these have only counted.
    pub fn count_beyond(
        &self,
        project: &ProjectName,
        (run, other): (RunId, RunId),
    ) -> Result<(u32, u32)> {
        let query =
            format!("SELECT count(*), coalesce(sum(unread), 0) FROM releases r WHERE {}", beyond());
        Ok(self
            .db
            .query_row(&query, params![project.as_str(), run, other], |row| row.try_into())?)
    }

    /// The runs among those releases at which a break of the ABI was accepted.
    pub fn accepted_beyond(
        &self,
        project: &ProjectName,
        (run, other): (RunId, RunId),
    ) -> Result<Vec<RunId>> {
        let mut query = self.db.prepare(&format!(
            "SELECT r.run FROM runs INDEXED BY accepted_breaks CROSS JOIN releases r ON r.run = runs.id
             WHERE runs.project = ?1 AND json_valid(report) AND report ->> 'abi_break_accepted' IS NOT NULL
             AND {} ORDER BY r.run DESC",
            beyond()
        ))?;
        let rows = query.query_map(params![project.as_str(), run, other], |row| row.get(0))?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    /// How many commits releases have only counted, so that no search finds them.
    pub fn unread_commits(&self, project: Option<&ProjectName>) -> Result<u32> {
        let query =
            "SELECT coalesce(sum(unread), 0) FROM releases WHERE ?1 IS NULL OR project = ?1";
        Ok(self.db.query_row(query, [project.map(ProjectName::as_str)], |row| row.get(0))?)
    }

    fn changes(&self, rest: &str, values: impl Params) -> Result<Vec<Released>> {
        let mut query = self.db.prepare_cached(&format!(
            "SELECT r.project, r.version, r.run, c.commit_id, c.author, c.summary, c.tickets FROM {rest}"
        ))?;
        let rows = query.query_and_then(values, |row| {
            Ok(Released {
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

/// Quoted, so that nothing in it is an operator. A word may go on, but 12 does not mean 123.
fn phrase(word: &str) -> String {
    let may_go_on = word.chars().count() > 2 && word.ends_with(char::is_alphabetic);
    format!("\"{}\"{}", word.replace('"', "\"\""), if may_go_on { "*" } else { "" })
}
