//! The error of a request that was not served. Programs get it as JSON, and browsers as a page.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use debwright_base::error::{Diagnostic, ErrorExt, ErrorKind, Hints};
use debwright_engine::channels::requests;
use debwright_engine::queries::releases::Unreleased;

pub type HttpResult<T = Response> = Result<T, HttpError>;

/// An HTTP status, with a message and hints for the client.
#[derive(Debug, Clone)]
pub struct HttpError {
    pub status: StatusCode,
    pub message: String,
    pub hints: Hints,
}

impl HttpError {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), hints: Hints::default() }
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hints.add(hint);
        self
    }

    /// Returns the same JSON object that the CLI prints for an error.
    pub fn json(&self) -> serde_json::Value {
        let hints: Vec<_> = self.hints.iter().collect();
        serde_json::json!({ "error": { "step": null, "message": self.message, "hints": hints } })
    }
}

/// Whether the error means that an action conflicts with the current state.
pub fn is_conflict(error: &anyhow::Error) -> bool {
    error.kind() == ErrorKind::Conflict || error.is::<requests::Refusal>()
}

/// Picks the status from the error's kind. An error that the client has not caused is a 5xx.
impl<E: Into<anyhow::Error>> From<E> for HttpError {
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

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(self.json())).into_response();
        // The middleware reads this to replace the JSON with a page for browsers.
        response.extensions_mut().insert(self);
        response
    }
}
