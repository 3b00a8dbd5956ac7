//! What happens to every request before and after its handler.

use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::access::text;
use super::refusal::{Answer, Refusal};
use super::site::Shared;

pub async fn readers_only(State(site): Shared, request: Request, next: Next) -> Response {
    match site.access.check_reader(request.headers()) {
        Ok(()) => next.run(request).await,
        Err(refusal) => {
            let challenge = "Basic realm=\"debwright\", charset=\"UTF-8\"";
            ([(header::WWW_AUTHENTICATE, challenge)], refusal).into_response()
        }
    }
}

pub async fn own_host_only(State(site): Shared, request: Request, next: Next) -> Answer {
    // Browsers always send one; a health probe that speaks HTTP/1.0 may not.
    let host = request.headers().get(header::HOST).map(|host| host.to_str().unwrap_or_default());
    if site.access.loopback && host.is_some_and(|host| !site.access.is_own_host(host)) {
        let message = "the Host header names another site; behind a proxy, set [http] public_url";
        return Err(Refusal::new(StatusCode::FORBIDDEN, message));
    }
    Ok(next.run(request).await)
}

pub async fn add_policies(mut response: Response) -> Response {
    let challenge = (response.status() == StatusCode::UNAUTHORIZED)
        .then_some(("www-authenticate", "Bearer realm=\"debwright\""));
    for (name, value) in POLICIES.into_iter().chain(challenge) {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

const POLICIES: [(&str, &str); 4] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
];

pub async fn as_page_for_browsers(request: Request, next: Next) -> Response {
    let path = request.uri().path();
    let depth = path.matches('/').count().saturating_sub(1);
    let wants_page = !path.starts_with("/api/")
        && text(request.headers(), "accept").is_some_and(|a| a.contains("text/html"));
    let mut response = next.run(request).await;
    match response.extensions_mut().remove::<Refusal>().filter(|_| wants_page) {
        Some(refusal) => {
            let (mut parts, _) = response.into_parts();
            parts.headers.remove(header::CONTENT_LENGTH);
            parts.headers.remove(header::CONTENT_TYPE);
            (parts, super::pages::refusal(&refusal, depth)).into_response()
        }
        None => response,
    }
}
