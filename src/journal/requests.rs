//! The releases that the API and push hooks have accepted: kept so that a repeat starts nothing,
//! and so that a restart loses none that still waited.

use anyhow::Result;
use jiff::SignedDuration;
use rusqlite::{OptionalExtension, params};

use super::database::{Journal, parsed};
use crate::base::clock::now;
use crate::model::{Kind, Outcome, ProjectName, Trigger};

const KEPT_FOR: SignedDuration = SignedDuration::from_hours(30 * 24);
/// For each project and origin, so that a busy hook pushes out no idempotency key.
const MOST_KEPT: u32 = 1000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Request {
    pub trigger: Trigger,
    pub force: bool,
}

impl Journal {
    /// Stores the request, unless one with this digest is known: then it returns that one.
    pub fn add_request(
        &self,
        project: &ProjectName,
        request: Request,
        digest: Option<&str>,
    ) -> Result<Option<Request>> {
        let (name, origin) = (project.as_str(), request.trigger.as_str());
        self.transaction(|| {
            self.db.execute("DELETE FROM requests WHERE at < ?", [(now() - KEPT_FOR).as_millisecond()])?;
            let query = "SELECT force FROM requests WHERE project = ? AND origin = ? AND digest = ?";
            let known = self.db.query_row(query, params![name, origin, digest], |row| row.get(0));
            if let Some(force) = known.optional()? {
                return Ok(Some(Request { force, ..request }));
            }
            // A call that finishes an earlier run ends with that run, and makes no new one.
            let stopped = self.open_run(project)?.filter(|run| run.outcome != Outcome::Running);
            let after_run = match stopped.and_then(|report| report.run) {
                Some(run) => run - 1,
                None => self.newest_release_run(project)?,
            };
            self.db.execute(
                "INSERT INTO requests (project, origin, digest, force, at, after_run) VALUES (?, ?, ?, ?, ?, ?)",
                params![name, origin, digest, request.force, now().as_millisecond(), after_run],
            )?;
            self.db.execute(
                "DELETE FROM requests WHERE id IN (SELECT id FROM requests WHERE project = ? AND origin = ?
                                                   ORDER BY id DESC LIMIT -1 OFFSET ?)",
                params![name, origin, MOST_KEPT],
            )?;
            Ok(None)
        })
    }

    /// What the accepted requests that no run has dealt with amount to, if there are any.
    pub fn unserved_request(&self, project: &ProjectName) -> Result<Option<Request>> {
        // 'api' sorts first, and a pause does not hold it back.
        let query =
            "SELECT min(origin), max(force) FROM requests WHERE project = ? AND after_run >= ?
                     GROUP BY project";
        let values = params![project.as_str(), self.newest_release_run(project)?];
        let read =
            |row: &rusqlite::Row| Ok(Request { trigger: parsed(row, 0)?, force: row.get(1)? });
        Ok(self.db.query_row(query, values, read).optional()?)
    }

    fn newest_release_run(&self, project: &ProjectName) -> Result<i64> {
        let query = "SELECT id FROM runs WHERE project = ? AND kind = ? ORDER BY id DESC LIMIT 1";
        let values = [project.as_str(), Kind::Release.as_str()];
        Ok(self.db.query_row(query, values, |row| row.get(0)).optional()?.unwrap_or(0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    #[test]
    fn the_oldest_requests_are_forgotten_and_only_those_of_the_busy_origin() {
        let folder = tempfile::tempdir().unwrap();
        let config = Config::from_text("state_dir = 's'", &folder.path().join("c")).unwrap();
        let journal = Journal::open(&config.state).unwrap();
        let is_known = |trigger, digest: u32| {
            let request = Request { trigger, force: false };
            let digest = digest.to_string();
            journal.add_request(&ProjectName::default(), request, Some(&digest)).unwrap().is_some()
        };
        assert!(!is_known(Trigger::Api, 0));
        let flood = || Ok((0..=MOST_KEPT).any(|digest| is_known(Trigger::Hook, digest)));
        assert!(!journal.transaction(flood).unwrap());
        assert!(is_known(Trigger::Api, 0) && is_known(Trigger::Hook, 1));
        assert!(!is_known(Trigger::Hook, 0));

        journal.db.execute("UPDATE requests SET at = at - 31 * 86400000", []).unwrap();
        assert!(!is_known(Trigger::Api, 0));
    }
}
