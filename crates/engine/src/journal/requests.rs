//! The release requests from the API, push hooks, schedules and other releases.
//!
//! Requests are stored so that a repeated request starts nothing, and so that every request leads
//! to a plan, even across a restart. A request is *served* once that plan has been computed.

use anyhow::Result;
use debwright_base::clock::now;
use debwright_model::{ReleaseLine, Trigger};
use jiff::SignedDuration;
use rusqlite::{OptionalExtension, params};

use super::database::{Journal, parsed};

const MAX_AGE: SignedDuration = SignedDuration::from_hours(30 * 24);
/// How many requests are kept for each project and origin. The limit is per origin, so that a busy
/// hook cannot evict the API's idempotency keys.
const MAX_REQUESTS: u32 = 1000;

/// A request to release a project.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Request {
    pub trigger: Trigger,
    pub force: bool,
}

impl Journal {
    /// Stores a request. If a request with the same digest exists, stores nothing and returns the
    /// existing request.
    pub fn add_request(
        &self,
        line: &ReleaseLine,
        request: Request,
        digest: Option<&str>,
    ) -> Result<Option<Request>> {
        let name = line.key();
        let origin = request.trigger.as_str();
        self.transaction(|| {
            let cutoff = (now() - MAX_AGE).as_millisecond();
            self.db.execute("DELETE FROM requests WHERE at < ?", [cutoff])?;

            let query =
                "SELECT force FROM requests WHERE project = ? AND origin = ? AND digest = ?";
            let known = self.db.query_row(query, params![name, origin, digest], |row| row.get(0));
            if let Some(force) = known.optional()? {
                return Ok(Some(Request { force, ..request }));
            }

            self.db.execute(
                "INSERT INTO requests (project, origin, digest, force, at) VALUES (?, ?, ?, ?, ?)",
                params![name, origin, digest, request.force, now().as_millisecond()],
            )?;
            self.db.execute(
                "DELETE FROM requests WHERE id IN (SELECT id FROM requests
                                                   WHERE project = ? AND origin = ?
                                                   ORDER BY id DESC LIMIT -1 OFFSET ?)",
                params![name, origin, MAX_REQUESTS],
            )?;
            Ok(None)
        })
    }

    /// Combines the line's unserved requests into a single request. Returns `None` if there are
    /// none.
    pub fn unserved_request(&self, line: &ReleaseLine) -> Result<Option<Request>> {
        // `min` prefers the origin 'api', whose requests are not blocked by a pause.
        let query = "SELECT min(origin), max(force) FROM requests WHERE project = ? AND NOT served
                     GROUP BY project";

        let read =
            |row: &rusqlite::Row| Ok(Request { trigger: parsed(row, 0)?, force: row.get(1)? });
        Ok(self.db.query_row(query, [line.key()], read).optional()?)
    }

    /// Returns the id of the newest unserved request. A plan that begins after this call serves all
    /// requests up to that id.
    pub(crate) fn newest_unserved(&self, line: &ReleaseLine) -> Result<Option<i64>> {
        let query = "SELECT max(id) FROM requests WHERE project = ? AND NOT served";
        // The web server wakes the worker before it commits the request's row. This transaction
        // waits for that commit.
        self.transaction(|| Ok(self.db.query_row(query, [line.key()], |row| row.get(0))?))
    }

    /// Marks the requests up to the id `up_to` as served. Only a forced plan serves a forced
    /// request.
    pub(crate) fn serve_requests(
        &self,
        line: &ReleaseLine,
        up_to: i64,
        forced: bool,
    ) -> Result<()> {
        let query = "UPDATE requests SET served = 1
                     WHERE project = ? AND id <= ? AND force <= ? AND NOT served";
        self.db.execute(query, params![line.key(), up_to, forced])?;
        Ok(())
    }

    /// Discards the requests of a `release --all` that has ended, for example by Ctrl-C.
    pub(crate) fn drop_manual_requests(&self) -> Result<()> {
        self.db
            .execute("UPDATE requests SET served = 1 WHERE origin = 'manual' AND NOT served", [])?;
        Ok(())
    }

    /// Discards the automatic requests of a line, for when the line is paused.
    pub(crate) fn drop_automatic_requests(&self, line: &ReleaseLine) -> Result<()> {
        let query = "UPDATE requests SET served = 1
                     WHERE project = ? AND origin NOT IN ('api', 'manual') AND NOT served";
        self.db.execute(query, [line.key()])?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use debwright_model::ProjectName;
    use debwright_model::config::Config;

    #[test]
    fn the_oldest_requests_are_forgotten_and_only_those_of_the_busy_origin() {
        let directory = tempfile::tempdir().unwrap();
        let config = Config::from_text("state_dir = 's'", &directory.path().join("c")).unwrap();
        let journal = Journal::open(&config.state).unwrap();
        let is_known = |trigger, digest: u32| {
            let request = Request { trigger, force: false };
            let digest = digest.to_string();
            journal
                .add_request(&ProjectName::default().main_line(), request, Some(&digest))
                .unwrap()
                .is_some()
        };
        assert!(!is_known(Trigger::Api, 0));
        let flood = || Ok((0..=MAX_REQUESTS).any(|digest| is_known(Trigger::Hook, digest)));
        assert!(!journal.transaction(flood).unwrap());
        assert!(is_known(Trigger::Api, 0) && is_known(Trigger::Hook, 1));
        assert!(!is_known(Trigger::Hook, 0));

        journal.db.execute("UPDATE requests SET at = at - 31 * 86400000", []).unwrap();
        assert!(!is_known(Trigger::Api, 0));
    }
}
