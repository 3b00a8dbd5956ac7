//! Access control: who may read the pages, who may act, and who may use the repository.
//!
//! There are three kinds of credentials. The token lets its holder read and trigger releases. An
//! operator's secret allows reading and actions. A client's login opens a private repository.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use anyhow::Result;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use debwright_base::secret::Secret;
use debwright_model::ProjectName;
use debwright_model::config::Config;
use debwright_model::config::http::{Http, Login};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use url::Url;

use super::error::{HttpError, HttpResult};
use super::sessions::{LIFETIME, Sessions, SignedIn};

const PROXY_HEADERS: [&str; 4] = ["forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip"];
const COOKIE: &str = "debwright-session";

/// The access rules and secrets of one config.
pub struct Access {
    token: Option<Secret>,
    hook_secrets: BTreeMap<ProjectName, Secret>,
    operators: BTreeMap<Login, Secret>,
    clients: BTreeMap<Login, Secret>,
    sessions: Arc<Sessions>,
    /// Whether the server listens only on a loopback address.
    pub loopback: bool,
    /// Whether anyone may read the pages.
    public: bool,
    /// The URL at which a proxy serves the site.
    public_url: Option<Url>,
}

impl Access {
    /// Reads all secrets at once, so that a missing secret fails the start and not a later request.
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
            public_url: http.public_url.as_ref().map(|url| url.0.clone()),
        })
    }

    /// Whether requests from loopback need no secret. A proxy that adds no header looks like a
    /// local user, so a configured token applies to loopback too.
    fn trusts_loopback(&self) -> bool {
        self.loopback && self.public_url.is_none() && self.token.is_none()
    }

    /// Whether the config leaves no way to read the pages.
    pub fn admits_nobody(&self) -> bool {
        !self.public && !self.trusts_loopback() && self.token.is_none() && self.operators.is_empty()
    }

    pub fn has_token(&self) -> bool {
        self.token.is_some()
    }

    /// Whether there is any secret to sign in with.
    pub fn has_sign_in(&self) -> bool {
        self.has_token() || !self.operators.is_empty()
    }

    pub fn is_repository_private(&self) -> bool {
        !self.clients.is_empty()
    }

    /// Returns the secret of the project's push hook, which defaults to the token.
    pub fn hook_secret(&self, project: &ProjectName) -> Option<&Secret> {
        self.hook_secrets.get(project).or(self.token.as_ref())
    }

    /// Checks that the request may trigger a release. Only a bearer token counts, because a browser
    /// also adds its Basic password to the requests that other sites cause.
    pub fn check_trigger(&self, headers: &HeaderMap) -> HttpResult<()> {
        let token = self.token.as_ref().ok_or_else(|| {
            HttpError::new(StatusCode::FORBIDDEN, "triggers are off, since [http] has no token")
        })?;
        if credentials(headers, "bearer").is_some_and(|given| secret_matches(token, given)) {
            return Ok(());
        }
        Err(HttpError::new(StatusCode::UNAUTHORIZED, "the token is missing or wrong")
            .hint("send `Authorization: Bearer TOKEN`")
            .hint("with an operator's secret, use /api/v1/actions instead"))
    }

    /// Checks that the request may read the pages, the API and the metrics.
    pub fn check_reader(&self, headers: &HeaderMap) -> HttpResult<()> {
        if self.public || self.is_from_this_machine(headers) {
            return Ok(());
        }
        self.check_authenticated(headers)
    }

    /// Checks that the request may download a package. Public pages must not give away the packages
    /// of a private repository.
    pub fn check_downloader(&self, headers: &HeaderMap) -> HttpResult<()> {
        if self.is_repository_private() {
            self.check_authenticated(headers)
        } else {
            self.check_reader(headers)
        }
    }

    fn is_from_this_machine(&self, headers: &HeaderMap) -> bool {
        // A proxy that the config does not mention would pass remote requests on to loopback.
        self.trusts_loopback() && !PROXY_HEADERS.iter().any(|name| headers.contains_key(*name))
    }

    /// Checks that the request has the token, an operator's secret or a session.
    fn check_authenticated(&self, headers: &HeaderMap) -> HttpResult<()> {
        let given = match credentials(headers, "bearer") {
            Some(bearer) => bearer.to_vec(),
            // A browser keeps a Basic password until it is closed, so signing out could not end
            // the access that the password gives.
            None if is_browser(headers) => Vec::new(),
            None => basic_credentials(headers).map(|(_, password)| password).unwrap_or_default(),
        };
        let mut secrets = self.token.iter().chain(self.operators.values());
        if secrets.any(|secret| secret_matches(secret, &given)) || self.signed_in(headers).is_some()
        {
            return Ok(());
        }
        Err(self.unauthenticated_error(headers))
    }

    /// Explains how a request without valid credentials could get access.
    fn unauthenticated_error(&self, headers: &HeaderMap) -> HttpError {
        if is_browser(headers) && self.has_sign_in() {
            HttpError::new(StatusCode::UNAUTHORIZED, "sign in to see this page")
        } else if self.has_token() {
            HttpError::new(StatusCode::UNAUTHORIZED, "this needs the token")
                .hint("send it as a bearer token, or as the password of any user")
        } else if !self.operators.is_empty() {
            HttpError::new(StatusCode::UNAUTHORIZED, "this is only for operators")
        } else if self.public || self.is_from_this_machine(headers) {
            HttpError::new(StatusCode::FORBIDDEN, "the packages are private")
                .hint("get them through apt")
        } else {
            HttpError::new(StatusCode::FORBIDDEN, "this is open only on loopback")
                .hint("set [http] token, or public = true")
        }
    }

    /// Checks that the request may use the repository under `/apt`.
    pub fn check_client(&self, headers: &HeaderMap) -> HttpResult<()> {
        let (name, given) = basic_credentials(headers).unwrap_or_default();
        let is_known = find_login(&self.clients, &name, &given).is_some();
        if is_known || !self.is_repository_private() {
            return Ok(());
        }
        Err(HttpError::new(StatusCode::UNAUTHORIZED, "this repository is private")
            .hint("put your login into /etc/apt/auth.conf.d/"))
    }

    /// Identifies the operator who sends an API request. Neither a cookie nor a Basic password
    /// counts, because a browser adds those by itself.
    pub fn check_operator(&self, headers: &HeaderMap) -> HttpResult<Login> {
        let given = credentials(headers, "bearer").unwrap_or_default();
        let operator = self.operators.iter().find(|(_, secret)| secret_matches(secret, given));
        if let Some((name, _)) = operator {
            return Ok(name.clone());
        }

        let hint = "send an operator's secret as `Authorization: Bearer SECRET`";
        Err(if self.operators.is_empty() {
            HttpError::new(StatusCode::FORBIDDEN, "actions are off, since [http] has no operators")
        } else if self.token.as_ref().is_some_and(|token| secret_matches(token, given)) {
            HttpError::new(StatusCode::FORBIDDEN, "the token cannot do this").hint(hint)
        } else {
            HttpError::new(StatusCode::UNAUTHORIZED, "the secret is missing or wrong").hint(hint)
        })
    }

    /// Starts a session for an operator's name and secret, or for the token. Returns the cookie to
    /// set, or `None` if the credentials are wrong.
    pub fn sign_in(&self, name: &str, given: &str) -> Option<String> {
        let given = given.as_bytes();
        let is_operator_name =
            self.operators.keys().any(|login| login.as_str().eq_ignore_ascii_case(name));
        let (operator, secret) = match find_login(&self.operators, name.as_bytes(), given) {
            Some((operator, secret)) => {
                tracing::info!("{operator} has signed in");
                (Some(operator), secret)
            }
            // Whoever gives an operator's name expects to be able to act, so the token will not do.
            None if is_operator_name => return None,
            None => (None, self.token.as_ref().filter(|token| secret_matches(token, given))?),
        };
        let session = self.sessions.start(operator, secret);
        Some(self.cookie(session.cookie.expose(), LIFETIME.as_secs()))
    }

    /// Ends the session, and returns the `Set-Cookie` value that deletes its cookie.
    pub fn sign_out(&self, session: &SignedIn) -> String {
        self.sessions.end(|other| other.cookie == session.cookie);
        self.cookie("", 0)
    }

    fn cookie(&self, value: &str, seconds: u64) -> String {
        let path = self.public_url.as_ref().map_or("/", Url::path);
        let is_https = self.public_url.as_ref().is_some_and(|url| url.scheme() == "https");
        let secure = if is_https { "; Secure" } else { "" };
        format!(
            "{COOKIE}={value}; Max-Age={seconds}; Path={path}; HttpOnly; SameSite=Strict{secure}"
        )
    }

    /// Returns the session that the request's cookie names, unless its secret has changed since.
    pub fn signed_in(&self, headers: &HeaderMap) -> Option<SignedIn> {
        let cookies = header_text(headers, "cookie")?
            .split(';')
            .filter_map(|pair| pair.trim().split_once('='));
        cookies.filter(|(name, _)| *name == COOKIE).find_map(|(_, value)| {
            let session =
                self.sessions.find(|session| secret_matches(&session.cookie, value.as_bytes()))?;
            let secret = match &session.operator {
                Some(name) => self.operators.get(name),
                None => self.token.as_ref(),
            };
            (secret == Some(&session.secret)).then_some(session)
        })
    }

    /// Refuses a form whose `Origin` header names another site, or another port of this host.
    pub fn check_origin(&self, headers: &HeaderMap) -> HttpResult<()> {
        let Some(origin) = header_text(headers, "origin") else { return Ok(()) };
        let is_public_url = self
            .public_url
            .as_ref()
            .is_some_and(|url| url.origin().ascii_serialization() == origin);
        let is_same_host = origin
            .split_once("://")
            .is_some_and(|(_, host)| Some(host) == header_text(headers, "host"));
        if is_public_url || is_same_host {
            return Ok(());
        }
        Err(HttpError::new(StatusCode::FORBIDDEN, "this form is from another site")
            .hint("behind a proxy, set [http] public_url"))
    }

    /// Whether a `Host` header names this server. Any port is accepted, as an SSH tunnel may change
    /// it. That is safe, because DNS rebinding requires a foreign name.
    pub fn is_own_host(&self, host: &str) -> bool {
        let Ok(authority) = host.parse::<Authority>() else { return false };
        let name = authority.host().trim_end_matches('.').to_lowercase();
        let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
        name == "localhost"
            || address.is_ok_and(|address| address.to_canonical().is_loopback())
            || self.public_url.as_ref().and_then(Url::host_str) == Some(&name)
    }
}

