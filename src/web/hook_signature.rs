//! Verifies that a push hook comes from a forge that knows the project's secret.

use std::borrow::Cow;

use axum::http::{HeaderMap, StatusCode};
use debwright_base::secret::Secret;
use debwright_base::standard_webhooks::Key;
use hmac::{Hmac, Mac};
use jiff::Timestamp;
use sha2::Sha256;
use url::form_urlencoded;

use super::access::{header_text, secret_matches};
use super::error::{HttpError, HttpResult};

/// The Standard Webhooks verifiers allow the same difference between the two clocks.
const MAX_CLOCK_SKEW_SECONDS: u64 = 300;

/// Extracts the event's JSON from the body. By default GitHub sends a form whose only field,
/// `payload`, contains the JSON.
pub fn payload(body: &[u8]) -> Cow<'_, [u8]> {
    if body.starts_with(b"payload=")
        && let Some((_, json)) = form_urlencoded::parse(body).next()
    {
        return json.into_owned().into_bytes().into();
    }
    body.into()
}

/// Checks the hook's signature or token, and fails with 401 unless it matches the secret.
pub fn verify(headers: &HeaderMap, body: &[u8], payload: &[u8], secret: &Secret) -> HttpResult<()> {
    let wrong_secret = || {
        HttpError::new(StatusCode::UNAUTHORIZED, "the signature or token is missing or wrong")
            .hint("set the hook's secret in the forge's webhook settings")
    };

    let github_signature = || header_text(headers, "x-hub-signature-256")?.strip_prefix("sha256=");
    if let Some(signature) = header_text(headers, "x-gitea-signature").or_else(github_signature) {
        // When the body is a form, GitHub signs the whole body, and Gitea signs the JSON inside.
        let is_valid = is_signed(body, signature, secret)
            || (payload != body && is_signed(payload, signature, secret));
        return if is_valid { Ok(()) } else { Err(wrong_secret()) };
    }

    // GitLab may send both a secret token and a signature, and either may use the hook's secret.
    let gitlab_token = headers.get("x-gitlab-token");
    if gitlab_token.is_some_and(|token| secret_matches(secret, token.as_bytes())) {
        return Ok(());
    }

    let signed_at = standard_signing_time(headers, body, secret).ok_or_else(wrong_secret)?;
    if signed_at.abs_diff(Timestamp::now().as_second()) > MAX_CLOCK_SKEW_SECONDS {
        let message = "webhook-timestamp is more than five minutes off";
        return Err(
            HttpError::new(StatusCode::UNAUTHORIZED, message).hint("check both machines' clocks")
        );
    }
    Ok(())
}

/// Whether `signature` is the hexadecimal HMAC-SHA256 of the bytes.
fn is_signed(bytes: &[u8], signature: &str, secret: &Secret) -> bool {
    match (Hmac::<Sha256>::new_from_slice(secret.expose().as_bytes()), hex::decode(signature)) {
        (Ok(mac), Ok(signature)) => mac.chain_update(bytes).verify_slice(&signature).is_ok(),
        _ => false,
    }
}

/// Returns when the hook was signed, if one of its Standard Webhooks signatures is valid.
fn standard_signing_time(headers: &HeaderMap, body: &[u8], secret: &Secret) -> Option<i64> {
    let id = header_text(headers, "webhook-id")?;
    let time = header_text(headers, "webhook-timestamp")?.parse().ok()?;
    let expected = Secret::new(Key::new(secret)?.sign(id, time, body));
    let mut signatures = header_text(headers, "webhook-signature")?.split(' ');
    signatures.any(|signature| secret_matches(&expected, signature.as_bytes())).then_some(time)
}
