//! The settings that all HTTP clients in debwright share.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use reqwest::blocking::ClientBuilder;
use reqwest::redirect::Policy;

/// Returns a builder for a client with timeouts. Do not call this on an async thread.
///
/// The client follows no redirects, because a redirect turns a POST into a GET and reveals the
/// original URL to a third party.
pub fn client() -> ClientBuilder {
    // Installing fails only if a provider is already installed.
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds far faster")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = ClientBuilder::new()
        .user_agent(concat!("debwright/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(10))
        .timeout(Duration::from_secs(30))
        .redirect(Policy::none());
    // Without CA certificates reqwest builds no client at all, not even for plain http.
    if system_has_certificates() { builder } else { builder.tls_certs_only([]) }
}

/// Returns whether the system has CA certificates. Only a positive result is cached, so that a
/// running daemon notices certificates that are installed later.
fn system_has_certificates() -> bool {
    static FOUND: AtomicBool = AtomicBool::new(false);
    let found = FOUND.load(Ordering::Relaxed) || ClientBuilder::new().build().is_ok();
    FOUND.store(found, Ordering::Relaxed);
    found
}
