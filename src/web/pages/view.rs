//! The context in which a page is rendered: its URL, its visitor, and the links that it can offer.

use std::convert::Infallible;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::Method;
use axum::http::request::Parts;
use debwright_engine::journal::Automation;
use debwright_model::config::Config;
use debwright_model::config::http::Login;
use debwright_model::version::Version;
use debwright_model::{ProjectName, ReleaseLine, RunId};
use jiff::Timestamp;
use maud::{Markup, html};
use serde_json::Value;

use super::parts::Clock;
use crate::commands::ReleaseArgs;
use crate::commands::action::Action;
use crate::web::params::{Params, query};
use crate::web::sessions::SignedIn;
use crate::web::site::Site;

/// An extractor that describes the request to a page.
pub struct View {
    pub config: Arc<Config>,
    /// The relative path from the page to the site's root, such as `../`.
    root: String,
    /// The page's path and query, relative to the site's root.
    pub location: String,
    is_get: bool,
    pub params: Params,
    pub signed_in: Option<SignedIn>,
    pub now: Timestamp,
}

impl FromRequestParts<Arc<Site>> for View {
    type Rejection = Infallible;

    async fn from_request_parts(request: &mut Parts, site: &Arc<Site>) -> Result<Self, Infallible> {
        let uri = &request.uri;
        let depth = uri.path().matches('/').count().saturating_sub(1);
        let location =
            uri.path_and_query().map_or("", |path| path.as_str().trim_start_matches('/'));
        Ok(Self {
            config: site.config.clone(),
            root: if depth == 0 { "./".to_owned() } else { "../".repeat(depth) },
            location: location.to_owned(),
            is_get: request.method == Method::GET,
            params: Params::parse(uri.query().unwrap_or_default().as_bytes()),
            signed_in: site.access.signed_in(&request.headers),
            now: Timestamp::now(),
        })
    }
}

impl View {
    /// Turns a path from the site's root into a URL that is relative to this page.
    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.root)
    }

    /// Returns the clock that formats the project's times.
    pub fn clock(&self, project: &ProjectName) -> Clock {
        Clock::new(&self.config, project, self.now)
    }

    pub fn has_operators(&self) -> bool {
        self.config.http.as_ref().is_some_and(|http| !http.operators.is_empty())
    }

    pub fn has_token(&self) -> bool {
        self.config.http.as_ref().is_some_and(|http| http.token.is_some())
    }

    /// Returns the operator who is signed in, or `None` for a reader or an anonymous visitor.
    pub fn operator(&self) -> Option<&Login> {
        self.signed_in.as_ref()?.operator.as_ref()
    }

    /// Returns the URL of the sign-in page, which afterwards leads back to this page.
    pub fn sign_in_url(&self) -> String {
        // The result of a POST cannot be opened again, so the visitor returns to the front page.
        let next = if self.is_get { self.location.clone() } else { String::new() };
        self.url(&format!("sign-in?{}", query([("next", next)])))
    }

    pub fn run_link(&self, run: RunId) -> Markup {
        html! { a href=(self.url(&format!("runs/{run}"))) { "Run " (run) } }
    }

    pub fn project_link(&self, name: &ProjectName) -> Markup {
        html! { a href=(self.url(&format!("projects/{name}"))) { (name) } }
    }

    pub fn release_url(&self, project: &ProjectName, version: &Version) -> String {
        self.url(&format!("projects/{project}/releases/{version}"))
    }

    /// Links to a release's page, which redirects to the run if the version was never released.
    pub fn version_link(&self, project: &ProjectName, version: &Version) -> Markup {
        html! { a.version href=(self.release_url(project, version)) { (version) } }
    }

    /// Renders the project's name, followed by a link to the version.
    pub fn named_version_link(&self, project: &ProjectName, version: &Version) -> Markup {
        html! { (project) " " (self.version_link(project, version)) }
    }

    /// Returns the URL of the page that compares two versions or channels.
    pub fn diff_url(
        &self,
        project: &ProjectName,
        from: &dyn ToString,
        to: &dyn ToString,
    ) -> String {
        let fields =
            [("project", project.to_string()), ("from", from.to_string()), ("to", to.to_string())];
        self.url(&format!("diff?{}", query(fields)))
    }

    /// Renders a button that leads to the preview of an action. Only operators see it.
    pub fn action_button(&self, label: &str, action: &Action) -> Markup {
        let Ok(Value::Object(fields)) = serde_json::to_value(action) else {
            return html! {};
        };
        let fields = fields.iter().filter_map(|(name, value)| match value {
            Value::Null | Value::Bool(false) => None,
            Value::String(text) => Some((name.as_str(), text.clone())),
            other => Some((name.as_str(), other.to_string())),
        });
        let url = self.url(&format!("actions/new?{}", query(fields)));
        html! { @if self.operator().is_some() { a.button href=(url) { (label) } } }
    }

    /// Renders the buttons for an ordinary and for a final release of a line.
    pub fn release_buttons(&self, line: &ReleaseLine) -> Markup {
        let ordinary = ReleaseArgs::of(line);
        let as_final = ReleaseArgs { is_final: true, ..ReleaseArgs::of(line) };
        html! {
            (self.action_button("Release…", &Action::release(&line.project, &ordinary)))
            (self.action_button("Final release…", &Action::release(&line.project, &as_final)))
        }
    }

    /// Renders the button that starts a pause, or the one that ends it.
    pub fn pause_button(&self, automation: &Automation, is_paused: bool) -> Markup {
        if is_paused {
            self.action_button("Unpause…", &Action::unpause(automation))
        } else {
            self.action_button("Pause…", &Action::pause(automation))
        }
    }

    /// Renders the session's form token, which every form that changes something must include.
    pub fn form_token(&self) -> Markup {
        let token = self.signed_in.as_ref().map(|session| session.form_token.expose());
        html! { input type="hidden" name="token" value=[token]; }
    }
}
