//! Reading requests' bodies within limits of size and time.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_stream::StreamExt;

use super::refusal::{Answer, Refusal};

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
