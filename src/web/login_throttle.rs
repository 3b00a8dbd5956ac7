//! Slows down and logs requests that present a wrong secret.

use std::net::SocketAddr;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use axum::extract::Request;
use axum::http::{Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use debwright_base::text;
use jiff::Timestamp;

/// Together with the limit on connections, the delay also limits guesses that are sent in parallel.
const DELAY: Duration = Duration::from_secs(1);
const MAX_LINES_PER_MINUTE: u32 = 60;

/// Marks a response as refusing a wrong secret, when its status is not 401.
#[derive(Clone)]
pub struct WrongSecret;

/// The address that a request has come from.
#[derive(Clone, Copy)]
pub struct Peer(pub SocketAddr);

/// Middleware that logs and delays each response to a wrong secret.
pub async fn slow_down(request: Request, next: Next) -> Response {
    // Browsers and apt first ask without a secret, which is not a guess. Any POST counts, because a
    // push hook sends its secret in headers of its own.
    let has_secret =
        request.headers().contains_key(header::AUTHORIZATION) || request.method() == Method::POST;
    let peer = request.extensions().get::<Peer>().map(|peer| peer.0.ip().to_string());
    let path = request.uri().path().to_owned();

    let response = next.run(request).await;
    let is_refused = has_secret && response.status() == StatusCode::UNAUTHORIZED;
    if is_refused || response.extensions().get::<WrongSecret>().is_some() {
        static LOG: LimitedLog = LimitedLog::new("wrong secrets");
        LOG.write(|| {
            let path = text::line(&path, 200);
            let peer = peer.unwrap_or_default();
            tracing::warn!("refused a wrong secret from {peer} for {path}");
        });
        tokio::time::sleep(DELAY).await;
    }
    response
}

/// Limits the rate of log lines that anyone can cause. journald drops all of a service's lines once
/// the service logs too many.
pub struct LimitedLog {
    /// What the lines report, as a plural noun.
    subject: &'static str,
    window: Mutex<Window>,
}

/// The number of lines that were attempted in one minute.
struct Window {
    minute: i64,
    lines: u32,
}

impl LimitedLog {
    pub const fn new(subject: &'static str) -> Self {
        Self { subject, window: Mutex::new(Window { minute: 0, lines: 0 }) }
    }

    /// Calls `write_line`, unless the limit for the current minute has been reached.
    pub fn write(&self, write_line: impl FnOnce()) {
        let minute = Timestamp::now().as_second() / 60;
        let mut window = self.window.lock().unwrap_or_else(PoisonError::into_inner);
        if window.minute != minute {
            *window = Window { minute, lines: 0 };
        }
        window.lines = window.lines.saturating_add(1);

        if window.lines <= MAX_LINES_PER_MINUTE {
            write_line();
        } else if window.lines == MAX_LINES_PER_MINUTE + 1 {
            tracing::warn!("further {} of this minute are not logged", self.subject);
        }
    }
}
