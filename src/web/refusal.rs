//! Why a request was not served: JSON for programs, a page for browsers.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use debwright_base::error::{Transient, Usage, describe};
use debwright_engine::channels::requests;
use debwright_engine::queries::releases::{Unknown, Unreleased};

use crate::commands::action::Conflict;

pub type Answer<T = Response> = Result<T, Refusal>;

#[derive(Debug, Clone)]
pub struct Refusal {
    pub status: StatusCode,
    pub message: String,
}

impl Refusal {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    /// The object that the CLI prints for an error.
    pub fn json(&self) -> serde_json::Value {
        serde_json::json!({ "error": { "step": null, "message": self.message } })
    }
}

/// Whether an action does not fit how things stand.
pub fn is_conflict(error: &anyhow::Error) -> bool {
    error.is::<Conflict>() || error.is::<requests::Refusal>()
}

/// What is not the caller's fault is ours.
impl<E: Into<anyhow::Error>> From<E> for Refusal {
    fn from(error: E) -> Self {
        let error = error.into();
        let message = describe(&error);
        if is_conflict(&error) {
            return Self::new(StatusCode::CONFLICT, message);
        }
        if error.is::<Unknown>() || error.is::<Unreleased>() {
            return Self::not_found(message);
        }
        if error.is::<Usage>() {
            return Self::bad_request(message);
        }
        if error.is::<Transient>() {
            return Self::new(StatusCode::SERVICE_UNAVAILABLE, message);
        }
        tracing::error!("cannot answer a request: {message}");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, message)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(self.json())).into_response();
        response.extensions_mut().insert(self);
        response
    }
}
