//! The configured endpoints: their names, and what each wants to hear.

use std::time::Duration;

use anyhow::Result;
use debwright_model::config::notify::{Email, EventType, Format, Webhook};
use debwright_model::config::{Config, SecretSource};
use lettre::Address;
use sha2::{Digest, Sha256};

use super::attempt::{Sent, Undelivered};
use super::{email, webhook};

#[derive(Clone)]
pub struct Endpoint {
    /// What its queue in the journal is called.
    pub name: String,
    target: Target,
    /// Makes it the queue of one recipient of the mail, whom the server has put off.
    only: Option<Address>,
}

#[derive(Clone)]
enum Target {
    Webhook(Webhook),
    Email(Email),
}

impl Endpoint {
    pub fn all(config: &Config) -> Vec<Self> {
        let webhooks = config.webhooks.iter().cloned().map(Target::Webhook);
        let mut all: Vec<Self> = Vec::new();
        for target in webhooks.chain(config.emails.iter().cloned().map(Target::Email)) {
            let first_choice = target.name();
            let mut name = first_choice.clone();
            // Endpoints without a name may share a URL.
            for number in 2.. {
                if all.iter().all(|other| other.name != name) {
                    break;
                }
                name = format!("{first_choice}-{number}");
            }
            all.push(Self { name, target, only: None });
        }
        all
    }

    /// All that may have a queue: the endpoints, and each recipient of a mail.
    pub fn with_recipients(config: &Config) -> Vec<Self> {
        let mut all = Self::all(config);
        for endpoint in all.clone() {
            if let Target::Email(email) = &endpoint.target {
                all.extend(email.to.iter().map(|to| endpoint.for_recipient(&to.0.email)));
            }
        }
        all
    }

    pub fn for_recipient(&self, address: &Address) -> Self {
        let name = format!("{}:{address}", self.name);
        Self { name, target: self.target.clone(), only: Some(address.clone()) }
    }

    /// `json`, `slack`, `discord`, `teams` or `email`.
    pub fn format(&self) -> &'static str {
        match &self.target {
            Target::Webhook(webhook) => webhook.format.as_str(),
            Target::Email(_) => "email",
        }
    }

    pub fn is_for_people(&self) -> bool {
        !matches!(&self.target, Target::Webhook(webhook) if webhook.format == Format::Json)
    }

    pub fn wants(&self, event: EventType, recovered: bool) -> bool {
        let (Target::Webhook(Webhook { events, .. }) | Target::Email(Email { events, .. })) =
            &self.target;
        match (events, event) {
            (Some(events), _) => events.contains(&event),
            _ if !self.is_for_people() => true,
            (None, EventType::Started | EventType::Bumped | EventType::Packaged) => false,
            (None, EventType::Skipped) => recovered,
            (None, _) => true,
        }
    }

    pub fn timeout(&self) -> Duration {
        let (Target::Webhook(Webhook { timeout, .. }) | Target::Email(Email { timeout, .. })) =
            &self.target;
        timeout.0
    }

    /// Reads its secrets, and contacts nobody.
    pub fn problems(&self) -> Vec<anyhow::Error> {
        match &self.target {
            Target::Webhook(hook) => {
                [webhook::url(hook).err(), webhook::key(hook).err()].into_iter().flatten().collect()
            }
            Target::Email(mail) => email::credentials(mail).err().into_iter().collect(),
        }
    }

    /// One attempt at delivering the event with this id and this stored body.
    pub fn send(&self, id: &str, body: &str) -> Result<Sent, Undelivered> {
        match &self.target {
            Target::Webhook(hook) => webhook::send(hook, id, body).map(|()| Sent::default()),
            Target::Email(mail) => email::send(mail, self.only.as_ref(), id, body),
        }
    }
}

impl Target {
    /// Made from the config alone: an event must find its queue also when a secret is unreadable.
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
