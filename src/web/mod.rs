//! The HTTP side of the daemon: status pages, the API, push hooks, metrics and the APT repository.

mod access;
mod acting;
mod api;
mod api_actions;
mod bodies;
mod files;
mod guessing;
mod hooks;
mod layers;
mod listener;
mod metrics;
mod pages;
mod params;
mod refusal;
mod sender;
mod sessions;
mod site;
mod stall;
mod trigger;

use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::State;
use axum::http::{Method, StatusCode, Uri};
use axum::middleware::from_fn_with_state;
use axum::response::Redirect;
use axum::routing::{get, post};
use debwright_engine::release::options::Options;
use debwright_engine::session::Session;
use debwright_model::ProjectName;
use debwright_model::config::Config;
use tokio::sync::Semaphore;

use access::Access;
use bodies::Bodies;
use listener::Listener;
use refusal::{Answer, Refusal};
use sessions::Sessions;
use site::{Calls, Queue, Shared, Site};

/// Requests that use the journal at once. Others wait, so that no crowd starves the releases.
const WORKERS: usize = 4;

pub struct Server {
    queue: Queue,
    calls: Calls,
    sessions: Arc<Sessions>,
    listener: Option<Listener>,
}

impl Server {
    /// Listens nowhere yet.
    pub fn new(
        queue: impl Fn(&ProjectName, Options) -> Result<bool> + Send + Sync + 'static,
        calls: impl Fn(String, Box<dyn FnOnce(Session) + Send>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self {
            queue: Arc::new(queue),
            calls: Arc::new(calls),
            sessions: Arc::default(),
            listener: None,
        }
    }

    /// Starts, moves or stops the listener as this config says. After an error nothing has changed.
    pub fn follow(&mut self, config: &Arc<Config>) -> Result<()> {
        let Some(http) = &config.http else {
            self.listener = None;
            return Ok(());
        };
        let site = Site {
            config: config.clone(),
            access: Access::new(config, http, self.sessions.clone())?,
            queue: self.queue.clone(),
            calls: self.calls.clone(),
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
        .route("/projects/{name}", get(pages::project))
        .route("/projects/{name}/releases/{version}", get(pages::release))
        .route("/diff", get(pages::diff))
        .route("/find", get(pages::find))
        .route("/actions", get(pages::actions::list))
        .route("/actions/{id}", get(pages::actions::one))
        .route("/api/v1/projects/{name}/releases/{version}", get(api::release_detail))
        .route("/api/v1/diff", get(api::diff))
        .route("/api/v1/find", get(api::find))
        .route("/api/v1/actions", get(api_actions::list))
        .route("/api/v1/actions/{id}", get(api_actions::one))
        .route("/api/v1/projects", get(api::projects))
        .route("/api/v1/runs", get(api::runs))
        .route("/api/v1/runs/{id}", get(api::run))
        .route("/metrics", get(metrics::metrics))
        .route_layer(from_fn_with_state(site.clone(), layers::readers_only));
    let downloads = Router::new()
        .route("/runs/{id}/packages/{file}", get(files::package))
        .route("/projects/{name}/releases/{version}/packages/{file}", get(files::released_package))
        .route_layer(from_fn_with_state(site.clone(), layers::downloaders_only));
    let for_clients = Router::new()
        .route("/apt/", get(pages::repository))
        .route("/apt/{*path}", get(files::repository))
        .route_layer(from_fn_with_state(site.clone(), layers::clients_only));
    // Each of these checks its own caller, or is for anyone.
    Router::new()
        .route("/sign-in", get(pages::sign_in_page).post(pages::sign_in))
        .route("/sign-out", post(pages::sign_out))
        .route("/actions/new", get(pages::confirm::page))
        .route("/actions", post(pages::confirm::submit))
        .route("/api/v1/actions/preview", post(api_actions::preview))
        .route("/api/v1/actions", post(api_actions::start))
        .route("/api/v1/projects/{name}/releases", post(api::release))
        .route("/hooks/{name}", post(hooks::push))
        .route("/assets/{name}", get(pages::asset))
        .route("/healthz", get(health))
        .merge(for_readers)
        .merge(downloads)
        .merge(for_clients)
        .fallback(elsewhere)
        .method_not_allowed_fallback(async || {
            Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "this address takes another method")
        })
        .layer(from_fn_with_state(site.clone(), layers::own_host_only))
        .layer(from_fn_with_state(site.clone(), layers::as_page_for_browsers))
        .layer(axum::middleware::from_fn(guessing::slow_down))
        .layer(axum::middleware::map_response(layers::add_policies))
        .with_state(site)
}

/// People add or drop a final slash, and shorten an address to go up.
async fn elsewhere(method: Method, uri: Uri, view: pages::View) -> Answer<Redirect> {
    let path = uri.path().trim_matches('/');
    let meant = match Vec::from_iter(path.split('/'))[..] {
        _ if method != Method::GET || path.starts_with("api/") => None,
        ["apt"] => Some("apt/".to_owned()),
        ["projects"] => Some(String::new()),
        ["projects", name, "releases"] => Some(format!("projects/{name}")),
        ["runs" | "projects" | "actions" | "diff" | "find" | "sign-in", ..] => {
            uri.path().ends_with('/').then(|| path.to_owned())
        }
        _ => None,
    };
    let meant = meant.ok_or_else(|| Refusal::not_found("there is nothing at this address"))?;
    let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    Ok(Redirect::temporary(&view.to(&(meant + &query))))
}

/// Anyone may ask, so the cause of a failure goes only to the log.
async fn health(State(site): Shared) -> Answer<&'static str> {
    site.work(|_, _| Ok("ok\n"))
        .await
        .map_err(|_| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "the journal cannot be opened"))
}
