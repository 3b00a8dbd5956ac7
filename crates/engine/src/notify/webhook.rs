//! Sends a signed HTTP request to a webhook, and interprets the response.

use std::cmp::Reverse;
use std::io::Read;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow};
use debwright_base::error::ResultExt;
use debwright_base::standard_webhooks::Key;
use debwright_base::{http, text};
use debwright_model::config::notify::{Format, Webhook, webhook_url};
use jiff::Timestamp;
use reqwest::StatusCode;
use reqwest::blocking::Response;
use serde_json::Value;
use url::Url;

use super::attempt::{Retry, Undelivered};
use super::chat;
use super::event::read_stored;

const MAX_RESPONSE_SIZE: u64 = 16 << 10;
/// Limits the pause that a server can ask for, so that a mistake does not silence it for good.
const MAX_PAUSE: Duration = Duration::from_hours(24);

/// Reads and validates the webhook's URL.
pub(crate) fn url(webhook: &Webhook) -> Result<Url> {
    let url = webhook.url.resolve()?;
    webhook_url(url.expose())
        .map_err(|problem| anyhow!("{} is not a usable URL: {problem}", webhook.url))
}

/// Reads the key that signs the webhook's requests, if the webhook has a secret.
pub(crate) fn key(webhook: &Webhook) -> Result<Option<Key>> {
    let Some(source) = &webhook.secret else { return Ok(None) };
    let key = Key::new(&source.resolve()?)
        .with_context(|| format!("{source} is not a webhook secret: base64 must follow `whsec_`"))
        .hint("generate a secret with `echo whsec_$(openssl rand -base64 32)`")?;
    Ok(Some(key))
}

/// Posts the stored event in the webhook's format.
pub(crate) fn send(webhook: &Webhook, id: &str, stored: &str) -> Result<(), Undelivered> {
    let mut url = url(webhook)?;
    let body = match webhook.format {
        Format::Json => stored.to_owned(),
        Format::Slack => chat::slack(&read_stored(stored)?),
        Format::Discord => chat::discord(&read_stored(stored)?),
        Format::Teams => chat::teams(&read_stored(stored)?),
    };
    // Otherwise Discord reports success before it has saved the message.
    if webhook.format == Format::Discord && url.query_pairs().all(|(key, _)| key != "wait") {
        url.query_pairs_mut().append_pair("wait", "true");
    }

    let client = if is_loopback(&url) { http::client().no_proxy() } else { http::client() };
    let failed = |error| request_failed(error, webhook, &url);
    let timestamp = Timestamp::now().as_second();
    let client = client.build().map_err(failed)?;
    let mut request = client
        .post(url.clone())
        .timeout(webhook.timeout.0)
        .header("content-type", "application/json")
        .header("webhook-id", id)
        .header("webhook-timestamp", timestamp);
    if let Some(key) = key(webhook)? {
        request = request.header("webhook-signature", key.sign(id, timestamp, body.as_bytes()));
    }
    let response = request.body(body).send().map_err(failed)?;
    check_response(response, webhook.format, &url)
}

/// Decides from the response whether the delivery has succeeded and, if not, when to retry.
fn check_response(response: Response, format: Format, url: &Url) -> Result<(), Undelivered> {
    let status = response.status();
    if status.is_success() && format != Format::Teams {
        return Ok(());
    }

    let retry_after = response
        .headers()
        .get("retry-after")
        .and_then(|value| value.to_str().ok())
        .map(str::to_owned);
    let mut body = Vec::new();
    // The status counts even if the body does not arrive in full.
    let _ = response.take(MAX_RESPONSE_SIZE).read_to_end(&mut body);
    let body = text::decode(&body);
    if status.is_success() && teams_accepted(&body) {
        return Ok(());
    }

    let retry = if is_permanent(status, format) {
        Retry::Never
    } else {
        requested_pause(retry_after.as_deref(), &body, units_per_second(url, format))
            .map_or(Retry::Later, Retry::After)
    };
    let excerpt = text::line(&scrub(&body, url), 200);
    let detail = if status.is_redirection() {
        "; redirects are not followed, so set the new URL".to_owned()
    } else if excerpt.is_empty() {
        String::new()
    } else {
        format!(": {excerpt}")
    };
    Err(Undelivered::new(retry, &format!("the server answered {status}{detail}")))
}

