//! `/api/v1`: serves the same JSON that the CLI prints, and lets a script trigger a release.

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, Query, RawQuery, State};
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use debwright_engine::journal::{Journal, Request};
use debwright_engine::queries::diff::Diff;
use debwright_engine::queries::find::SearchResult;
use debwright_engine::queries::releases::ReleaseDetail;
use debwright_engine::queries::status::{History, RunDetail, Status};
use debwright_model::config::source::Branch;
use debwright_model::{ProjectName, RunId, Trigger};
use jiff::Timestamp;
use serde::Deserialize;

use super::error::{HttpError, HttpResult};
use super::params::Params;
use super::site::{Site, SiteState, find_run};
use super::trigger;

const PAGE_SIZE: u32 = 20;
const MAX_PAGE_SIZE: u32 = 200;
const MAX_BODY_SIZE: u32 = 4 << 10;

/// Returns the status of every project.
pub async fn projects(State(site): SiteState) -> HttpResult {
    site.with_journal(|site, journal| {
        Ok(Json(Status::read(&site.config, journal, Timestamp::now())?).into_response())
    })
    .await
}

/// The query parameters that select a page of the history.
pub struct Paging {
    pub project: Option<ProjectName>,
    pub before: Option<RunId>,
    pub limit: Option<u32>,
}

impl Paging {
    pub fn parse(params: &Params) -> HttpResult<Self> {
        let limit = params.parsed("limit")?.map(|limit: u32| limit.min(MAX_PAGE_SIZE));
        if limit == Some(0) {
            return Err(HttpError::bad_request(format!("limit must be from 1 to {MAX_PAGE_SIZE}")));
        }
        Ok(Self { project: params.parsed("project")?, before: params.parsed("before")?, limit })
    }

    /// Reads the selected page. Fails with 404 for a project that is entirely unknown.
    pub(super) fn read(&self, site: &Site, journal: &Journal) -> HttpResult<History> {
        // A project that was removed from the config keeps its history.
        if let Some(name) = &self.project
            && journal.history(Some(name), None, 1)?.is_empty()
        {
            site.project(name.as_str())?;
        }
        let limit = self.limit.unwrap_or(PAGE_SIZE);
        Ok(History::read(journal, self.project.as_ref(), self.before, limit)?)
    }
}

/// Lists a page of runs, newest first.
pub async fn runs(State(site): SiteState, RawQuery(query): RawQuery) -> HttpResult {
    let paging = Paging::parse(&Params::parse_strict(query, &["project", "before", "limit"])?)?;
    site.with_journal(move |site, journal| Ok(Json(paging.read(site, journal)?).into_response()))
        .await
}

/// Returns the details of one run.
pub async fn run(State(site): SiteState, Path(id): Path<String>) -> HttpResult {
    site.with_journal(move |_, journal| {
        let (run, _) = find_run(journal, &id)?;
        Ok(Json(RunDetail::read(journal, run)?).into_response())
    })
    .await
}

/// Returns the details of one release.
pub async fn release_detail(
    State(site): SiteState,
    Path((name, version)): Path<(String, String)>,
) -> HttpResult {
    site.with_journal(move |site, journal| {
        Ok(Json(ReleaseDetail::named(&site.config, journal, &name, &version)?).into_response())
    })
    .await
}

/// Compares two releases or channels.
pub async fn diff(State(site): SiteState, RawQuery(query): RawQuery) -> HttpResult {
    let params = Params::parse_strict(query, &["project", "from", "to"])?;
    let from = params.version("from")?;
    let to = params.version("to")?;
    site.with_journal(move |site, journal| {
        let diff = Diff::read(&site.config, journal, params.get("project"), (&from, &to))?;
        Ok(Json(diff).into_response())
    })
    .await
}

/// Searches the releases for a ticket, a commit or words.
pub async fn find(State(site): SiteState, RawQuery(query): RawQuery) -> HttpResult {
    let params = Params::parse_strict(query, &["project", "text"])?;
    site.with_journal(move |site, journal| {
        let text = params.require("text")?;
        Ok(Json(SearchResult::read(&site.config, journal, params.get("project"), text)?)
            .into_response())
    })
    .await
}

/// The optional body of a request for a release.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct ReleaseBody {
    force: bool,
    /// The maintenance branch to release.
    branch: Option<Branch>,
}

/// Queues a release. Requests with the same `Idempotency-Key` queue only one.
pub async fn release(
    State(site): SiteState,
    Path(name): Path<String>,
    Query(query): Query<Vec<(String, String)>>,
    headers: HeaderMap,
    body: Body,
) -> HttpResult {
    site.access.check_trigger(&headers)?;

    let hint = r#"send no body, or {"force": true}, or {"branch": "NAME"}"#;
    if !query.is_empty() {
        return Err(HttpError::bad_request("this URL does not accept a query").hint(hint));
    }
    let (body, _reservation) = site.bodies.read(body, MAX_BODY_SIZE).await?;
    let ReleaseBody { force, branch } = match body.trim_ascii() {
        [] => ReleaseBody::default(),
        json => serde_json::from_slice(json)
            .map_err(|error| HttpError::bad_request(format!("invalid body: {error}")).hint(hint))?,
    };

    // An unset shell variable gives an empty key, which would make all later requests duplicates.
    let key = headers.get("idempotency-key").cloned();
    if key.as_ref().is_some_and(|key| key.is_empty()) {
        return Err(HttpError::bad_request("the Idempotency-Key is empty"));
    }

    site.with_journal(move |site, journal| {
        let request = Request { trigger: Trigger::Api, force };
        let identity = key.as_ref().map(|key| key.as_bytes());
        let project = site.project(&name)?.on_branch(branch.as_ref())?;
        trigger::accept(site, journal, project, request, identity)
    })
    .await
}
