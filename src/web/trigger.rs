//! What the API's trigger and the push hooks share: one queued release for each request.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use debwright_base::error::describe;
use debwright_engine::journal::{Journal, Request};
use debwright_engine::release::options::Options;
use debwright_model::ProjectName;
use debwright_model::config::Project;
use sha2::{Digest, Sha256};

use super::refusal::{Answer, Refusal};
use super::site::Site;

/// Queues a release, unless a request with the same `identity` has already done so.
pub fn accept(
    site: &Site,
    journal: &Journal,
    project: &Project,
    request: Request,
    identity: Option<&[u8]>,
) -> Answer {
    let options = Options { force: request.force, ..Options::plain(request.trigger) };
    project
        .check_releasable(options.ask)
        .map_err(|error| Refusal::new(StatusCode::CONFLICT, describe(&error)))?;
    let digest = identity.map(|identity| hex::encode(Sha256::digest(identity)));
    let name = &project.name;
    // If the queue refuses, the request is not remembered, and a retry counts.
    let (earlier, merged) = journal.transaction(|| {
        let earlier = journal.add_request(name, request, digest.as_deref())?;
        Ok((earlier, earlier.is_none() && (site.queue)(name, options)?))
    })?;
    let (status, message) = match earlier {
        Some(earlier) if earlier != request => {
            let message = "this Idempotency-Key was used for a different request; send a new one";
            return Err(Refusal::new(StatusCode::UNPROCESSABLE_ENTITY, message));
        }
        Some(_) => ("duplicate", "this request was accepted before"),
        None if merged => ("merged", "a release was already waiting, and stands for this one too"),
        None => ("queued", "a release is queued"),
    };
    Ok(answer(StatusCode::ACCEPTED, name, status, message))
}

pub fn answer(code: StatusCode, project: &ProjectName, status: &str, message: &str) -> Response {
    tracing::info!(project = project.as_str(), "{project}: HTTP request {status}: {message}");
    let body = serde_json::json!({ "project": project, "status": status, "message": message });
    (code, Json(body)).into_response()
}
