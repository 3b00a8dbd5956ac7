//! The configured endpoints, with their names and the events that each subscribes to.

use std::time::Duration;

use anyhow::Result;
use debwright_model::config::notify::{Email, EventType, Format, Webhook};
use debwright_model::config::{Config, SecretSource};
use lettre::Address;
use sha2::{Digest, Sha256};

use super::attempt::{Sent, Undelivered};
use super::{email, webhook};

/// A destination of notifications, which has its own queue in the outbox.
#[derive(Clone)]
pub(crate) struct Endpoint {
    /// The name of the endpoint's queue in the journal.
    pub name: String,
    transport: Transport,
    /// Restricts a mail endpoint to one recipient, whose mail the server has rejected.
    recipient: Option<Address>,
}

#[derive(Clone)]
enum Transport {
    Webhook(Webhook),
    Email(Email),
}

impl Endpoint {
    /// Returns every `[[webhook]]` and `[[email]]` of the config, each with a unique name.
    pub(crate) fn all(config: &Config) -> Vec<Self> {
        let webhooks = config.webhooks.iter().cloned().map(Transport::Webhook);
        let emails = config.emails.iter().cloned().map(Transport::Email);
        let mut endpoints: Vec<Self> = Vec::new();
        for transport in webhooks.chain(emails) {
            let base_name = transport.name();
            let mut name = base_name.clone();
            // Endpoints without a name may share a URL, and would then get the same name.
            for number in 2.. {
                if endpoints.iter().all(|other| other.name != name) {
                    break;
                }
                name = format!("{base_name}-{number}");
            }
            endpoints.push(Self { name, transport, recipient: None });
        }
        endpoints
    }

    /// Returns everything that may have a queue: the endpoints, and each recipient of a mail.
    pub(crate) fn with_recipients(config: &Config) -> Vec<Self> {
        let mut endpoints = Self::all(config);
        for endpoint in endpoints.clone() {
            if let Transport::Email(email) = &endpoint.transport {
                endpoints.extend(email.to.iter().map(|to| endpoint.for_recipient(&to.0.email)));
            }
        }
        endpoints
    }

    /// Returns the endpoint that sends this mail to a single recipient.
    pub(crate) fn for_recipient(&self, address: &Address) -> Self {
        let name = format!("{}:{address}", self.name);
        Self { name, transport: self.transport.clone(), recipient: Some(address.clone()) }
    }

    /// Returns `json`, `slack`, `discord`, `teams` or `email`.
    pub(crate) fn format(&self) -> &'static str {
        match &self.transport {
            Transport::Webhook(webhook) => webhook.format.as_str(),
            Transport::Email(_) => "email",
        }
    }

    /// Whether people read the notifications, as opposed to a program that receives JSON.
    pub(crate) fn is_for_people(&self) -> bool {
        !matches!(&self.transport, Transport::Webhook(webhook) if webhook.format == Format::Json)
    }

    /// Whether the endpoint gets this type of event. Without an `events` list, programs get every
    /// event and people only the results. `recovered` is whether the event ends a failure.
    pub(crate) fn subscribes_to(&self, event: EventType, recovered: bool) -> bool {
        let events = match &self.transport {
            Transport::Webhook(webhook) => &webhook.events,
            Transport::Email(email) => &email.events,
        };
        if let Some(events) = events {
            return events.contains(&event);
        }
        if !self.is_for_people() {
            return true;
        }
        match event {
            EventType::Started | EventType::Bumped | EventType::Packaged => false,
            EventType::Skipped => recovered,
            _ => true,
        }
    }

    /// Returns the time limit of one attempt.
    pub(crate) fn timeout(&self) -> Duration {
        match &self.transport {
            Transport::Webhook(webhook) => webhook.timeout.0,
            Transport::Email(email) => email.timeout.0,
        }
    }

    /// Reads the endpoint's secrets and returns the errors. It contacts nobody.
    pub(crate) fn problems(&self) -> Vec<anyhow::Error> {
        match &self.transport {
            Transport::Webhook(hook) => {
                [webhook::url(hook).err(), webhook::key(hook).err()].into_iter().flatten().collect()
            }
            Transport::Email(mail) => email::credentials(mail).err().into_iter().collect(),
        }
    }

    /// Makes one attempt at delivering the event with this id and this stored body.
    pub(crate) fn send(&self, id: &str, body: &str) -> Result<Sent, Undelivered> {
        match &self.transport {
            Transport::Webhook(hook) => webhook::send(hook, id, body).map(|()| Sent::default()),
            Transport::Email(mail) => email::send(mail, self.recipient.as_ref(), id, body),
        }
    }
}

impl Transport {
    /// Returns the configured name, or derives a name from the URL or the recipients. It reads no
    /// secret, because an event must find its queue even when a secret is unreadable.
    fn name(&self) -> String {
        let (name, kind, identity) = match self {
            Self::Webhook(webhook) => (
                &webhook.name,
                "webhook",
                match &webhook.url {
                    SecretSource::Literal(url) => url.expose().trim().to_owned(),
                    SecretSource::Env(name) => format!("env {name}"),
                    SecretSource::File(path) => format!("file {}", path.display()),
                    SecretSource::Credential(name) => format!("credential {name}"),
                },
            ),
            Self::Email(email) => {
                let recipients: Vec<&str> = email.to.iter().map(|to| to.0.email.as_ref()).collect();
                (&email.name, "email", recipients.join(","))
            }
        };
        match name {
            Some(name) => name.to_string(),
            None => format!("{kind}-{}", hex::encode(&Sha256::digest(identity)[..4])),
        }
    }
}
