//! The HTTP side of the daemon: status pages, the API, push hooks, metrics and the APT repository.

mod access;
mod api;
mod bodies;
mod files;
mod hooks;
mod layers;
mod listener;
mod metrics;
mod pages;
mod refusal;
mod sender;
mod site;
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

use crate::config::Config;
use crate::model::ProjectName;
use crate::release::Options;
use access::Access;
use bodies::Bodies;
use listener::Listener;
use refusal::{Answer, Refusal};
use site::{Queue, Shared, Site};

/// Requests that use the journal at once. Others wait, so that no crowd starves the releases.
const WORKERS: usize = 4;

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
            bodies: Bodies::default(),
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

fn routes(site: Arc<Site>) -> Router {
    let for_readers = Router::new()
        .route("/", get(pages::overview))
        .route("/runs", get(pages::history))
        .route("/runs/{id}", get(pages::run))
        .route("/runs/{id}/log", get(files::log))
        .route("/runs/{id}/log/{distribution}/{architecture}", get(files::target_log))
        .route("/runs/{id}/packages/{file}", get(files::package))
        .route("/api/v1/projects", get(api::projects))
        .route("/api/v1/runs", get(api::runs))
        .route("/api/v1/runs/{id}", get(api::run))
        .route("/metrics", get(metrics::metrics))
        .route_layer(from_fn_with_state(site.clone(), layers::readers_only));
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
        .layer(from_fn_with_state(site.clone(), layers::own_host_only))
        .layer(from_fn(layers::as_page_for_browsers))
        .layer(axum::middleware::map_response(layers::add_policies))
        .with_state(site)
}

/// Anyone may ask, so the cause of a failure goes only to the log.
async fn health(State(site): Shared) -> Answer<&'static str> {
    site.work(|_, _| Ok("ok\n"))
        .await
        .map_err(|_| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "the journal cannot be opened"))
}
