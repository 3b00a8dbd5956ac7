//! `/api/v1`: the CLI's JSON, and the trigger.

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, Query, RawQuery, State};
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use debwright_engine::journal::{Journal, Request};
use debwright_engine::queries::diff::Diff;
use debwright_engine::queries::find::Found;
use debwright_engine::queries::releases::ReleaseDetail;
use debwright_engine::queries::status::{History, RunDetail, Status};
use debwright_model::{ProjectName, RunId, Trigger};
use jiff::Timestamp;
use serde::Deserialize;

use super::params::Params;
use super::refusal::{Answer, Refusal};
use super::site::{Shared, Site, find_run};
use super::trigger;

const PAGE: u32 = 20;
const LARGEST_PAGE: u32 = 200;
const BODY_SIZE: u32 = 4 << 10;

pub async fn projects(State(site): Shared) -> Answer {
    site.work(|site, journal| {
        Ok(Json(Status::read(&site.config, journal, Timestamp::now())?).into_response())
    })
    .await
}

/// Which page of the history is wanted.
pub struct Paging {
    pub project: Option<ProjectName>,
    pub before: Option<RunId>,
    pub limit: Option<u32>,
}

impl Paging {
    pub fn parse(params: &Params) -> Answer<Self> {
        let limit = params.parsed("limit")?.map(|limit: u32| limit.min(LARGEST_PAGE));
        if limit == Some(0) {
            return Err(Refusal::bad_request(format!("limit goes from 1 to {LARGEST_PAGE}")));
        }
        Ok(Self { project: params.parsed("project")?, before: params.parsed("before")?, limit })
    }

    pub(super) fn read(&self, site: &Site, journal: &Journal) -> Answer<History> {
        // A project that has left the config keeps its history.
        if let Some(name) = &self.project
            && journal.history(Some(name), None, 1)?.is_empty()
        {
            site.project(name.as_str())?;
        }
        Ok(History::read(journal, self.project.as_ref(), self.before, self.limit.unwrap_or(PAGE))?)
    }
}

pub async fn runs(State(site): Shared, RawQuery(query): RawQuery) -> Answer {
    let paging = Paging::parse(&Params::only(query, &["project", "before", "limit"])?)?;
    site.work(move |site, journal| Ok(Json(paging.read(site, journal)?).into_response())).await
}

pub async fn run(State(site): Shared, Path(id): Path<String>) -> Answer {
    site.work(move |_, journal| {
        let (run, _) = find_run(journal, &id)?;
        Ok(Json(RunDetail::read(journal, run)?).into_response())
    })
    .await
}

pub async fn release_detail(
    State(site): Shared,
    Path((name, version)): Path<(String, String)>,
) -> Answer {
    site.work(move |site, journal| {
        Ok(Json(ReleaseDetail::named(&site.config, journal, &name, &version)?).into_response())
    })
    .await
}

pub async fn diff(State(site): Shared, RawQuery(query): RawQuery) -> Answer {
    let params = Params::only(query, &["project", "from", "to"])?;
    let (from, to) = (params.version("from")?, params.version("to")?);
    site.work(move |site, journal| {
        let diff = Diff::read(&site.config, journal, params.get("project"), (&from, &to))?;
        Ok(Json(diff).into_response())
    })
    .await
}

pub async fn find(State(site): Shared, RawQuery(query): RawQuery) -> Answer {
    let params = Params::only(query, &["project", "text"])?;
    site.work(move |site, journal| {
        let text = params.require("text")?;
        Ok(Json(Found::read(&site.config, journal, params.get("project"), text)?).into_response())
    })
    .await
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Wanted {
    force: bool,
}

pub async fn release(
    State(site): Shared,
    Path(name): Path<String>,
    Query(query): Query<Vec<(String, String)>>,
    headers: HeaderMap,
    body: Body,
) -> Answer {
    site.access.check_trigger(&headers)?;
    let advice = r#"send no body, or {"force": true}"#;
    if !query.is_empty() {
        return Err(Refusal::bad_request(format!("this address takes no query; {advice}")));
    }
    let (body, _room) = site.bodies.read(body, BODY_SIZE).await?;
    let Wanted { force } = match body.trim_ascii() {
        [] => Wanted::default(),
        json => serde_json::from_slice(json)
            .map_err(|error| Refusal::bad_request(format!("wrong body: {error}; {advice}")))?,
    };
    // An unset shell variable must not make all later calls repeats of this one.
    let key = headers.get("idempotency-key").cloned();
    if key.as_ref().is_some_and(|key| key.is_empty()) {
        return Err(Refusal::bad_request("the Idempotency-Key is empty"));
    }
    site.work(move |site, journal| {
        let request = Request { trigger: Trigger::Api, force };
        let identity = key.as_ref().map(|key| key.as_bytes());
        trigger::accept(site, journal, site.project(&name)?, request, identity)
    })
    .await
}
