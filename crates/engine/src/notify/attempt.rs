//! How an attempt at a delivery can end.

use std::time::Duration;

use debwright_base::error::describe;
use debwright_base::text;
use lettre::Address;

/// An attempt that needs no repeat for the endpoint as a whole.
#[derive(Default)]
pub struct Sent {
    /// The recipients for whom the server did not take the mail.
    pub missed: Vec<(Address, Undelivered)>,
}

/// An attempt that did not deliver.
pub struct Undelivered {
    pub reason: String,
    pub retry: Retry,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Retry {
    Later,
    /// The server has asked for this pause.
    After(Duration),
    Never,
}

impl Undelivered {
    pub fn new(retry: Retry, reason: &str) -> Self {
        Self { reason: text::line(&debwright_base::secret::redact(reason), 400), retry }
    }
}

/// A missing secret or a broken connection can be mended, so the delivery keeps waiting.
impl From<anyhow::Error> for Undelivered {
    fn from(error: anyhow::Error) -> Self {
        Self::new(Retry::Later, &describe(&error))
    }
}
