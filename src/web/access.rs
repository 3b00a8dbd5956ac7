//! Who may read, who may act, and who may use the repository.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use anyhow::Result;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use base64::Engine;
use debwright_base::secret::Secret;
use debwright_model::ProjectName;
use debwright_model::config::Config;
use debwright_model::config::http::{Http, Login};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use url::Url;

use super::refusal::{Answer, Refusal};
use super::sessions::{LIFETIME, Sessions, SignedIn};

const SET_BY_PROXIES: [&str; 4] = ["forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip"];
const COOKIE: &str = "debwright-session";

pub struct Access {
    token: Option<Secret>,
    hook_secrets: BTreeMap<ProjectName, Secret>,
    operators: BTreeMap<Login, Secret>,
    clients: BTreeMap<Login, Secret>,
    sessions: Arc<Sessions>,
    pub loopback: bool,
    public: bool,
    /// `public_url`.
    proxy: Option<Url>,
}

impl Access {
    /// Reads the secrets, so that a missing one stops the start and not the first request.
    pub fn new(config: &Config, http: &Http, sessions: Arc<Sessions>) -> Result<Self> {
        let secrets = http.secrets(|name| config.projects.contains_key(name))?;
        Ok(Self {
            token: secrets.token,
            hook_secrets: secrets.hooks,
            operators: secrets.operators,
            clients: secrets.clients,
            sessions,
            loopback: http.listen.0.ip().to_canonical().is_loopback(),
            public: http.public,
            proxy: http.public_url.as_ref().map(|url| url.0.clone()),
        })
    }

    /// Whether loopback needs no secret. A proxy that adds no header looks like a local user, so a
    /// token applies to loopback too.
    fn is_local(&self) -> bool {
        self.loopback && self.proxy.is_none() && self.token.is_none()
    }

    pub fn admits_nobody(&self) -> bool {
        !self.public && !self.is_local() && self.token.is_none() && self.operators.is_empty()
    }

    pub fn has_token(&self) -> bool {
        self.token.is_some()
    }

    pub fn has_sign_in(&self) -> bool {
        self.has_token() || !self.operators.is_empty()
    }

    pub fn is_repository_private(&self) -> bool {
        !self.clients.is_empty()
    }

    pub fn hook_secret(&self, project: &ProjectName) -> Option<&Secret> {
        self.hook_secrets.get(project).or(self.token.as_ref())
    }

    /// Only a bearer token counts: a browser adds its Basic password to other sites' requests too.
    pub fn check_trigger(&self, headers: &HeaderMap) -> Answer<()> {
        let token = self.token.as_ref().ok_or_else(|| {
            Refusal::new(StatusCode::FORBIDDEN, "triggers are off, since [http] has no token")
        })?;
        let valid = credentials(headers, "bearer").is_some_and(|given| is(token, given));
        valid.then_some(()).ok_or_else(|| {
            let message = "the token is missing or wrong; send `Authorization: Bearer TOKEN`. An operator's secret is for /api/v1/actions";
            Refusal::new(StatusCode::UNAUTHORIZED, message)
        })
    }

    pub fn check_reader(&self, headers: &HeaderMap) -> Answer<()> {
        if self.public || self.is_from_this_machine(headers) {
            return Ok(());
        }
        self.check_insider(headers)
    }

    /// Pages that are open must not give away what the repository keeps private.
    pub fn check_downloader(&self, headers: &HeaderMap) -> Answer<()> {
        if self.is_repository_private() {
            self.check_insider(headers)
        } else {
            self.check_reader(headers)
        }
    }

    fn is_from_this_machine(&self, headers: &HeaderMap) -> bool {
        // A proxy that the config does not know of brings strangers to loopback.
        self.is_local() && !SET_BY_PROXIES.iter().any(|name| headers.contains_key(*name))
    }

