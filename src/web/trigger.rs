//! What the API's trigger and the push hooks share: a bounded body in, one queued release out.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use sha2::{Digest, Sha256};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_stream::StreamExt;

use super::{Answer, Refusal, Site};
use crate::config::{Project, ProjectName};
use crate::error::describe;
use crate::journal::{Journal, Request};
use crate::release::Options;

const BODY_TIME: Duration = Duration::from_secs(10);
/// A hook's body is read before its sender is known, so all bodies together have a limit too.
const BODY_ROOM: usize = 64 << 20;

pub struct Bodies(Arc<Semaphore>);

impl Default for Bodies {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(BODY_ROOM)))
    }
}

impl Bodies {
    /// The bytes, and the room that they take up.
    pub async fn read(&self, body: Body, limit: u32) -> Answer<(Vec<u8>, OwnedSemaphorePermit)> {
        let refuse = |what| {
            let message = format!("the body is {what} the limit of {} KiB", limit >> 10);
            Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, message)
        };
        let within_limit = |size: u64| {
            u32::try_from(size).ok().filter(|size| *size <= limit).ok_or_else(|| refuse("over"))
        };
        let reserve = |size| {
            self.0.clone().try_acquire_many_owned(size).map_err(|_| {
                let message = "too many large requests are arriving; try again shortly";
                Refusal::new(StatusCode::SERVICE_UNAVAILABLE, message)
            })
        };
        // Room is taken as bytes arrive, or three callers who only announce a body would fill it.
        within_limit(body.size_hint().lower())?;
        let (mut bytes, mut room, mut pieces) = (Vec::new(), reserve(0)?, body.into_data_stream());
        let read_all = async {
            while let Some(piece) = pieces.next().await {
                let piece = piece.map_err(|_| refuse("cut short, or over"))?;
                within_limit((bytes.len() + piece.len()) as u64)?;
                room.merge(reserve(piece.len() as u32)?);
                bytes.extend_from_slice(&piece);
            }
            Answer::Ok(())
        };
        tokio::time::timeout(BODY_TIME, read_all).await.map_err(|_| {
            let message = format!("the body took more than {} s", BODY_TIME.as_secs());
            Refusal::new(StatusCode::REQUEST_TIMEOUT, message)
        })??;
        Ok((bytes, room))
    }
}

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
