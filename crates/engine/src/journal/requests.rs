//! The releases that the API, push hooks, schedules and other releases have asked for: kept so that a repeat starts
//! nothing, and so that a plan follows each, also across a restart.

use anyhow::Result;
use debwright_base::clock::now;
use debwright_model::{ProjectName, Trigger};
use jiff::SignedDuration;
use rusqlite::{OptionalExtension, params};

use super::database::{Journal, parsed};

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

            self.db.execute(
                "INSERT INTO requests (project, origin, digest, force, at) VALUES (?, ?, ?, ?, ?)",
                params![name, origin, digest, request.force, now().as_millisecond()],
            )?;
            self.db.execute(
                "DELETE FROM requests WHERE id IN (SELECT id FROM requests WHERE project = ? AND origin = ?
                                                   ORDER BY id DESC LIMIT -1 OFFSET ?)",
                params![name, origin, MOST_KEPT],
            )?;
            Ok(None)
        })
    }

    /// What the accepted requests that no plan has followed amount to, if there are any.
    pub fn unserved_request(&self, project: &ProjectName) -> Result<Option<Request>> {
        // 'api' sorts first, and a pause does not hold it back.
        let query = "SELECT min(origin), max(force) FROM requests WHERE project = ? AND NOT served
                     GROUP BY project";

        let read =
            |row: &rusqlite::Row| Ok(Request { trigger: parsed(row, 0)?, force: row.get(1)? });
        Ok(self.db.query_row(query, [project.as_str()], read).optional()?)
    }

    /// The newest unserved request. A plan that begins after this call serves all up to it.
    pub fn newest_unserved(&self, project: &ProjectName) -> Result<Option<i64>> {
        let query = "SELECT max(id) FROM requests WHERE project = ? AND NOT served";
        // A request is queued while it is being stored, and the transaction waits for that.
        self.transaction(|| Ok(self.db.query_row(query, [project.as_str()], |row| row.get(0))?))
    }

    /// A plan that was not forced does not serve a request for force.
    pub fn serve_requests(&self, project: &ProjectName, up_to: i64, forced: bool) -> Result<()> {
        let query = "UPDATE requests SET served = 1 WHERE project = ? AND id <= ? AND force <= ? AND NOT served";
        self.db.execute(query, params![project.as_str(), up_to, forced])?;
        Ok(())
    }

    /// Those of a `release --all` that has ended, such as by Ctrl-C.
    pub fn drop_manual_requests(&self) -> Result<()> {
        self.db
            .execute("UPDATE requests SET served = 1 WHERE origin = 'manual' AND NOT served", [])?;
        Ok(())
    }

    /// For a project that is paused.
    pub fn drop_automatic_requests(&self, project: &ProjectName) -> Result<()> {
        let query = "UPDATE requests SET served = 1 WHERE project = ? AND origin NOT IN ('api', 'manual') AND NOT served";
        self.db.execute(query, [project.as_str()])?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use debwright_model::config::Config;

    #[test]
    fn the_oldest_requests_are_forgotten_and_only_those_of_the_busy_origin() {
        let directory = tempfile::tempdir().unwrap();
        let config = Config::from_text("state_dir = 's'", &directory.path().join("c")).unwrap();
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