    fn check_insider(&self, headers: &HeaderMap) -> Answer<()> {
        let given = credentials(headers, "bearer").map(Vec::from);
        // A browser keeps a password until it is closed, so signing out could not end that access.
        let password = || if is_browser(headers) { None } else { Some(basic(headers)?.1) };
        let given = given.or_else(password).unwrap_or_default();
        let is_known = self.token.iter().chain(self.operators.values()).any(|it| is(it, &given));
        if is_known || self.signed_in(headers).is_some() {
            return Ok(());
        }
        let (status, message) = match (self.has_token(), self.operators.is_empty()) {
            _ if is_browser(headers) && self.has_sign_in() => {
                (StatusCode::UNAUTHORIZED, "sign in to see this page")
            }
            (true, _) => (
                StatusCode::UNAUTHORIZED,
                "this needs the token: as a bearer token, or as the password of any user",
            ),
            (false, false) => (StatusCode::UNAUTHORIZED, "this is only for operators"),
            (false, true) if self.public || self.is_from_this_machine(headers) => {
                (StatusCode::FORBIDDEN, "the packages are private; get them through apt")
            }
            (false, true) => (
                StatusCode::FORBIDDEN,
                "this is open only on loopback; set [http] token, or public = true",
            ),
        };
        Err(Refusal::new(status, message))
    }

    /// For `/apt`.
    pub fn check_client(&self, headers: &HeaderMap) -> Answer<()> {
        let (name, given) = basic(headers).unwrap_or_default();
        let is_known = named(&self.clients, &name, &given).is_some();
        (is_known || !self.is_repository_private()).then_some(()).ok_or_else(|| {
            let message = "this repository is private; put your login into /etc/apt/auth.conf.d/";
            Refusal::new(StatusCode::UNAUTHORIZED, message)
        })
    }

    /// For the API. A cookie does not count there, for the reason that Basic does not.
    pub fn check_operator(&self, headers: &HeaderMap) -> Answer<Login> {
        let given = credentials(headers, "bearer").unwrap_or_default();
        if let Some((name, _)) = self.operators.iter().find(|(_, secret)| is(secret, given)) {
            return Ok(name.clone());
        }
        let (status, message) = if self.operators.is_empty() {
            (StatusCode::FORBIDDEN, "actions are off, since [http] has no operators")
        } else if self.token.as_ref().is_some_and(|token| is(token, given)) {
            (StatusCode::FORBIDDEN, "the token cannot do this; it takes an operator's secret")
        } else {
            (
                StatusCode::UNAUTHORIZED,
                "send an operator's secret as `Authorization: Bearer SECRET`",
            )
        };
        Err(Refusal::new(status, message))
    }

    /// Takes an operator's name and secret, or the token. Returns the cookie to set.
    pub fn sign_in(&self, name: &str, given: &str) -> Option<String> {
        let (operator, secret) = match named(&self.operators, name.as_bytes(), given.as_bytes()) {
            Some((operator, secret)) => {
                tracing::info!("{operator} has signed in");
                (Some(operator), secret)
            }
            // Whoever gives an operator's name expects to be able to act.
            None if self
                .operators
                .keys()
                .any(|login| login.as_str().eq_ignore_ascii_case(name)) =>
            {
                return None;
            }
            None => (None, self.token.as_ref().filter(|token| is(token, given.as_bytes()))?),
        };
        Some(self.cookie(self.sessions.start(operator, secret).cookie.expose(), LIFETIME.as_secs()))
    }

    /// Returns the cookie to set.
    pub fn sign_out(&self, session: &SignedIn) -> String {
        self.sessions.end(|other| other.cookie == session.cookie);
        self.cookie("", 0)
    }

    fn cookie(&self, value: &str, seconds: u64) -> String {
        let path = self.proxy.as_ref().map_or("/", Url::path);
        let is_https = self.proxy.as_ref().is_some_and(|url| url.scheme() == "https");
        let secure = if is_https { "; Secure" } else { "" };
        format!(
            "{COOKIE}={value}; Max-Age={seconds}; Path={path}; HttpOnly; SameSite=Strict{secure}"
        )
    }

