//! The current time, at the precision that debwright records.

use jiff::Timestamp;

/// Returns the current time, truncated to milliseconds.
pub fn now() -> Timestamp {
    let now = Timestamp::now();
    Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now)
}
