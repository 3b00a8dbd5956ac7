//! `/api/v1/actions`.

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, RawQuery, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use debwright_engine::journal::ActionRecord;
use serde_json::json;

use super::acting::{self, Started};
use super::params::Params;
use super::refusal::{Answer, Refusal};
use super::site::{Shared, Site};
use crate::commands::action::Request;

const BODY_SIZE: u32 = 4 << 10;
pub const PAGE: u32 = 50;

async fn read(site: &Site, query: Option<String>, body: Body) -> Answer<Request> {
    // Someone who adds `?dry_run=1` must not get the real thing.
    if query.is_some() {
        return Err(Refusal::bad_request("this address takes no query"));
    }
    let (body, _room) = site.bodies.read(body, BODY_SIZE).await?;
    serde_json::from_slice(&body).map_err(|error| {
        let example = r#"{"action": "pause", "project": "NAME"}"#;
        Refusal::bad_request(format!("wrong body: {error}; send JSON such as {example}"))
    })
}

pub async fn preview(
    State(site): Shared,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
    body: Body,
) -> Answer {
    let operator = site.access.check_operator(&headers)?;
    let request = read(&site, query, body).await?;
    Ok(Json(acting::preview(&site, &operator, request.action).await?).into_response())
}

pub async fn start(
    State(site): Shared,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
    body: Body,
) -> Answer {
    let operator = site.access.check_operator(&headers)?;
    let request = read(&site, query, body).await?;
    match acting::start(&site, &operator, request, None).await? {
        Started::New(id) => {
            let record =
                site.work(move |_, journal| acting::find(journal, &id.to_string())).await?;
            Ok((StatusCode::ACCEPTED, Json(record)).into_response())
        }
        Started::Repeated(ActionRecord { id, operator, .. }) => {
            let message = format!("{operator} has already asked for this, as action {id}");
            Err(Refusal::new(StatusCode::CONFLICT, message))
        }
    }
}

pub async fn list(State(site): Shared, RawQuery(query): RawQuery) -> Answer {
    let before = Params::only(query, &["before"])?.parsed("before")?;
    let actions = site.work(move |_, journal| Ok(journal.actions(before, PAGE)?)).await?;
    let next_before = actions.get(PAGE as usize - 1).map(|last| last.id);
    Ok(Json(json!({ "actions": actions, "next_before": next_before })).into_response())
}

pub async fn one(State(site): Shared, Path(id): Path<String>) -> Answer {
    site.work(move |_, journal| Ok(Json(acting::find(journal, &id)?).into_response())).await
}
