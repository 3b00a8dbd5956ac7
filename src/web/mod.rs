//! The HTTP side of the daemon: status pages, the API, push hooks, metrics and the APT repository.

mod access;
mod api;
mod files;
mod hooks;
mod listener;
mod metrics;
mod pages;
mod refusal;
mod sender;
mod stall;
mod trigger;

use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::middleware::{from_fn, from_fn_with_state};
use axum::routing::{get, post};
use tokio::sync::Semaphore;

use crate::config::http::Http;
use crate::config::{Config, Project, ProjectName};
use crate::journal::{Journal, Report};
use crate::release::Options;
use access::Access;
use listener::Listener;
use refusal::{Answer, Refusal};

/// Requests that use the journal at once. Others wait, so that no crowd starves the releases.
const WORKERS: usize = 4;

/// Asks for a release, and tells whether that merged with one that already waited.
type Queue = Arc<dyn Fn(&ProjectName, Options) -> Result<bool> + Send + Sync>;

pub struct Server {
    queue: Queue,
    listener: Option<Listener>,
}

impl Server {
    /// Listens nowhere yet.
    pub fn new(
        queue: impl Fn(&ProjectName, Options) -> Result<bool> + Send + Sync + 'static,
    ) -> Self {
        Self { queue: Arc::new(queue), listener: None }
    }

    /// Starts, moves or stops the listener as this config says. After an error nothing has changed.
    pub fn follow(&mut self, config: &Arc<Config>) -> Result<()> {
        let Some(http) = &config.http else {
            self.listener = None;
            return Ok(());
        };
        let site = Site {
            config: config.clone(),
            access: Access::new(config, http)?,
            queue: self.queue.clone(),
            workers: Arc::new(Semaphore::new(WORKERS)),
            bodies: trigger::Bodies::default(),
        };
        if site.access.admits_nobody() {
            tracing::warn!("nobody can read the status page: set [http] token, or public = true");
        }
        let routes = routes(Arc::new(site));
        match &self.listener {
            Some(listener) if listener.asked == http.listen => listener.set_routes(routes),
            old => {
                let advice = match old {
                    Some(_) => {
                        "choose another [http] listen, or restart if this daemon holds the port"
                    }
                    None => "choose another [http] listen",
                };
                let new = Listener::start(http, routes)
                    .with_context(|| format!("cannot listen on {} ({advice})", http.listen.0))?;
                tracing::info!("listening on http://{}", new.bound);
                self.listener = Some(new);
            }
        }
        if let Some(listener) = &self.listener {
            let _ = http.bound.set(listener.bound);
        }
        Ok(())
    }
}

/// Fails if the daemon would refuse this `[http]` table. Binds nothing.
pub fn check(config: &Config, http: &Http) -> Result<()> {
    Access::new(config, http).map(drop)
}

/// What the handlers share, for one config.
struct Site {
    config: Arc<Config>,
    access: Access,
    queue: Queue,
    workers: Arc<Semaphore>,
    bodies: trigger::Bodies,
}

type Shared = State<Arc<Site>>;

impl Site {
    /// Does blocking work away from the thread that serves all connections.
    async fn work<T: Send + 'static>(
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

    fn project(&self, name: &str) -> Answer<&Project> {
        let found = self.config.projects.values().find(|project| project.name.as_str() == name);
        found.ok_or_else(|| Refusal::not_found(format!("there is no project {name:?}")))
    }
}

/// The run that a path names.
fn find_run(journal: &Journal, id: &str) -> Answer<(crate::journal::RunId, Report)> {
    let missing = || Refusal::not_found(format!("there is no run {id}"));
    let run = id.parse().map_err(|_| missing())?;
    Ok((run, journal.run(run)?.ok_or_else(missing)?))
}

fn routes(site: Arc<Site>) -> Router {
    let for_readers = Router::new()
        .route("/", get(pages::overview))
        .route("/runs", get(pages::history))
        .route("/runs/{id}", get(pages::run))
        .route("/runs/{id}/log", get(files::log))
        .route("/runs/{id}/packages/{file}", get(files::package))
        .route("/api/v1/projects", get(api::projects))
        .route("/api/v1/runs", get(api::runs))
        .route("/api/v1/runs/{id}", get(api::run))
        .route("/metrics", get(metrics::metrics))
        .route_layer(from_fn_with_state(site.clone(), access::readers_only));
    Router::new()
        .route("/api/v1/projects/{name}/releases", post(api::release))
        .route("/hooks/{name}", post(hooks::push))
        .route("/apt/{*path}", get(files::repository))
        .route("/assets/{name}", get(pages::asset))
        .route("/healthz", get(health))
        .merge(for_readers)
        .fallback(async || Refusal::not_found("there is nothing at this address"))
        .method_not_allowed_fallback(async || {
            Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "this address takes another method")
        })
        .layer(from_fn_with_state(site.clone(), access::own_host_only))
        .layer(from_fn(refusal::as_page_for_browsers))
        .layer(axum::middleware::map_response(access::add_policies))
        .with_state(site)
}

/// Anyone may ask, so the cause of a failure goes only to the log.
async fn health(State(site): Shared) -> Answer<&'static str> {
    site.work(|_, _| Ok("ok\n"))
        .await
        .map_err(|_| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "the journal cannot be opened"))
}
