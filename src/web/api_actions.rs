//! `/api/v1/actions`: previews, starts and lists operators' actions.

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, RawQuery, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use debwright_engine::journal::ActionRecord;
use serde_json::json;

use super::acting::{self, Started};
use super::error::{HttpError, HttpResult};
use super::params::Params;
use super::site::{Site, SiteState};
use crate::commands::action::Request;

const MAX_BODY_SIZE: u32 = 4 << 10;
/// How many actions a page of the list contains.
pub const PAGE_SIZE: u32 = 50;

async fn read_request(site: &Site, query: Option<String>, body: Body) -> HttpResult<Request> {
    // Ignoring the query would start the real action for someone who adds `?dry_run=1`.
    if query.is_some() {
        return Err(HttpError::bad_request("this URL does not accept a query"));
    }
    let (body, _reservation) = site.bodies.read(body, MAX_BODY_SIZE).await?;
    serde_json::from_slice(&body).map_err(|error| {
        let example = r#"{"action": "pause", "project": "NAME"}"#;
        HttpError::bad_request(format!("invalid body: {error}"))
            .hint(format!("send JSON such as {example}"))
    })
}

/// Returns what an action would do.
pub async fn preview(
    State(site): SiteState,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
    body: Body,
) -> HttpResult {
    let operator = site.access.check_operator(&headers)?;
    let request = read_request(&site, query, body).await?;
    Ok(Json(acting::preview(&site, &operator, request.action).await?).into_response())
}

/// Starts an action, and returns its record without waiting for the result.
pub async fn start(
    State(site): SiteState,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
    body: Body,
) -> HttpResult {
    let operator = site.access.check_operator(&headers)?;
    let request = read_request(&site, query, body).await?;
    match acting::start(&site, &operator, request, None).await? {
        Started::New(id) => {
            let record =
                site.with_journal(move |_, journal| acting::find(journal, &id.to_string())).await?;
            Ok((StatusCode::ACCEPTED, Json(record)).into_response())
        }
        Started::Repeated(record) => {
            let ActionRecord { id, operator, .. } = *record;
            let message = format!("{operator} has already asked for this, as action {id}");
            Err(HttpError::new(StatusCode::CONFLICT, message))
        }
    }
}

/// Lists a page of actions, newest first.
pub async fn list(State(site): SiteState, RawQuery(query): RawQuery) -> HttpResult {
    let before = Params::parse_strict(query, &["before"])?.parsed("before")?;
    let actions =
        site.with_journal(move |_, journal| Ok(journal.actions(before, PAGE_SIZE)?)).await?;
    let next_before = actions.get(PAGE_SIZE as usize - 1).map(|last| last.id);
    Ok(Json(json!({ "actions": actions, "next_before": next_before })).into_response())
}

/// Returns the record of one action.
pub async fn detail(State(site): SiteState, Path(id): Path<String>) -> HttpResult {
    site.with_journal(move |_, journal| Ok(Json(acting::find(journal, &id)?).into_response())).await
}
