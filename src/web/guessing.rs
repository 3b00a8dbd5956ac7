//! Slows down and logs requests that present a wrong secret.

use std::net::SocketAddr;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use axum::extract::Request;
use axum::http::{Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use debwright_base::text;

/// With the limit on connections, this also limits guesses that are sent in parallel.
const DELAY: Duration = Duration::from_secs(1);
const LINES_A_MINUTE: u32 = 60;

/// Marks the response to a wrong secret whose status is not 401.
#[derive(Clone)]
pub struct WrongSecret;

/// The address that a request has come from.
#[derive(Clone, Copy)]
pub struct Peer(pub SocketAddr);

pub async fn slow_down(request: Request, next: Next) -> Response {
    // A browser or apt first asks without a secret. A push hook has its own headers for one.
    let has_secret =
        request.headers().contains_key(header::AUTHORIZATION) || request.method() == Method::POST;
    let peer = request.extensions().get::<Peer>().map(|peer| peer.0.ip().to_string());
    let path = request.uri().path().to_owned();
    let response = next.run(request).await;
    let is_refused = has_secret && response.status() == StatusCode::UNAUTHORIZED;
    if is_refused || response.extensions().get::<WrongSecret>().is_some() {
        static LOG: LimitedLog = LimitedLog::new("wrong secrets");
        LOG.write(|| {
            let (path, peer) = (text::line(&path, 200), peer.unwrap_or_default());
            tracing::warn!("refused a wrong secret from {peer} for {path}");
        });
        tokio::time::sleep(DELAY).await;
    }
    response
}

/// For lines that anyone can cause. journald drops all of a service's lines once it logs too many.
pub struct LimitedLog {
    subject: &'static str,
    /// The minute, and the number of lines in it.
    count: Mutex<(i64, u32)>,
}

impl LimitedLog {
    pub const fn new(subject: &'static str) -> Self {
        Self { subject, count: Mutex::new((0, 0)) }
    }

    pub fn write(&self, write_line: impl FnOnce()) {
        let minute = jiff::Timestamp::now().as_second() / 60;
        let mut count = self.count.lock().unwrap_or_else(PoisonError::into_inner);
        *count = (minute, if count.0 == minute { count.1.saturating_add(1) } else { 1 });
        if count.1 <= LINES_A_MINUTE {
            write_line();
        } else if count.1 == LINES_A_MINUTE + 1 {
            tracing::warn!("further {} of this minute are not logged", self.subject);
        }
    }
}
