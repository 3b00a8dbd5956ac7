//! Reads request bodies within limits of size and time.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_stream::StreamExt;

use super::error::{HttpError, HttpResult};

const READ_TIMEOUT: Duration = Duration::from_secs(10);

/// A hook's body is read before its sender is verified, so all bodies together have a limit too.
const MAX_TOTAL_SIZE: usize = 64 << 20;

/// Reads bodies within a memory budget that all requests share. One permit stands for one byte.
pub struct BodyReader(Arc<Semaphore>);

impl Default for BodyReader {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(MAX_TOTAL_SIZE)))
    }
}

impl BodyReader {
    /// Reads a body of at most `limit` bytes. Returns the bytes and their share of the budget,
    /// which the caller keeps for as long as it uses the bytes.
    pub async fn read(
        &self,
        body: Body,
        limit: u32,
    ) -> HttpResult<(Vec<u8>, OwnedSemaphorePermit)> {
        let too_large = |problem| {
            let message = format!("the body is {problem} the limit of {} KiB", limit >> 10);
            HttpError::new(StatusCode::PAYLOAD_TOO_LARGE, message)
        };
        let check_size = |size: u64| {
            if size <= u64::from(limit) { Ok(()) } else { Err(too_large("over")) }
        };
        let reserve = |size| {
            self.0.clone().try_acquire_many_owned(size).map_err(|_| {
                let message = "too many large requests are arriving";
                HttpError::new(StatusCode::SERVICE_UNAVAILABLE, message).hint("try again shortly")
            })
        };

        // Memory is reserved as the bytes arrive. Otherwise three clients could use up the budget
        // just by announcing large bodies.
        check_size(body.size_hint().lower())?;
        let mut bytes = Vec::new();
        let mut reservation = reserve(0)?;
        let mut chunks = body.into_data_stream();
        let read_all = async {
            while let Some(chunk) = chunks.next().await {
                let chunk = chunk.map_err(|_| too_large("cut short, or over"))?;
                check_size((bytes.len() + chunk.len()) as u64)?;
                reservation.merge(reserve(chunk.len() as u32)?);
                bytes.extend_from_slice(&chunk);
            }
            HttpResult::Ok(())
        };

        tokio::time::timeout(READ_TIMEOUT, read_all).await.map_err(|_| {
            let message = format!("the body took more than {} s", READ_TIMEOUT.as_secs());
            HttpError::new(StatusCode::REQUEST_TIMEOUT, message)
        })??;
        Ok((bytes, reservation))
    }
}
