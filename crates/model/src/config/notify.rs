//! The `[[webhook]]` and `[[email]]` tables.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::num::NonZeroU16;

use debwright_base::{checked_string, choice};
use serde::Deserialize;
use url::Url;

use super::values::ConfigDuration;
use crate::config::SecretSource;
use crate::plain_name;

choice!(EventType {
    Started = "release.started",
    Bumped = "release.bumped",
    Waiting = "release.waiting",
    Packaged = "release.packaged",
    Succeeded = "release.succeeded",
    Failed = "release.failed",
    Skipped = "release.skipped",
    Promoted = "release.promoted",
    RolledBack = "release.rolled_back",
    Broken = "release.broken",
    SnapshotCreated = "snapshot.created",
    SnapshotDeleted = "snapshot.deleted",
    ScheduleMissed = "schedule.missed",
    KeyExpiring = "key.expiring",
    /// `notify test` sends this event, regardless of an endpoint's `events`.
    Test = "notify.test",
});

choice!(
    #[derive(Default)]
    Format {
        #[default]
        Json = "json",
        Slack = "slack",
        Discord = "discord",
        Teams = "teams",
    }
);

choice!(Tls { Start = "starttls", Implicit = "implicit", None = "none" });

checked_string!(EndpointName, |text| plain_name("endpoint", text));

checked_string!(Host, |text| {
    let is_name = url::Host::parse(text).is_ok() && !text.starts_with('[');
    if is_name || text.parse::<IpAddr>().is_ok() {
        return Ok(());
    }
    Err("write only the server's name, such as \"smtp.example.com\"; `port`, `username` and \
         `password` are separate keys"
        .to_owned())
});

/// An e-mail address, as `name@example.com` or `Name <name@example.com>`.
#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[schemars(with = "String")]
#[serde(try_from = "String")]
pub struct Mailbox(pub lettre::message::Mailbox);

impl TryFrom<String> for Mailbox {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let address = text.trim();
        match address.parse() {
            Ok(mailbox) if !address.contains(char::is_control) => Ok(Self(mailbox)),
            _ => Err(format!(
                "{text:?} is not a single address, such as \"name@example.com\" or \
                 \"Name <name@example.com>\""
            )),
        }
    }
}

/// A webhook that receives events, as signed JSON or as messages in Slack, Discord or Teams.
///
/// Requests honour `http_proxy`, `https_proxy` and `no_proxy`, and do not follow redirects. Try an
/// endpoint with `debwright notify test`.
#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
pub struct Webhook {
    /// The name of the endpoint and of its queue, which must be unique among all webhooks and
    /// e-mail endpoints. With a name, waiting deliveries follow a change of the URL.
    ///
    /// Default: derived from a hash of `url` as it is written.
    pub name: Option<EndpointName>,
    /// A secret with the `https://` or `http://` URL to post to. A user and password in the URL are
    /// sent as basic authentication.
    ///
    /// Required.
    pub url: SecretSource,
    /// The format of the requests: `"json"`, `"slack"` for an incoming webhook, `"discord"`, or
    /// `"teams"` for a Workflows webhook.
    ///
    /// Default: `"json"`.
    #[serde(default)]
    pub format: Format,
    /// The types of event to send. The list must not be empty. The types are `release.started`,
    /// `release.bumped`, `release.waiting`, `release.packaged`, `release.succeeded`,
    /// `release.failed`, `release.skipped`, `release.promoted`, `release.rolled_back`,
    /// `schedule.missed` and `key.expiring`. `notify.test` is sent regardless of this list.
    ///
    /// Default: all types for `"json"`. The chat formats get all but `release.started`,
    /// `release.bumped` and `release.packaged`, and get `release.skipped` only as a recovery from a
    /// failure.
    pub events: Option<Vec<EventType>>,
    /// A secret with which each request is signed, as Standard Webhooks specifies. The signing key
    /// is the base64-decoded secret, with or without the prefix `whsec_`. A secret that has no
    /// prefix and is not base64 is used as it is.
    ///
    /// Default: none.
    pub secret: Option<SecretSource>,
    /// The time limit for one delivery attempt, at most `"10m"`.
    ///
    /// Default: `"15s"`.
    #[serde(default = "default_timeout")]
    pub timeout: ConfigDuration,
}

