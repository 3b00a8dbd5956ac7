//! The `[http]` table.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::OnceLock;

use anyhow::{Context, Result, bail, ensure};
use debwright_base::checked_string;
use debwright_base::error::{Diagnostic, ErrorKind, ResultExt};
use debwright_base::secret::Secret;
use nix::unistd::gethostname;
use serde::Deserialize;
use url::Url;

use crate::config::SecretSource;
use crate::{ProjectName, plain_name};

const MIN_SECRET_LENGTH: usize = 12;

checked_string!(Login, |text| plain_name("login", text));

/// The daemon's HTTP listener, which serves the status pages, the API, push hooks, Prometheus
/// metrics and the APT repository. It speaks plain HTTP, so use a reverse proxy for TLS.
///
/// Each secret in this table needs at least 12 characters. `openssl rand -hex 32` makes a good one.
/// A reload applies all keys and reads the secrets again.
#[derive(Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct Http {
    /// The IP address and port to listen on, such as `"[::]:8787"`. Port 0 picks a free port, which
    /// the daemon logs. Changing between `127.0.0.1` and `0.0.0.0` on the same port needs a
    /// restart.
    ///
    /// Default: `"127.0.0.1:8787"`.
    pub listen: Listen,
    /// A secret that allows triggering releases through the API. Once it is set, reading requires
    /// the token or an operator's login, even on loopback, unless `public` is set. Programs send it
    /// as `Authorization: Bearer TOKEN`.
    ///
    /// Default: none.
    pub token: Option<SecretSource>,
    /// The address at which people reach the listener through a proxy, such as
    /// `"https://releases.example.com"`. It may have a path, but no password or query. It is the
    /// base of the links in notifications and of the apt set-up. Without it, these use `listen`,
    /// with the host name in place of `0.0.0.0`.
    ///
    /// Always set it behind a proxy. Requests on loopback then no longer count as those of a local
    /// user.
    ///
    /// Default: none.
    pub public_url: Option<PublicUrl>,
    /// Whether anyone who reaches the listener may read the pages, the logs, the API and the
    /// metrics.
    ///
    /// Default: `false`.
    pub public: bool,
    /// The secret of each project's push hooks, by project name. With these, the forge never needs
    /// the token.
    ///
    /// ```toml
    /// hook_secrets.greet = { credential = "debwright_greet-hook" }
    /// ```
    ///
    /// Default: the value of `token`, for every project.
    pub hook_secrets: BTreeMap<ProjectName, SecretSource>,
    /// The people who may release, promote, roll back, pause and cancel from the pages and the API.
    /// Each has a name and a secret, which must differ from every other secret in `[http]`.
    ///
    /// ```toml
    /// operators.alice = { credential = "debwright_alice" }
    /// ```
    ///
    /// Default: none.
    pub operators: BTreeMap<Login, SecretSource>,
    /// The logins for the repository at `/apt`, as names and secrets. With any login, the
    /// repository is private. With none, it is open to anyone who reaches the listener.
    ///
    /// A secret must differ from every other secret in `[http]`. For apt's sake, it must be ASCII
    /// without spaces, `"`, `%`, `[` and `]`.
    ///
    /// ```toml
    /// apt_secrets.lab = { credential = "debwright_lab" }
    /// ```
    ///
    /// Default: none.
    pub apt_secrets: BTreeMap<Login, SecretSource>,
    /// The actual address. The listener sets it, because with port 0 the config does not determine
    /// it.
    #[serde(skip)]
    pub bound: OnceLock<SocketAddr>,
}

/// The values of the secrets in the `[http]` table.
pub struct Secrets {
    pub token: Option<Secret>,
    pub hooks: BTreeMap<ProjectName, Secret>,
    pub operators: BTreeMap<Login, Secret>,
    /// The values of `apt_secrets`.
    pub clients: BTreeMap<Login, Secret>,
}

impl Http {
    /// Reads and validates all secrets of the table.
    pub fn secrets(&self, is_project: impl Fn(&ProjectName) -> bool) -> Result<Secrets> {
        let mut hooks = BTreeMap::new();
        for (name, source) in &self.hook_secrets {
            ensure!(
                is_project(name),
                Diagnostic::usage(format!(
                    "[http] hook_secrets names {name}, but there is no [project.{name}]"
                ))
            );
            hooks.insert(name.clone(), read_secret(&format!("hook_secrets.{name}"), source)?);
        }
        let token = self.token.as_ref().map(|source| read_secret("token", source)).transpose()?;

        // A login that shared a secret would get another login's rights, or act under its name.
        let mut taken = Vec::new();
        if let Some(token) = &token {
            taken.push(("token".to_owned(), token.clone()));
        }
        for (name, secret) in &hooks {
            taken.push((format!("hook_secrets.{name}"), secret.clone()));
        }
        let mut read_logins = |table: &str, sources: &BTreeMap<Login, SecretSource>| {
            let mut logins = BTreeMap::new();
            for (name, source) in sources {
                let key = format!("{table}.{name}");
                let secret = read_secret(&key, source)?;
                if let Some((other, _)) = taken.iter().find(|(_, known)| *known == secret) {
                    bail!(
                        Diagnostic::usage(format!("[http] {key} has the same secret as {other}"))
                            .hint("give each login its own secret")
                    );
                }
                taken.push((key, secret.clone()));
                logins.insert(name.clone(), secret);
            }
            Ok(logins)
        };
        let operators = read_logins("operators", &self.operators)?;
        let clients = read_logins("apt_secrets", &self.apt_secrets)?;

        let suits_auth_conf = |c: char| c.is_ascii_graphic() && !"\"%[]".contains(c);
        for (name, secret) in &clients {
            ensure!(
                secret.expose().chars().all(suits_auth_conf),
                Diagnostic::usage(format!(
                    "[http] apt_secrets.{name} cannot be written into apt's auth.conf"
                ))
                .hint("use only ASCII characters, without spaces and without \" % [ ]")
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
            // A link to 0.0.0.0 or [::] leads nowhere, so the link uses the host name.
            port if address.ip().is_unspecified() => {
                Some(format!("http://{}:{port}", gethostname().ok()?.to_str()?))
            }
            _ => Some(format!("http://{address}")),
        }
    }
}

/// Reads the secret of one key of the table, and checks its length.
fn read_secret(key: &str, source: &SecretSource) -> Result<Secret> {
    let secret = source
        .resolve()
        .with_context(|| format!("cannot read [http] {key}"))
        .with_kind(ErrorKind::Usage)?;
    ensure!(
        secret.expose().chars().count() >= MIN_SECRET_LENGTH,
        Diagnostic::usage(format!("[http] {key} is short enough to be guessed")).hint(format!(
            "use at least {MIN_SECRET_LENGTH} random characters, such as the output of \
             `openssl rand -hex 32`"
        ))
    );
    Ok(secret)
}

/// An IP address and a port.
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
                "{text:?} is not an IP address and port, such as \"127.0.0.1:8787\" or \
                 \"[::]:8787\""
            )
        })
    }
}

/// An http(s) URL without a password or query.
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
            "this must be an http(s) address without a password or query, such as \
             https://releases.example.com"
                .to_owned()
        })
    }
}