/// Whether the URL names the local host. Such a request must bypass any proxy, which would connect
/// to its own loopback instead.
fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(url::Host::Ipv4(address)) => address.is_loopback(),
        Some(url::Host::Ipv6(address)) => address.is_loopback(),
        name => name == Some(url::Host::Domain("localhost")),
    }
}

/// Describes a request that got no response.
fn request_failed(error: reqwest::Error, webhook: &Webhook, url: &Url) -> Undelivered {
    let timed_out = error.is_timeout();
    let while_connecting = error.is_connect();
    let cause = anyhow::Error::new(error.without_url()).root_cause().to_string();
    let cause = scrub(&cause, url);

    let reason = if timed_out && while_connecting {
        "cannot connect: timed out".to_owned()
    } else if timed_out {
        format!("no answer within {}", humantime::format_duration(webhook.timeout.0))
    } else if cause.contains("UnknownIssuer") {
        format!("cannot connect: {cause}; install ca-certificates, and add your own CA to it")
    } else if while_connecting {
        format!("cannot connect: {cause}")
    } else {
        format!("the request failed: {cause}")
    };
    Undelivered::new(Retry::Later, &reason)
}

/// Whether the body confirms the delivery. Teams can respond with 200 and the text of an error.
fn teams_accepted(body: &str) -> bool {
    match serde_json::from_str::<Value>(body) {
        Ok(Value::Object(fields)) => fields.get("error").is_none_or(Value::is_null),
        _ => ["", "1", "ok", "accepted"].contains(&body.trim().to_lowercase().as_str()),
    }
}

/// Whether the same request can never succeed, and would only hold up the rest of the queue. A
/// team's own receiver may refuse a request in the middle of a deployment, but a chat service's
/// refusal is final.
fn is_permanent(status: StatusCode, format: Format) -> bool {
    match status.as_u16() {
        400 | 410 | 413 | 415 | 422 => true,
        401 | 403 | 404 => format != Format::Json,
        _ => false,
    }
}

/// Returns how many units of a requested pause make one second.
///
/// Before API version 8, Discord counts in milliseconds. A URL without a version, such as the URL
/// that Discord's app hands out, gets version 6. Discord also accepts Slack's format, so the host
/// counts as well as the format.
fn units_per_second(url: &Url, format: Format) -> f64 {
    let host = url.domain().unwrap_or_default().split('.').rev().nth(1);
    let is_discord = format == Format::Discord || matches!(host, Some("discord" | "discordapp"));
    let version =
        url.path().split('/').find_map(|part| part.strip_prefix('v')?.parse::<u32>().ok());
    if is_discord && version.unwrap_or(6) < 8 { 1000.0 } else { 1.0 }
}

/// Returns the pause that the server asks for: the longer of the `Retry-After` header, which is a
/// number or a date, and Discord's `retry_after` field in the body.
fn requested_pause(header: Option<&str>, body: &str, units_per_second: f64) -> Option<Duration> {
    let seconds = |units: f64| Duration::try_from_secs_f64(units / units_per_second).ok();
    let in_header = header.and_then(|text| match text.trim().parse() {
        Ok(number) => seconds(number),
        Err(_) => httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok(),
    });
    let in_body = serde_json::from_str::<Value>(body)
        .ok()
        .and_then(|json| seconds(json.get("retry_after")?.as_f64()?));
    in_header.max(in_body).map(|pause| pause.min(MAX_PAUSE))
}

/// Masks the URL's secret parts in a server's text. Servers often repeat the path that they could
/// not find, and any part of that path may be the token.
fn scrub(text: &str, url: &Url) -> String {
    let tail = &url[url::Position::BeforePath..];
    let pieces = tail.split(['/', '?', '&', '=']).filter(|piece| piece.len() >= 6);
    let components = [tail, url.path(), url.username(), url.password().unwrap_or_default()];
    let mut parts = Vec::new();
    for part in pieces.chain(components.into_iter().filter(|part| part.len() >= 3)) {
        parts.push(percent_encoding::percent_decode_str(part).decode_utf8_lossy());
        parts.push(part.into());
    }

    // Longer parts go first, because masking a shorter part would break up those that contain it.
    parts.sort_by_key(|part| Reverse(part.len()));
    parts.iter().fold(text.to_owned(), |text, part| text.replace(part.as_ref(), "***"))
}
