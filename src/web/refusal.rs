//! Why a request was not served: JSON for programs, a page for browsers.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use debwright_base::error::{Diagnostic, ErrorExt, ErrorKind, Hints};
use debwright_engine::channels::requests;
use debwright_engine::queries::releases::Unreleased;

pub type Answer<T = Response> = Result<T, Refusal>;

#[derive(Debug, Clone)]
pub struct Refusal {
    pub status: StatusCode,
    pub message: String,
    pub hints: Hints,
}

impl Refusal {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), hints: Hints::default() }
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    /// The object that the CLI prints for an error.
    pub fn json(&self) -> serde_json::Value {
        let hints: Vec<_> = self.hints.iter().collect();
        serde_json::json!({ "error": { "step": null, "message": self.message, "hints": hints } })
    }
}

/// Whether an action does not fit how things stand.
pub fn is_conflict(error: &anyhow::Error) -> bool {
    error.kind() == ErrorKind::Conflict || error.is::<requests::Refusal>()
}

/// What is not the caller's fault is ours.
impl<E: Into<anyhow::Error>> From<E> for Refusal {
    fn from(error: E) -> Self {
        let error = error.into();
        let Diagnostic { kind, message, hints, .. } = Diagnostic::of(&error);
        let status = match kind {
            _ if is_conflict(&error) => StatusCode::CONFLICT,
            _ if error.is::<Unreleased>() => StatusCode::NOT_FOUND,
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::Usage => StatusCode::BAD_REQUEST,
            ErrorKind::Transient => StatusCode::SERVICE_UNAVAILABLE,
            ErrorKind::Conflict | ErrorKind::Permanent | ErrorKind::Other => {
                tracing::error!("cannot answer a request: {message}");
                StatusCode::INTERNAL_SERVER_ERROR
            }
        };
        Self { status, message, hints }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(self.json())).into_response();
        response.extensions_mut().insert(self);
        response
    }
}
