//! What all handlers share.

use std::sync::Arc;

use anyhow::Result;
use axum::extract::State;
use debwright_engine::journal::Journal;
use debwright_engine::release::options::Options;
use debwright_engine::session::Session;
use debwright_model::config::{Config, Project};
use debwright_model::{ProjectName, Report, RunId};
use tokio::sync::Semaphore;

use super::access::Access;
use super::bodies::Bodies;
use super::refusal::{Answer, Refusal};

/// Asks for a release, and tells whether that merged with one that already waited.
pub type Queue = Arc<dyn Fn(&ProjectName, Options) -> Result<bool> + Send + Sync>;

/// Does work for the named caller on a thread of the daemon, as for a call over its socket.
pub type Calls = Arc<dyn Fn(String, Box<dyn FnOnce(Session) + Send>) -> Result<()> + Send + Sync>;

/// What the handlers share, for one config.
pub struct Site {
    pub config: Arc<Config>,
    pub access: Access,
    pub queue: Queue,
    pub calls: Calls,
    pub workers: Arc<Semaphore>,
    pub bodies: Bodies,
}

pub type Shared = State<Arc<Site>>;

impl Site {
    /// Does blocking work away from the thread that serves all connections.
    pub async fn work<T: Send + 'static>(
        self: Arc<Self>,
        work: impl FnOnce(&Self, &Journal) -> Answer<T> + Send + 'static,
    ) -> Answer<T> {
        let turn = self.workers.clone().acquire_owned().await?;
        tokio::task::spawn_blocking(move || {
            let _turn = turn;
            work(&self, &Journal::open(&self.config.state)?)
        })
        .await?
    }

    pub fn project(&self, name: &str) -> Answer<&Project> {
        let found = self.config.projects.values().find(|project| project.name.as_str() == name);
        found.ok_or_else(|| Refusal::not_found(format!("there is no project {name:?}")))
    }
}

/// The run that a path names.
pub fn find_run(journal: &Journal, id: &str) -> Answer<(RunId, Report)> {
    let missing = || Refusal::not_found(format!("there is no run {id}"));
    let run = id.parse().map_err(|_| missing())?;
    Ok((run, journal.run(run)?.ok_or_else(missing)?))
}
