//! One HTTP request to a webhook: its signature, and what the answer means.

use std::io::Read;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow};
use debwright_base::standard_webhooks::Key;
use debwright_base::text;
use debwright_model::config::notify::{Format, Webhook, webhook_url};
use reqwest::StatusCode;
use serde_json::Value;
use url::Url;

use super::attempt::{Retry, Undelivered};
use super::chat;
use super::event::read_stored;

const MAX_ANSWER: u64 = 16 << 10;
/// A server's mistake must not silence an endpoint for good.
const MAX_PAUSE: Duration = Duration::from_hours(24);

pub fn url(webhook: &Webhook) -> Result<Url> {
    let url = webhook.url.resolve()?;
    webhook_url(url.expose()).map_err(|problem| anyhow!("{} is of no use: {problem}", webhook.url))
}

pub fn key(webhook: &Webhook) -> Result<Option<Key>> {
    let Some(source) = &webhook.secret else { return Ok(None) };
    Key::new(&source.resolve()?).map(Some).with_context(|| {
        format!("{source} is no webhook secret: base64 must follow `whsec_`. Make one with: echo whsec_$(openssl rand -base64 32)")
    })
}

pub fn send(webhook: &Webhook, id: &str, stored: &str) -> Result<(), Undelivered> {
    let mut url = url(webhook)?;
    let body = match webhook.format {
        Format::Json => stored.to_owned(),
        Format::Slack => chat::slack(&read_stored(stored)?),
        Format::Discord => chat::discord(&read_stored(stored)?),
        Format::Teams => chat::teams(&read_stored(stored)?),
    };
    // Otherwise Discord says yes before it has saved the message.
    if webhook.format == Format::Discord && url.query_pairs().all(|(key, _)| key != "wait") {
        url.query_pairs_mut().append_pair("wait", "true");
    }
    let client = if is_loopback(&url) {
        debwright_base::http::client().no_proxy()
    } else {
        debwright_base::http::client()
    };
    let failed = |error| no_answer(error, webhook, &url);
    let timestamp = jiff::Timestamp::now().as_second();
    let mut request = (client.build().map_err(failed)?.post(url.clone()))
        .timeout(webhook.timeout.0)
        .header("content-type", "application/json")
        .header("webhook-id", id)
        .header("webhook-timestamp", timestamp);
    if let Some(key) = key(webhook)? {
        request = request.header("webhook-signature", key.sign(id, timestamp, body.as_bytes()));
    }
    let response = request.body(body).send().map_err(failed)?;

    let status = response.status();
    if status.is_success() && webhook.format != Format::Teams {
        return Ok(());
    }
    let header = response.headers().get("retry-after").and_then(|value| value.to_str().ok());
    let header = header.map(str::to_owned);
    let mut answer = Vec::new();
    // The status stands, however much of the text arrives.
    let _ = response.take(MAX_ANSWER).read_to_end(&mut answer);
    let answer = text::decode(&answer);
    if status.is_success() && teams_accepted(&answer) {
        return Ok(());
    }
    let retry = match pause(header.as_deref(), &answer, units_in_a_second(&url, webhook.format)) {
        _ if is_final(status, webhook.format) => Retry::Never,
        Some(pause) => Retry::After(pause),
        None => Retry::Later,
    };
    let detail = match text::line(&scrub(&answer, &url), 200) {
        _ if status.is_redirection() => "; redirects are not followed, so set the new URL".into(),
        text if text.is_empty() => text,
        text => format!(": {text}"),
    };
    Err(Undelivered::new(retry, &format!("the server answered {status}{detail}")))
}

/// A proxy's loopback is not ours.
fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(url::Host::Ipv4(address)) => address.is_loopback(),
        Some(url::Host::Ipv6(address)) => address.is_loopback(),
        name => name == Some(url::Host::Domain("localhost")),
    }
}

fn no_answer(error: reqwest::Error, webhook: &Webhook, url: &Url) -> Undelivered {
    let (timed_out, connecting) = (error.is_timeout(), error.is_connect());
    let cause = anyhow::Error::new(error.without_url()).root_cause().to_string();
    let reason = match scrub(&cause, url) {
        _ if timed_out && connecting => "cannot connect: timed out".to_owned(),
        _ if timed_out => {
            format!("no answer within {}", humantime::format_duration(webhook.timeout.0))
        }
        cause if cause.contains("UnknownIssuer") => {
            format!("cannot connect: {cause}; install ca-certificates, and add your own CA to it")
        }
        cause if connecting => format!("cannot connect: {cause}"),
        cause => format!("the request failed: {cause}"),
    };
    Undelivered::new(Retry::Later, &reason)
}

/// Teams can answer 200 with the text of an error.
fn teams_accepted(answer: &str) -> bool {
    match serde_json::from_str::<Value>(answer) {
        Ok(Value::Object(fields)) => fields.get("error").is_none_or(Value::is_null),
        _ => ["", "1", "ok", "accepted"].contains(&answer.trim().to_lowercase().as_str()),
    }
}

/// Whether the same request can never succeed, and would only hold up those behind it. A team's
/// own receiver that refuses us may be in the middle of a deployment; a chat service means it.
fn is_final(status: StatusCode, format: Format) -> bool {
    match status.as_u16() {
        400 | 410 | 413 | 415 | 422 => true,
        401 | 403 | 404 => format != Format::Json,
        _ => false,
    }
}

/// Discord counts its waits in milliseconds before API version 8, and a URL that names no version,
/// as the one that its app hands out, gets version 6. It also takes Slack's format there.
fn units_in_a_second(url: &Url, format: Format) -> f64 {
    let host = url.domain().unwrap_or_default().split('.').rev().nth(1);
    let is_discord = format == Format::Discord || matches!(host, Some("discord" | "discordapp"));
    let version =
        url.path().split('/').find_map(|part| part.strip_prefix('v')?.parse::<u32>().ok());
    if is_discord && version.unwrap_or(6) < 8 { 1000.0 } else { 1.0 }
}

/// The longer of `Retry-After`, as a number or a date, and Discord's `retry_after`.
fn pause(header: Option<&str>, answer: &str, units_in_a_second: f64) -> Option<Duration> {
    let seconds = |units: f64| Duration::try_from_secs_f64(units / units_in_a_second).ok();
    let in_header = header.and_then(|text| match text.trim().parse() {
        Ok(number) => seconds(number),
        Err(_) => httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok(),
    });
    let in_body = (serde_json::from_str::<Value>(answer).ok())
        .and_then(|json| seconds(json.get("retry_after")?.as_f64()?));
    in_header.max(in_body).map(|pause| pause.min(MAX_PAUSE))
}

/// Servers like to repeat the path that they could not find, and any part of it may be the token.
fn scrub(text: &str, url: &Url) -> String {
    let tail = &url[url::Position::BeforePath..];
    let pieces = tail.split(['/', '?', '&', '=']).filter(|piece| piece.len() >= 6);
    let whole = [tail, url.path(), url.username(), url.password().unwrap_or_default()];
    let mut parts = Vec::new();
    for part in pieces.chain(whole.into_iter().filter(|part| part.len() >= 3)) {
        parts.push(percent_encoding::percent_decode_str(part).decode_utf8_lossy());
        parts.push(part.into());
    }
    parts.sort_by_key(|part| std::cmp::Reverse(part.len()));
    parts.iter().fold(text.to_owned(), |text, part| text.replace(part.as_ref(), "***"))
}
