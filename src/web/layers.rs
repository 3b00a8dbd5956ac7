//! What happens to every request before and after its handler.

use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::access::is_browser;
use super::pages::View;
use super::refusal::{Answer, Refusal};
use super::site::{Shared, Site};

pub async fn readers_only(State(site): Shared, request: Request, next: Next) -> Response {
    let verdict = site.access.check_reader(request.headers());
    admit(verdict, realm(&site, &request), request, next).await
}

pub async fn downloaders_only(State(site): Shared, request: Request, next: Next) -> Response {
    let verdict = site.access.check_downloader(request.headers());
    admit(verdict, realm(&site, &request), request, next).await
}

pub async fn clients_only(State(site): Shared, request: Request, next: Next) -> Response {
    // The page with the set-up commands is linked from every other one.
    if request.uri().path() == "/apt/" && site.access.signed_in(request.headers()).is_some() {
        return next.run(request).await;
    }
    let verdict = site.access.check_client(request.headers());
    admit(verdict, Some("debwright repository"), request, next).await
}

/// Programs such as wget send a password only when they are asked. Browsers get the sign-in page.
fn realm(site: &Site, request: &Request) -> Option<&'static str> {
    (site.access.has_token() && !is_browser(request.headers())).then_some("debwright")
}

/// With a `realm`, a client that is refused is asked for a password.
async fn admit(verdict: Answer<()>, realm: Option<&str>, request: Request, next: Next) -> Response {
    let Err(refusal) = verdict else { return next.run(request).await };
    let challenge = |realm| format!("Basic realm=\"{realm}\", charset=\"UTF-8\"");
    (realm.map(|realm| [(header::WWW_AUTHENTICATE, challenge(realm))]), refusal).into_response()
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
         connect-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    // With "no-referrer", our own forms would not name their origin.
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub async fn as_page_for_browsers(view: View, request: Request, next: Next) -> Response {
    let path = request.uri().path();
    let wants_page = !path.starts_with("/api/") && is_browser(request.headers());
    let mut response = next.run(request).await;
    match response.extensions_mut().remove::<Refusal>().filter(|_| wants_page) {
        Some(refusal) => {
            let (mut parts, _) = response.into_parts();
            parts.headers.remove(header::CONTENT_LENGTH);
            parts.headers.remove(header::CONTENT_TYPE);
            (parts, super::pages::refusal(&view, &refusal)).into_response()
        }
        None => response,
    }
}
