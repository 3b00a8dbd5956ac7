//! Queues a release at most once for each request, for both the API's trigger and the push hooks.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use debwright_base::error::Diagnostic;
use debwright_engine::journal::{Journal, Request};
use debwright_engine::release::options::Options;
use debwright_model::ProjectName;
use debwright_model::config::Project;
use sha2::{Digest, Sha256};

use super::error::{HttpError, HttpResult};
use super::site::Site;

/// Queues a release, unless a request with the same `identity` has already done so.
pub fn accept(
    site: &Site,
    journal: &Journal,
    project: &Project,
    request: Request,
    identity: Option<&[u8]>,
) -> HttpResult {
    let options = Options { force: request.force, ..Options::plain(request.trigger) };
    project.check_releasable(options.number_request).map_err(|error| {
        let Diagnostic { message, hints, .. } = Diagnostic::of(&error);
        HttpError { status: StatusCode::CONFLICT, message, hints }
    })?;

    let digest = identity.map(|identity| hex::encode(Sha256::digest(identity)));
    let line = project.line();
    // If queueing fails, the transaction forgets the request, so a retry is not a duplicate.
    let (earlier, merged) = journal.transaction(|| {
        let earlier = journal.add_request(&line, request, digest.as_deref())?;
        let merged = if earlier.is_none() { (site.queue_release)(&line, options)? } else { false };
        Ok((earlier, merged))
    })?;

    let (status, message) = match earlier {
        Some(earlier) if earlier != request => {
            let message = "this Idempotency-Key was used for a different request";
            return Err(
                HttpError::new(StatusCode::UNPROCESSABLE_ENTITY, message).hint("send a new key")
            );
        }
        Some(_) => ("duplicate", "this request was accepted before"),
        None if merged => ("merged", "a release was already waiting, and covers this request too"),
        None => ("queued", "a release is queued"),
    };
    Ok(respond(StatusCode::ACCEPTED, &project.name, status, message))
}

/// Logs what has become of a request, and returns the same as JSON.
pub fn respond(code: StatusCode, project: &ProjectName, status: &str, message: &str) -> Response {
    tracing::info!(project = project.as_str(), "{project}: HTTP request {status}: {message}");
    let body = serde_json::json!({ "project": project, "status": status, "message": message });
    (code, Json(body)).into_response()
}
