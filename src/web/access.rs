//! Who may read and who may start a release.

use std::collections::BTreeMap;
use std::net::IpAddr;

use anyhow::Result;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use base64::Engine;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::refusal::{Answer, Refusal};
use crate::base::secret::Secret;
use crate::config::Config;
use crate::config::http::Http;
use crate::model::ProjectName;

const SET_BY_PROXIES: [&str; 4] = ["forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip"];

pub struct Access {
    token: Option<Secret>,
    hook_secrets: BTreeMap<ProjectName, Secret>,
    pub loopback: bool,
    public: bool,
    /// The host of `public_url`.
    proxy: Option<String>,
}

impl Access {
    /// Reads the secrets, so that a missing one stops the start and not the first request.
    pub fn new(config: &Config, http: &Http) -> Result<Self> {
        let secrets = http.secrets(|name| config.projects.contains_key(name))?;
        Ok(Self {
            token: secrets.token,
            hook_secrets: secrets.hooks,
            loopback: http.listen.0.ip().to_canonical().is_loopback(),
            public: http.public,
            proxy: http.public_url.as_ref().and_then(|url| url.0.host_str()).map(str::to_owned),
        })
    }

    fn is_local(&self) -> bool {
        self.loopback && self.proxy.is_none()
    }

    pub fn admits_nobody(&self) -> bool {
        !self.public && !self.is_local() && self.token.is_none()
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
            let message = "the token is missing or wrong; send `Authorization: Bearer TOKEN`";
            Refusal::new(StatusCode::UNAUTHORIZED, message)
        })
    }

    pub fn check_reader(&self, headers: &HeaderMap) -> Answer<()> {
        // A proxy that the config does not know of brings strangers to loopback.
        let proxied = SET_BY_PROXIES.iter().any(|name| headers.contains_key(*name));
        if self.public || (self.is_local() && !proxied) {
            return Ok(());
        }
        let token = self.token.as_ref().ok_or_else(|| {
            let message = "this is open only on loopback; set [http] token, or public = true";
            Refusal::new(StatusCode::FORBIDDEN, message)
        })?;
        let given = credentials(headers, "bearer").map(Vec::from).or_else(|| password(headers));
        given.is_some_and(|given| is(token, &given)).then_some(()).ok_or_else(|| {
            let message = "this needs the token: as a bearer token, or as the password of any user";
            Refusal::new(StatusCode::UNAUTHORIZED, message)
        })
    }

    /// Any port will do, as through an SSH tunnel: it is a foreign name that DNS rebinding needs.
    pub fn is_own_host(&self, host: &str) -> bool {
        let Ok(authority) = host.parse::<Authority>() else { return false };
        let name = authority.host().trim_end_matches('.').to_lowercase();
        let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
        name == "localhost"
            || address.is_ok_and(|address| address.to_canonical().is_loopback())
            || self.proxy.as_ref() == Some(&name)
    }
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

fn password(headers: &HeaderMap) -> Option<Vec<u8>> {
    let pair = base64::prelude::BASE64_STANDARD.decode(credentials(headers, "basic")?).ok()?;
    pair.splitn(2, |&byte| byte == b':').nth(1).map(Vec::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_is_open_without_the_token() {
        for (keys, refused) in [
            ("listen = 'localhost:1'", None),
            ("listen = '[::1]:1'", None),
            ("listen = '0.0.0.0:1'", Some(403)),
            ("listen = '[::]:1', token = 'dummy-token'", Some(401)),
            ("listen = '192.0.2.1:1', token = 'dummy-token'", Some(401)),
            ("listen = '0.0.0.0:1', public = true", None),
        ] {
            let text = format!("state_dir = 's'\nhttp = {{ {keys} }}");
            let config = Config::from_text(&text, "/config.toml".as_ref()).unwrap();
            let access = Access::new(&config, config.http.as_ref().unwrap()).unwrap();
            let refusal = access.check_reader(&HeaderMap::new()).err();
            assert_eq!(refusal.map(|refusal| refusal.status.as_u16()), refused, "{keys}");
        }
    }
}
