//! Middleware: access checks before a handler runs, and headers and error pages afterwards.

use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::access::is_browser;
use super::error::{HttpError, HttpResult};
use super::pages::{View, error_page};
use super::site::{Site, SiteState};

/// Guards the status pages, the read-only API and the metrics.
pub async fn readers_only(State(site): SiteState, request: Request, next: Next) -> Response {
    let verdict = site.access.check_reader(request.headers());
    admit(verdict, realm(&site, &request), request, next).await
}

/// Guards the downloads of packages from a run or a release.
pub async fn downloaders_only(State(site): SiteState, request: Request, next: Next) -> Response {
    let verdict = site.access.check_downloader(request.headers());
    admit(verdict, realm(&site, &request), request, next).await
}

/// Guards the APT repository.
pub async fn clients_only(State(site): SiteState, request: Request, next: Next) -> Response {
    // Every page links to the set-up commands, so anyone who has signed in may read them.
    if request.uri().path() == "/apt/" && site.access.signed_in(request.headers()).is_some() {
        return next.run(request).await;
    }
    let verdict = site.access.check_client(request.headers());
    admit(verdict, Some("debwright repository"), request, next).await
}

/// Returns the realm of the Basic challenge to send, if any. Programs such as wget send a password
/// only after a challenge. Browsers get the sign-in page instead.
fn realm(site: &Site, request: &Request) -> Option<&'static str> {
    (site.access.has_token() && !is_browser(request.headers())).then_some("debwright")
}

/// Runs the handler if access is granted. Otherwise it responds with the error, and asks for a
/// password if there is a `realm`.
async fn admit(
    verdict: HttpResult<()>,
    realm: Option<&str>,
    request: Request,
    next: Next,
) -> Response {
    let Err(error) = verdict else { return next.run(request).await };
    let challenge = realm.map(|realm| {
        [(header::WWW_AUTHENTICATE, format!("Basic realm=\"{realm}\", charset=\"UTF-8\""))]
    });
    (challenge, error).into_response()
}

/// Protects a server on loopback from DNS rebinding, by refusing a foreign `Host` header.
pub async fn own_host_only(State(site): SiteState, request: Request, next: Next) -> HttpResult {
    // Browsers always send the header, but a health probe that speaks HTTP/1.0 may omit it.
    let host = request.headers().get(header::HOST).map(|host| host.to_str().unwrap_or_default());
    if site.access.loopback && host.is_some_and(|host| !site.access.is_own_host(host)) {
        return Err(HttpError::new(StatusCode::FORBIDDEN, "the Host header names another site")
            .hint("behind a proxy, set [http] public_url"));
    }
    Ok(next.run(request).await)
}

/// Adds the security headers, and a challenge to each 401. It keeps headers that are already set.
pub async fn add_security_headers(mut response: Response) -> Response {
    let is_unauthorized = response.status() == StatusCode::UNAUTHORIZED;
    let headers = response.headers_mut();
    for (name, value) in SECURITY_HEADERS {
        headers.entry(name).or_insert(HeaderValue::from_static(value));
    }
    if is_unauthorized {
        let challenge = HeaderValue::from_static("Bearer realm=\"debwright\"");
        headers.entry(header::WWW_AUTHENTICATE).or_insert(challenge);
    }
    response
}

const SECURITY_HEADERS: [(&str, &str); 4] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; \
         connect-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    // With "no-referrer", the site's own forms would not send their origin.
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// Replaces the JSON of an [`HttpError`] with a page, if a browser has asked outside the API.
pub async fn error_pages_for_browsers(view: View, request: Request, next: Next) -> Response {
    let expects_page = !request.uri().path().starts_with("/api/") && is_browser(request.headers());
    let mut response = next.run(request).await;
    match response.extensions_mut().remove::<HttpError>() {
        Some(error) if expects_page => {
            let (mut parts, _) = response.into_parts();
            parts.headers.remove(header::CONTENT_LENGTH);
            parts.headers.remove(header::CONTENT_TYPE);
            (parts, error_page(&view, &error)).into_response()
        }
        _ => response,
    }
}