/// An SMTP server and the recipients who get events as plain-text e-mail.
///
/// Try an endpoint with `debwright notify test`.
#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
pub struct Email {
    /// The name of the endpoint and of its queue, which must be unique among all webhooks and
    /// e-mail endpoints. With a name, waiting deliveries follow a change of the recipients.
    ///
    /// Default: derived from a hash of `to`.
    pub name: Option<EndpointName>,
    /// The host name or IP address of the SMTP server, without a port.
    ///
    /// Required.
    pub host: Host,
    /// The server's port.
    ///
    /// Default: `587`; `465` with `tls = "implicit"`; `25` with `tls = "none"`.
    port: Option<NonZeroU16>,
    /// How the connection is encrypted:
    ///
    /// - `"starttls"`: with STARTTLS. Nothing is sent to a server that lacks it.
    /// - `"implicit"`: with TLS from the start.
    /// - `"none"`: not at all. This is for a local relay, and allows no password.
    ///
    /// Default: `"implicit"` with `port = 465`, and otherwise `"starttls"`.
    tls: Option<Tls>,
    /// A secret with the user name for the server. Set both `username` and `password`, or neither.
    ///
    /// Default: none.
    pub username: Option<SecretSource>,
    /// A secret with the password for the server. OAuth is not supported.
    ///
    /// Default: none.
    pub password: Option<SecretSource>,
    /// The sender, as `"name@example.com"` or `"Name <name@example.com>"`.
    ///
    /// Required.
    pub from: Mailbox,
    /// The recipients, as a list of at least one address.
    ///
    /// Required.
    pub to: Vec<Mailbox>,
    /// The types of event to send, which are the same as for a webhook. The list must not be empty.
    ///
    /// Default: all but `release.started`, `release.bumped` and `release.packaged`, and
    /// `release.skipped` only as a recovery from a failure.
    pub events: Option<Vec<EventType>>,
    /// The time limit for each step of the conversation with the server, at most `"10m"`.
    ///
    /// Default: `"15s"`.
    #[serde(default = "default_timeout")]
    pub timeout: ConfigDuration,
}

fn default_timeout() -> ConfigDuration {
    ConfigDuration::seconds(15)
}

const MAX_TIMEOUT: ConfigDuration = ConfigDuration::seconds(600);

impl Email {
    /// Returns the port and the kind of TLS. If only one is set, the other gets the matching usual
    /// value.
    pub fn transport(&self) -> (u16, Tls) {
        match (self.port.map(NonZeroU16::get), self.tls) {
            (Some(port), Some(tls)) => (port, tls),
            (Some(465), None) | (None, Some(Tls::Implicit)) => (465, Tls::Implicit),
            (None, Some(Tls::None)) => (25, Tls::None),
            (port, _) => (port.unwrap_or(587), Tls::Start),
        }
    }
}

/// Parses a webhook's URL. The error never quotes the URL, which is a secret.
pub fn webhook_url(text: &str) -> Result<Url, String> {
    let rule = "a webhook's URL must start with https:// or http:// and contain no white space";
    match Url::parse(text.trim()) {
        Ok(url)
            if matches!(url.scheme(), "http" | "https")
                && !text.trim().contains(char::is_whitespace) =>
        {
            Ok(url)
        }
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => Err(rule.to_owned()),
        Err(error) => Err(format!("the webhook's URL is malformed: {error}")),
    }
}

/// Validates the endpoints. Returns the dotted path of each wrong key, such as `webhook.1.name`,
/// with a message.
pub(super) fn problems(webhooks: &[Webhook], emails: &[Email]) -> Vec<(String, String)> {
    let mut problems = Vec::new();
    let mut report = |table: &str, index: usize, key: &str, message: &str| {
        problems.push((format!("{table}.{index}.{key}"), message.to_owned()));
    };

    let hooks = webhooks.iter().map(|hook| ("webhook", &hook.name, &hook.events, hook.timeout));
    let mails = emails.iter().map(|mail| ("email", &mail.name, &mail.events, mail.timeout));
    let mut names = BTreeSet::new();
    for (index, (table, name, events, timeout)) in hooks.enumerate().chain(mails.enumerate()) {
        if name.as_ref().is_some_and(|name| !names.insert(name)) {
            report(table, index, "name", "another endpoint has this name; give each its own");
        }
        if events.as_ref().is_some_and(Vec::is_empty) {
            report(table, index, "events", "name an event, or leave `events` out for the default");
        }
        if timeout.0 > MAX_TIMEOUT.0 {
            report(table, index, "timeout", "the longest allowed timeout is \"10m\"");
        }
    }

    for (index, webhook) in webhooks.iter().enumerate() {
        if let SecretSource::Literal(url) = &webhook.url
            && let Err(message) = webhook_url(url.expose())
        {
            report("webhook", index, "url", &message);
        }
    }

    for (index, email) in emails.iter().enumerate() {
        let mut report = |key, message| report("email", index, key, message);
        if email.to.is_empty() {
            report("to", "name at least one recipient");
        }
        match (&email.username, &email.password) {
            (Some(_), None) => report("username", "`username` needs a `password`"),
            (None, Some(_)) => report("password", "`password` needs a `username`"),
            (Some(_), Some(_)) if email.tls == Some(Tls::None) => {
                report("tls", "a password is never sent without TLS; use starttls or implicit");
            }
            _ => {}
        }
    }
    problems
}
