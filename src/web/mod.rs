//! The daemon's HTTP server: status pages, JSON API, push hooks, metrics and the APT repository.
//!
//! The daemon owns a [`Server`] and gives it each config that it loads. For each config the server
//! builds a [`Site`], which is the state that all handlers share, and a router. The function
//! [`routes`] lists every URL together with the access check that guards it.
//!
//! A request goes through these modules:
//!
//! 1. `listener` accepts the connection. It, `write_timeout` and `bodies` limit what a client can
//!    use up.
//! 2. `layers` and `login_throttle` are the middleware. `access` and `sessions` decide who may do
//!    what.
//! 3. A handler in `pages`, `api`, `api_actions`, `hooks`, `files` or `metrics` responds.
//! 4. A handler that fails returns an [`HttpError`], which programs get as JSON and browsers as a
//!    page.
//!
//! One thread serves all connections, so a handler must not block. It reads the journal through
//! [`Site::with_journal`]. It never runs a release itself: `trigger` queues a release with the
//! daemon, and `acting` runs an operator's action on one of the daemon's threads.

mod access;
mod acting;
mod api;
mod api_actions;
mod bodies;
mod error;
mod files;
mod hook_signature;
mod hooks;
mod layers;
mod listener;
mod login_throttle;
mod metrics;
mod pages;
mod params;
mod sessions;
mod site;
mod trigger;
mod write_timeout;

use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::State;
use axum::http::{Method, StatusCode, Uri};
use axum::middleware::{from_fn, from_fn_with_state, map_response};
use axum::response::Redirect;
use axum::routing::{get, post};
use debwright_base::error::ResultExt;
use debwright_engine::release::options::Options;
use debwright_model::ReleaseLine;
use debwright_model::config::Config;
use tokio::sync::Semaphore;

use access::Access;
use bodies::BodyReader;
use error::{HttpError, HttpResult};
use listener::Listener;
use sessions::Sessions;
pub use site::SessionWork;
use site::{QueueRelease, Site, SiteState, SpawnSession};

/// How many requests may use the journal at once. Further requests wait, so that heavy traffic
/// cannot starve the releases.
const MAX_JOURNAL_USERS: usize = 4;

/// The HTTP server, with the state that outlives a reload of the config.
pub struct Server {
    queue_release: QueueRelease,
    spawn_session: SpawnSession,
    sessions: Arc<Sessions>,
    listener: Option<Listener>,
}

impl Server {
    /// Creates a server that does not listen until [`Self::apply_config`] is called.
    ///
    /// See [`QueueRelease`] and [`SpawnSession`] for the two callbacks.
    pub fn new(
        queue_release: impl Fn(&ReleaseLine, Options) -> Result<bool> + Send + Sync + 'static,
        spawn_session: impl Fn(String, SessionWork) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self {
            queue_release: Arc::new(queue_release),
            spawn_session: Arc::new(spawn_session),
            sessions: Arc::default(),
            listener: None,
        }
    }

    /// Starts, moves or stops the listener to match the config. An error leaves it unchanged.
    pub fn apply_config(&mut self, config: &Arc<Config>) -> Result<()> {
        let Some(http) = &config.http else {
            self.listener = None;
            return Ok(());
        };

        let site = Site {
            config: config.clone(),
            access: Access::new(config, http, self.sessions.clone())?,
            queue_release: self.queue_release.clone(),
            spawn_session: self.spawn_session.clone(),
            journal_permits: Arc::new(Semaphore::new(MAX_JOURNAL_USERS)),
            bodies: BodyReader::default(),
        };
        if site.access.admits_nobody() {
            tracing::warn!("nobody can read the status page: set [http] token, or public = true");
        }

        let routes = routes(Arc::new(site));
        match &self.listener {
            Some(listener) if listener.configured == http.listen => listener.set_routes(routes),
            previous => {
                let hint = if previous.is_some() {
                    "choose another [http] listen, or restart if this daemon is using the port"
                } else {
                    "choose another [http] listen"
                };
                let listener = Listener::start(http, routes)
                    .with_context(|| format!("cannot listen on {}", http.listen.0))
                    .hint(hint)?;
                tracing::info!("listening on http://{}", listener.bound);
                self.listener = Some(listener);
            }
        }
        if let Some(listener) = &self.listener {
            let _ = http.bound.set(listener.bound);
        }
        Ok(())
    }
}

/// Builds the router, with the routes grouped by who may use them.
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
        .route("/actions/{id}", get(pages::actions::detail))
        .route("/api/v1/projects/{name}/releases/{version}", get(api::release_detail))
        .route("/api/v1/diff", get(api::diff))
        .route("/api/v1/find", get(api::find))
        .route("/api/v1/actions", get(api_actions::list))
        .route("/api/v1/actions/{id}", get(api_actions::detail))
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

    // Each of these handlers either checks access itself or is open to anyone.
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
        .fallback(redirect_or_not_found)
        .method_not_allowed_fallback(async || {
            HttpError::new(StatusCode::METHOD_NOT_ALLOWED, "this URL does not support the method")
        })
        .layer(from_fn_with_state(site.clone(), layers::own_host_only))
        .layer(from_fn_with_state(site.clone(), layers::error_pages_for_browsers))
        .layer(from_fn(login_throttle::slow_down))
        .layer(map_response(layers::add_security_headers))
        .with_state(site)
}

/// Handles unknown paths. People add or drop a final slash, or shorten a URL to go up a level, so
/// such paths redirect to the page that was probably intended.
async fn redirect_or_not_found(
    method: Method,
    uri: Uri,
    view: pages::View,
) -> HttpResult<Redirect> {
    let path = uri.path().trim_matches('/');
    let segments: Vec<_> = path.split('/').collect();
    let intended = match segments[..] {
        _ if method != Method::GET || path.starts_with("api/") => None,
        ["apt"] => Some("apt/".to_owned()),
        ["projects"] => Some(String::new()),
        ["projects", name, "releases"] => Some(format!("projects/{name}")),
        ["runs" | "projects" | "actions" | "diff" | "find" | "sign-in", ..] => {
            uri.path().ends_with('/').then(|| path.to_owned())
        }
        _ => None,
    };
    let intended =
        intended.ok_or_else(|| HttpError::not_found("there is nothing at this address"))?;
    let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    Ok(Redirect::temporary(&view.url(&(intended + &query))))
}

/// Serves `/healthz`. The route is open to anyone, so the cause of a failure is only logged.
async fn health(State(site): SiteState) -> HttpResult<&'static str> {
    site.with_journal(|_, _| Ok("ok\n")).await.map_err(|_| {
        HttpError::new(StatusCode::SERVICE_UNAVAILABLE, "the journal cannot be opened")
    })
}