/// Whether the client accepts HTML.
pub fn is_browser(headers: &HeaderMap) -> bool {
    header_text(headers, "accept").is_some_and(|accept| accept.contains("text/html"))
}

/// Compares a secret in constant time. Comparing the digests hides its length too.
pub fn secret_matches(secret: &Secret, given: &[u8]) -> bool {
    Sha256::digest(secret.expose()).ct_eq(&Sha256::digest(given)).into()
}

/// Returns the value of a header, if it is present and valid UTF-8.
pub fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    std::str::from_utf8(headers.get(name)?.as_bytes()).ok()
}

/// Returns the value of the `Authorization` header, if the header uses this scheme.
fn credentials<'a>(headers: &'a HeaderMap, scheme: &str) -> Option<&'a [u8]> {
    let (given, value) = header_text(headers, "authorization")?.split_once(' ')?;
    given.eq_ignore_ascii_case(scheme).then_some(value.trim().as_bytes())
}

/// Returns the user name and the password of Basic authentication.
fn basic_credentials(headers: &HeaderMap) -> Option<(Vec<u8>, Vec<u8>)> {
    let pair = BASE64_STANDARD.decode(credentials(headers, "basic")?).ok()?;
    let mut parts = pair.splitn(2, |&byte| byte == b':').map(Vec::from);
    parts.next().zip(parts.next())
}

/// Finds the login that has this name, in any letter case, and this secret.
fn find_login<'a>(
    logins: &'a BTreeMap<Login, Secret>,
    name: &[u8],
    given: &[u8],
) -> Option<(&'a Login, &'a Secret)> {
    let found = logins.iter().find(|(_, secret)| secret_matches(secret, given));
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
            let error = access.check_reader(&HeaderMap::new()).err();
            assert_eq!(error.map(|error| error.status.as_u16()), refused, "{keys}");
        }
    }
}
