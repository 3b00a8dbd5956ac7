//! The one way to make an HTTP client.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use reqwest::blocking::ClientBuilder;

/// A client with time-outs that follows no redirect, since a redirect turns a POST into a GET and
/// shows the old URL to a third party. Do not call it on an async thread.
pub fn client() -> ClientBuilder {
    // It fails only if a provider is installed already.
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds far faster")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = ClientBuilder::new()
        .user_agent(concat!("debwright/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(10))
        .timeout(Duration::from_secs(30))
        .redirect(reqwest::redirect::Policy::none());
    // Without CA certificates reqwest builds no client at all, not even for plain http.
    if system_has_certificates() { builder } else { builder.tls_certs_only([]) }
}

/// Only a yes is remembered, so a running daemon sees certificates that are installed later.
fn system_has_certificates() -> bool {
    static FOUND: AtomicBool = AtomicBool::new(false);
    let found = FOUND.load(Ordering::Relaxed) || ClientBuilder::new().build().is_ok();
    FOUND.store(found, Ordering::Relaxed);
    found
}
