//! The `[[webhook]]` and `[[email]]` tables.

use std::collections::BTreeSet;
use std::num::NonZeroU16;

use debwright_base::{checked_string, choice};
use serde::Deserialize;
use url::Url;

use super::values::Span;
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
    ScheduleMissed = "schedule.missed",
    KeyExpiring = "key.expiring",
    /// Sent by `notify test`, whatever an endpoint's `events` are.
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
    let name = url::Host::parse(text).is_ok() && !text.starts_with('[');
    (name || text.parse::<std::net::IpAddr>().is_ok()).then_some(()).ok_or_else(|| {
        "write only the server's name, such as \"smtp.example.com\"; `port`, `username` and \
         `password` are keys of their own"
            .to_owned()
    })
});

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[schemars(with = "String")]
#[serde(try_from = "String")]
pub struct Mailbox(pub lettre::message::Mailbox);

impl TryFrom<String> for Mailbox {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parsed = text.trim().parse().ok().filter(|_| !text.trim().contains(char::is_control));
        parsed.map(Self).ok_or_else(|| {
            format!("{text:?} is not one address, such as \"name@example.com\" or \"Name <name@example.com>\"")
        })
    }
}

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
pub struct Webhook {
    pub name: Option<EndpointName>,
    pub url: SecretSource,
    #[serde(default)]
    pub format: Format,
    pub events: Option<Vec<EventType>>,
    pub secret: Option<SecretSource>,
    #[serde(default = "default_timeout")]
    pub timeout: Span,
}

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
pub struct Email {
    pub name: Option<EndpointName>,
    pub host: Host,
    port: Option<NonZeroU16>,
    tls: Option<Tls>,
    pub username: Option<SecretSource>,
    pub password: Option<SecretSource>,
    pub from: Mailbox,
    pub to: Vec<Mailbox>,
    pub events: Option<Vec<EventType>>,
    #[serde(default = "default_timeout")]
    pub timeout: Span,
}

fn default_timeout() -> Span {
    Span::seconds(15)
}

const MAX_TIMEOUT: Span = Span::seconds(600);

impl Email {
    /// The port and the kind of TLS. Where one is not set, it is the usual one for the other.
    pub fn transport(&self) -> (u16, Tls) {
        match (self.port.map(NonZeroU16::get), self.tls) {
            (Some(port), Some(tls)) => (port, tls),
            (Some(465), None) | (None, Some(Tls::Implicit)) => (465, Tls::Implicit),
            (None, Some(Tls::None)) => (25, Tls::None),
            (port, _) => (port.unwrap_or(587), Tls::Start),
        }
    }
}

/// The error never quotes the URL, which is a secret.
pub fn webhook_url(text: &str) -> Result<Url, String> {
    let advice = "a webhook's URL starts with https:// or http:// and holds no white space";
    match Url::parse(text.trim()) {
        Ok(url)
            if matches!(url.scheme(), "http" | "https")
                && !text.trim().contains(char::is_whitespace) =>
        {
            Ok(url)
        }
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => Err(advice.to_owned()),
        Err(error) => Err(format!("the webhook's URL is malformed: {error}")),
    }
}

/// What is wrong between endpoints, each with the dotted path of the key to point at, such as
/// `webhook.1.name`.
pub(super) fn problems(webhooks: &[Webhook], emails: &[Email]) -> Vec<(String, String)> {
    let mut found = Vec::new();
    let mut report = |table: &str, index: usize, key: &str, message: &str| {
        found.push((format!("{table}.{index}.{key}"), message.to_owned()));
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
            report(table, index, "timeout", "the longest time-out is \"10m\"");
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
    found
}