    pub fn signed_in(&self, headers: &HeaderMap) -> Option<SignedIn> {
        let cookies =
            text(headers, "cookie")?.split(';').filter_map(|it| it.trim().split_once('='));
        cookies.filter(|(name, _)| *name == COOKIE).find_map(|(_, value)| {
            let session = self.sessions.find(|session| is(&session.cookie, value.as_bytes()))?;
            let secret = session
                .operator
                .as_ref()
                .map_or(self.token.as_ref(), |name| self.operators.get(name));
            (secret == Some(&session.secret)).then_some(session)
        })
    }

    /// Refuses a form that a browser says has come from another site, or from another port of ours.
    pub fn check_origin(&self, headers: &HeaderMap) -> Answer<()> {
        let is_ours = |origin: &str| {
            self.proxy.as_ref().is_some_and(|url| url.origin().ascii_serialization() == origin)
                || origin.split_once("://").is_some_and(|it| Some(it.1) == text(headers, "host"))
        };
        text(headers, "origin").is_none_or(is_ours).then_some(()).ok_or_else(|| {
            let message = "this form is from another site; behind a proxy, set [http] public_url";
            Refusal::new(StatusCode::FORBIDDEN, message)
        })
    }

    /// Any port will do, as through an SSH tunnel: it is a foreign name that DNS rebinding needs.
    pub fn is_own_host(&self, host: &str) -> bool {
        let Ok(authority) = host.parse::<Authority>() else { return false };
        let name = authority.host().trim_end_matches('.').to_lowercase();
        let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
        name == "localhost"
            || address.is_ok_and(|address| address.to_canonical().is_loopback())
            || self.proxy.as_ref().and_then(Url::host_str) == Some(&name)
    }
}

pub fn is_browser(headers: &HeaderMap) -> bool {
    text(headers, "accept").is_some_and(|accept| accept.contains("text/html"))
}

/// In constant time; comparing digests hides the length too.
pub fn is(secret: &Secret, given: &[u8]) -> bool {
    Sha256::digest(secret.expose()).ct_eq(&Sha256::digest(given)).into()
}

pub fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    std::str::from_utf8(headers.get(name)?.as_bytes()).ok()
}

fn credentials<'a>(headers: &'a HeaderMap, scheme: &str) -> Option<&'a [u8]> {
    let (given, value) = text(headers, "authorization")?.split_once(' ')?;
    given.eq_ignore_ascii_case(scheme).then_some(value.trim().as_bytes())
}

/// The user and the password.
fn basic(headers: &HeaderMap) -> Option<(Vec<u8>, Vec<u8>)> {
    let pair = base64::prelude::BASE64_STANDARD.decode(credentials(headers, "basic")?).ok()?;
    let mut parts = pair.splitn(2, |&byte| byte == b':').map(Vec::from);
    parts.next().zip(parts.next())
}

/// The login that has this name, in any letter case, and this secret.
fn named<'a>(
    logins: &'a BTreeMap<Login, Secret>,
    name: &[u8],
    given: &[u8],
) -> Option<(&'a Login, &'a Secret)> {
    let found = logins.iter().find(|(_, secret)| is(secret, given));
    found.filter(|(login, _)| login.as_str().as_bytes().eq_ignore_ascii_case(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_is_open_and_only_while_there_is_no_token() {
        for (keys, refused) in [
            ("listen = 'localhost:1'", None),
            ("listen = '[::1]:1'", None),
            ("listen = 'localhost:1', token = 'dummy-api-token'", Some(401)),
            ("listen = '0.0.0.0:1'", Some(403)),
            ("listen = '[::]:1', token = 'dummy-api-token'", Some(401)),
            ("listen = '192.0.2.1:1', token = 'dummy-api-token'", Some(401)),
            ("listen = '0.0.0.0:1', public = true", None),
        ] {
            let text = format!("state_dir = 's'\nhttp = {{ {keys} }}");
            let config = Config::from_text(&text, "/config.toml".as_ref()).unwrap();
            let access =
                Access::new(&config, config.http.as_ref().unwrap(), Arc::default()).unwrap();
            let refusal = access.check_reader(&HeaderMap::new()).err();
            assert_eq!(refusal.map(|refusal| refusal.status.as_u16()), refused, "{keys}");
        }
    }
}
