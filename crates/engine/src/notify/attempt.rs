//! The possible results of one attempt at a delivery.

use std::time::Duration;

use debwright_base::error::describe;
use debwright_base::secret::redact;
use debwright_base::text;
use lettre::Address;

/// A successful attempt, which does not have to be repeated for the endpoint as a whole.
#[derive(Default)]
pub(crate) struct Sent {
    /// The recipients for whom the mail server did not accept the mail.
    pub rejected: Vec<(Address, Undelivered)>,
}

/// A failed attempt.
pub(crate) struct Undelivered {
    pub reason: String,
    pub retry: Retry,
}

/// When to repeat a failed attempt.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Retry {
    /// The usual back-off applies.
    Later,
    /// The server has asked for this pause.
    After(Duration),
    /// The failure is permanent.
    Never,
}

impl Undelivered {
    /// Redacts the reason and shortens it to one line, since the journal stores it.
    pub(crate) fn new(retry: Retry, reason: &str) -> Self {
        Self { reason: text::line(&redact(reason), 400), retry }
    }
}

/// A missing secret or a broken connection can be fixed, so the delivery keeps waiting.
impl From<anyhow::Error> for Undelivered {
    fn from(error: anyhow::Error) -> Self {
        Self::new(Retry::Later, &describe(&error))
    }
}
