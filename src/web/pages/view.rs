//! What a page knows of its request: where it is, who reads it, and so what it can link to.

use std::convert::Infallible;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::Method;
use axum::http::request::Parts;
use debwright_model::config::Config;
use debwright_model::config::http::Login;
use debwright_model::version::Version;
use debwright_model::{ProjectName, RunId};
use jiff::Timestamp;
use maud::{Markup, html};
use serde_json::Value;

use super::parts::Clock;
use crate::commands::action::Action;
use crate::web::params::{Params, query};
use crate::web::sessions::SignedIn;
use crate::web::site::Site;

pub struct View {
    pub config: Arc<Config>,
    /// From the page to the site's top.
    top: String,
    /// From the top, with the query.
    pub here: String,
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
        let here = uri.path_and_query().map_or("", |it| it.as_str().trim_start_matches('/'));
        Ok(Self {
            config: site.config.clone(),
            top: if depth == 0 { "./".to_owned() } else { "../".repeat(depth) },
            here: here.to_owned(),
            is_get: request.method == Method::GET,
            params: Params::parse(uri.query().unwrap_or_default().as_bytes()),
            signed_in: site.access.signed_in(&request.headers),
            now: Timestamp::now(),
        })
    }
}

impl View {
    pub fn to(&self, path: &str) -> String {
        format!("{}{path}", self.top)
    }

    pub fn clock(&self, project: &ProjectName) -> Clock {
        Clock::new(&self.config, project, self.now)
    }

    pub fn has_operators(&self) -> bool {
        self.config.http.as_ref().is_some_and(|http| !http.operators.is_empty())
    }

    pub fn has_token(&self) -> bool {
        self.config.http.as_ref().is_some_and(|http| http.token.is_some())
    }

    /// The one who is signed in, unless that is a reader.
    pub fn operator(&self) -> Option<&Login> {
        self.signed_in.as_ref()?.operator.as_ref()
    }

    /// It leads back to this page.
    pub fn sign_in(&self) -> String {
        // A form's address cannot be opened again, so that leads to the front page.
        let next = if self.is_get { self.here.clone() } else { String::new() };
        self.to(&format!("sign-in?{}", query([("next", next)])))
    }

    pub fn run(&self, run: RunId) -> Markup {
        html! { a href=(self.to(&format!("runs/{run}"))) { "Run " (run) } }
    }

    pub fn project(&self, name: &ProjectName) -> Markup {
        html! { a href=(self.to(&format!("projects/{name}"))) { (name) } }
    }

    pub fn release(&self, project: &ProjectName, version: &Version) -> String {
        self.to(&format!("projects/{project}/releases/{version}"))
    }

    /// One that was never released leads on to its run.
    pub fn version(&self, project: &ProjectName, version: &Version) -> Markup {
        html! { a.version href=(self.release(project, version)) { (version) } }
    }

    /// A project's name and one of its versions.
    pub fn named_version(&self, project: &ProjectName, version: &Version) -> Markup {
        html! { (project) " " (self.version(project, version)) }
    }

    pub fn diff(&self, project: &ProjectName, from: &dyn ToString, to: &dyn ToString) -> String {
        let fields =
            [("project", project.to_string()), ("from", from.to_string()), ("to", to.to_string())];
        self.to(&format!("diff?{}", query(fields)))
    }

    /// For operators only. It leads to the page that shows what the action will do.
    pub fn button(&self, label: &str, action: &Action) -> Markup {
        let Some(Value::Object(fields)) = serde_json::to_value(action).ok() else {
            return html! {};
        };
        let fields = fields.iter().filter_map(|(name, value)| match value {
            Value::Null | Value::Bool(false) => None,
            Value::String(text) => Some((name.as_str(), text.clone())),
            other => Some((name.as_str(), other.to_string())),
        });
        let address = self.to(&format!("actions/new?{}", query(fields)));
        html! { @if self.operator().is_some() { a.button href=(address) { (label) } } }
    }

    /// Every form that changes something needs it.
    pub fn form_token(&self) -> Markup {
        let token = self.signed_in.as_ref().map(|session| session.form_token.expose());
        html! { input type="hidden" name="token" value=[token]; }
    }
}
