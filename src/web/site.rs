//! The state that all handlers share.

use std::sync::Arc;

use anyhow::Result;
use axum::extract::State;
use debwright_engine::journal::Journal;
use debwright_engine::release::options::Options;
use debwright_engine::session::Session;
use debwright_model::config::{Config, Project};
use debwright_model::{ReleaseLine, Report, RunId};
use tokio::sync::Semaphore;

use super::access::Access;
use super::bodies::BodyReader;
use super::error::{HttpError, HttpResult};

/// Queues a release, and returns whether the request merged with one that was already waiting.
pub type QueueRelease = Arc<dyn Fn(&ReleaseLine, Options) -> Result<bool> + Send + Sync>;

/// Blocking work that requires an engine session.
pub type SessionWork = Box<dyn FnOnce(Session) + Send>;

/// Runs work for the named caller on a thread of the daemon, like a command from its socket.
pub type SpawnSession = Arc<dyn Fn(String, SessionWork) -> Result<()> + Send + Sync>;

/// The web site's state under one config. A reload replaces it.
pub struct Site {
    pub config: Arc<Config>,
    pub access: Access,
    pub queue_release: QueueRelease,
    pub spawn_session: SpawnSession,
    /// Limits how many requests use the journal at once.
    pub journal_permits: Arc<Semaphore>,
    pub bodies: BodyReader,
}

/// The extractor through which a handler gets the [`Site`].
pub type SiteState = State<Arc<Site>>;

impl Site {
    /// Opens the journal and runs blocking work, away from the thread that serves all connections.
    pub async fn with_journal<T: Send + 'static>(
        self: Arc<Self>,
        work: impl FnOnce(&Self, &Journal) -> HttpResult<T> + Send + 'static,
    ) -> HttpResult<T> {
        let permit = self.journal_permits.clone().acquire_owned().await?;
        tokio::task::spawn_blocking(move || {
            let _permit = permit;
            work(&self, &Journal::open(&self.config.state)?)
        })
        .await?
    }

    /// Looks up a configured project, and fails with 404 if there is none of this name.
    pub fn project(&self, name: &str) -> HttpResult<&Project> {
        let found = self.config.projects.values().find(|project| project.name.as_str() == name);
        found.ok_or_else(|| HttpError::not_found(format!("there is no project {name:?}")))
    }
}

/// Looks up a run by the id in a URL path, and fails with 404 if there is no such run.
pub fn find_run(journal: &Journal, id: &str) -> HttpResult<(RunId, Report)> {
    let not_found = || HttpError::not_found(format!("there is no run {id}"));
    let run = id.parse().map_err(|_| not_found())?;
    Ok((run, journal.run(run)?.ok_or_else(not_found)?))
}
