//! The `[http]` table.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::OnceLock;

use anyhow::{Result, bail, ensure};
use debwright_base::error::{Diagnostic, describe};
use debwright_base::{checked_string, secret};
use serde::Deserialize;
use url::Url;

use crate::config::SecretSource;
use crate::{ProjectName, plain_name};

const MIN_SECRET_LENGTH: usize = 12;

checked_string!(Login, |text| plain_name("login", text));

#[derive(Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct Http {
    pub listen: Listen,
    pub token: Option<SecretSource>,
    /// Where people reach the listener through a proxy.
    pub public_url: Option<PublicUrl>,
    /// Whether anyone who reaches the listener may read pages, logs and metrics.
    pub public: bool,
    /// What a project's push hooks are checked against, in place of the token.
    pub hook_secrets: BTreeMap<ProjectName, SecretSource>,
    /// The people who may act from the pages and the API, each with a secret of their own.
    pub operators: BTreeMap<Login, SecretSource>,
    /// The logins for `/apt`. With none, it is open to all.
    pub apt_secrets: BTreeMap<Login, SecretSource>,
    /// Set by the listener: with port 0, only it knows the address.
    #[serde(skip)]
    pub bound: OnceLock<SocketAddr>,
}

pub struct Secrets {
    pub token: Option<secret::Secret>,
    pub hooks: BTreeMap<ProjectName, secret::Secret>,
    pub operators: BTreeMap<Login, secret::Secret>,
    pub clients: BTreeMap<Login, secret::Secret>,
}

impl Http {
    pub fn secrets(&self, is_project: impl Fn(&ProjectName) -> bool) -> Result<Secrets> {
        let read = |key: &str, source: &SecretSource| {
            let wrong = |error| {
                Diagnostic::usage(format!("cannot read [http] {key}: {}", describe(&error)))
            };
            let secret = source.resolve().map_err(wrong)?;
            ensure!(
                secret.expose().chars().count() >= MIN_SECRET_LENGTH,
                Diagnostic::usage(format!(
                    "[http] {key} is short enough to be guessed; use at least {MIN_SECRET_LENGTH} random characters, such as the output of `openssl rand -hex 32`"
                ))
            );
            Ok(secret)
        };
        let mut hooks = BTreeMap::new();
        for (name, source) in &self.hook_secrets {
            ensure!(
                is_project(name),
                Diagnostic::usage(format!(
                    "[http] hook_secrets names {name}, but there is no [project.{name}]"
                ))
            );
            hooks.insert(name.clone(), read(&format!("hook_secrets.{name}"), source)?);
        }
        let token = self.token.as_ref().map(|source| read("token", source)).transpose()?;

        // A login that shared its secret would have another's rights, or act under another's name.
        let mut taken = Vec::from_iter(token.iter().map(|it| ("token".to_owned(), it.clone())));
        taken.extend(hooks.iter().map(|(name, it)| (format!("hook_secrets.{name}"), it.clone())));
        let mut logins = |table: &str, sources: &BTreeMap<Login, SecretSource>| {
            let mut logins = BTreeMap::new();
            for (name, source) in sources {
                let key = format!("{table}.{name}");
                let secret = read(&key, source)?;
                if let Some((other, _)) = taken.iter().find(|(_, known)| *known == secret) {
                    bail!(Diagnostic::usage(format!(
                        "[http] {key} has the same secret as {other}; give it its own"
                    )));
                }
                taken.push((key, secret.clone()));
                logins.insert(name.clone(), secret);
            }
            Ok(logins)
        };
        let operators = logins("operators", &self.operators)?;
        let clients = logins("apt_secrets", &self.apt_secrets)?;
        for (name, secret) in &clients {
            ensure!(
                secret.expose().chars().all(|c| c.is_ascii_graphic() && !"\"%[]".contains(c)),
                Diagnostic::usage(format!(
                    "[http] apt_secrets.{name} cannot stand in apt's auth.conf; use ASCII without spaces and \" % [ ]"
                ))
            );
        }
        Ok(Secrets { token, hooks, operators, clients })
    }

    pub(super) fn base_url(&self) -> Option<String> {
        if let Some(PublicUrl(url)) = &self.public_url {
            return Some(url.as_str().trim_end_matches('/').to_owned());
        }
        let address = self.bound.get().unwrap_or(&self.listen.0);
        match address.port() {
            0 => None,
            // Nobody can follow a link to "every address".
            port if address.ip().is_unspecified() => {
                Some(format!("http://{}:{port}", nix::unistd::gethostname().ok()?.to_str()?))
            }
            _ => Some(format!("http://{address}")),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
pub struct Listen(pub SocketAddr);

impl Default for Listen {
    fn default() -> Self {
        Self((Ipv4Addr::LOCALHOST, 8787).into())
    }
}

impl TryFrom<String> for Listen {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let address = text.trim().to_lowercase().replacen("localhost:", "127.0.0.1:", 1);
        address.parse().map(Self).map_err(|_| {
            format!(
                "{text:?} is no IP address and port, such as \"127.0.0.1:8787\" or \"[::]:8787\""
            )
        })
    }
}

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[schemars(with = "String")]
#[serde(try_from = "String")]
pub struct PublicUrl(pub Url);

impl TryFrom<String> for PublicUrl {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let url = Url::parse(text.trim()).ok().filter(|url| {
            matches!(url.scheme(), "http" | "https")
                && url.query().or(url.fragment()).is_none()
                && !url.authority().contains('@')
        });
        url.map(Self).ok_or_else(|| {
            "this is no http(s) address without a password or query, such as \
             https://releases.example.com"
                .to_owned()
        })
    }
}
