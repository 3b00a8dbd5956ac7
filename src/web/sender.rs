//! Whether a push hook comes from a forge that has the project's secret.

use std::borrow::Cow;

use axum::http::HeaderMap;
use debwright_base::secret::Secret;
use debwright_base::standard_webhooks::Key;
use hmac::{Hmac, Mac};
use jiff::Timestamp;
use sha2::Sha256;

use super::access::{self, text};

/// In seconds; what the Standard Webhooks verifiers allow.
const CLOCK_SKEW: u64 = 300;
const WRONG: &str = "the signature or token is missing or wrong; give the forge the hook's secret";

/// The event's JSON. GitHub's default content type is a form with that as its one field.
pub fn payload(body: &[u8]) -> Cow<'_, [u8]> {
    let form = url::form_urlencoded::parse(body).take_while(|_| body.starts_with(b"payload="));
    form.map(|(_, json)| json.into_owned().into_bytes().into()).next().unwrap_or(body.into())
}

/// The error says why the hook is refused.
pub fn check(
    headers: &HeaderMap,
    body: &[u8],
    payload: &[u8],
    secret: &Secret,
) -> Result<(), &'static str> {
    let github = || text(headers, "x-hub-signature-256")?.strip_prefix("sha256=");
    if let Some(signature) = text(headers, "x-gitea-signature").or_else(github) {
        // Of a form, GitHub signs the whole, and Gitea the JSON inside.
        let signed = |bytes| is_signed(bytes, signature, secret);
        return if signed(body) || (payload != body && signed(payload)) {
            Ok(())
        } else {
            Err(WRONG)
        };
    }
    // GitLab may have both a secret token and a signing token, and either can be ours.
    if headers.get("x-gitlab-token").is_some_and(|token| access::is(secret, token.as_bytes())) {
        return Ok(());
    }
    let sent_at = standard_signing_time(headers, body, secret).ok_or(WRONG)?;
    if sent_at.abs_diff(Timestamp::now().as_second()) <= CLOCK_SKEW {
        Ok(())
    } else {
        Err("webhook-timestamp is more than five minutes off; check both machines' clocks")
    }
}

fn is_signed(bytes: &[u8], signature: &str, secret: &Secret) -> bool {
    match (Hmac::<Sha256>::new_from_slice(secret.expose().as_bytes()), hex::decode(signature)) {
        (Ok(mac), Ok(signature)) => mac.chain_update(bytes).verify_slice(&signature).is_ok(),
        _ => false,
    }
}

/// When the hook was signed, if one of its Standard Webhooks signatures is good.
fn standard_signing_time(headers: &HeaderMap, body: &[u8], secret: &Secret) -> Option<i64> {
    let (id, time) =
        (text(headers, "webhook-id")?, text(headers, "webhook-timestamp")?.parse().ok()?);
    let ours = Secret::new(Key::new(secret)?.sign(id, time, body));
    let mut theirs = text(headers, "webhook-signature")?.split(' ');
    theirs.any(|signature| access::is(&ours, signature.as_bytes())).then_some(time)
}
