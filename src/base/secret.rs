//! Secrets: where they come from, a type that cannot be printed, and redaction of text.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, anyhow, ensure};

const MAX_FILE: u64 = 1 << 20;
/// Shorter texts would blank out ordinary words and numbers.
const MIN_REDACTED: usize = 6;

/// The longest user name and password in a URL that a line's break keeps together.
const MAX_LOGIN: usize = 1024;

static HIDDEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn new(value: String) -> Self {
        Self(value)
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("***")
    }
}

/// Where a secret is found. It is read on use, so a command needs only the secrets that it uses.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Source {
    Literal(Secret),
    Env(String),
    File(PathBuf),
    /// A systemd credential.
    Credential(String),
}

impl Source {
    /// Reads the secret, without a BOM or surrounding white space, and hides it from then on.
    pub fn resolve(&self) -> Result<Secret> {
        let secret = self.read()?;
        ensure!(!secret.0.is_empty(), "{self} is empty");
        hide(&secret.0);
        Ok(secret)
    }

    /// As [`Self::resolve`], for a value that may be empty and need not be hidden.
    pub fn read(&self) -> Result<Secret> {
        let text = match self {
            Self::Literal(secret) => secret.0.clone(),
            Self::Env(name) => std::env::var(name).map_err(|_| anyhow!("{self} is not set"))?,
            Self::File(_) | Self::Credential(_) => {
                String::from_utf8(self.bytes()?).map_err(|_| anyhow!("{self} is not UTF-8 text"))?
            }
        };
        Ok(Secret(text.trim_start_matches('\u{feff}').trim().to_owned()))
    }

    /// The secret's bytes, for keys that may be binary.
    pub fn bytes(&self) -> Result<Vec<u8>> {
        match self {
            Self::File(path) => crate::base::fs::read_limited(path, MAX_FILE),
            Self::Credential(name) => {
                let folder = std::env::var_os("CREDENTIALS_DIRECTORY").with_context(|| {
                    format!("{self} is not loaded: only the running service has credentials")
                })?;
                crate::base::fs::read_limited(&PathBuf::from(folder).join(name), MAX_FILE).with_context(|| format!("{self} is not loaded; the service reads /etc/debwright/credentials/NAME as debwright_NAME, and any LoadCredential=, when it starts"))
            }
            _ => Ok(self.resolve()?.0.into_bytes()),
        }
    }
}

/// Names the place, never the value.
impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Literal(_) => f.write_str("the value in the config"),
            Self::Env(name) => write!(f, "the environment variable {name}"),
            Self::File(path) => write!(f, "the file {}", path.display()),
            Self::Credential(name) => write!(f, "the systemd credential {name}"),
        }
    }
}

/// From now on, [`redact`] removes this text.
pub fn hide(text: &str) {
    if text.len() >= MIN_REDACTED {
        HIDDEN.lock().unwrap_or_else(PoisonError::into_inner).insert(text.to_owned());
    }
}

/// Replaces every known secret, and the credentials in any URL, with `***`.
pub fn redact(text: &str) -> String {
    let mut text = redact_urls(text);
    let hidden = HIDDEN.lock().unwrap_or_else(PoisonError::into_inner);
    let mut found: Vec<_> = hidden.iter().filter(|s| text.contains(*s)).collect();
    // One secret may be part of another.
    found.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    for secret in found {
        text = text.replace(secret, "***");
    }
    text
}

/// Where to break an unfinished line, at `wanted` or soon after, so that no secret, URL or character
/// is cut in two. `None` until enough of the line is there to tell.
pub fn safe_break(line: &[u8], wanted: usize) -> Option<usize> {
    let hidden = HIDDEN.lock().unwrap_or_else(PoisonError::into_inner);
    let longest = hidden.iter().map(String::len).max().unwrap_or(0);
    if line.len() <= wanted + MAX_LOGIN + longest {
        return None;
    }
    // The scheme counts too: it tells whether a lone user name is a token.
    let in_url =
        line[wanted.saturating_sub(MAX_LOGIN)..wanted + 16].windows(3).any(|it| it == b"://");
    let login = &line[wanted..wanted + MAX_LOGIN - 3];
    let past_login = login.iter().position(|byte| in_url && *byte == b'@').map_or(0, |at| at + 1);
    let continues_character = |byte: &&u8| **byte & 0xc0 == 0x80;
    let at = wanted + past_login;
    let at = at + line[at..].iter().take(3).take_while(continues_character).count();
    let ends = hidden.iter().filter_map(|secret| {
        let mut starts = (at + 1).saturating_sub(secret.len())..at;
        starts
            .rfind(|start| line[*start..].starts_with(secret.as_bytes()))
            .map(|start| start + secret.len())
    });
    Some(ends.max().unwrap_or(at))
}

fn redact_urls(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("://") {
        out.push_str(before);
        out.push_str("://");
        let end = after.find(|c: char| c == '/' || c.is_whitespace()).unwrap_or(after.len());
        rest = match after[..end].rfind('@') {
            // A lone user name is a token over HTTP, and no secret over SSH.
            Some(at) if after[..at].contains(':') || !before.ends_with("ssh") => {
                out.push_str("***");
                &after[at..]
            }
            _ => after,
        };
    }
    out + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn url_credentials_are_redacted_and_ssh_users_are_not() {
        assert_eq!(
            redact(
                "https://u:p@ss@example.com/a@b and https://tok@example.com ssh://git@example.com/r"
            ),
            "https://***@example.com/a@b and https://***@example.com ssh://git@example.com/r"
        );
    }

    #[test]
    fn a_long_line_is_never_broken_within_a_secret_a_login_or_a_character() {
        hide("dummy secret at a break");
        for (text, shown) in [
            ("dummy secret at a break", "***"),
            ("https://user:dummy@example.com", "https://***@example.com"),
            ("größer€", "größer€"),
        ] {
            for before in 60..110 {
                let line = format!("{}{text} {}", "-".repeat(before), "-".repeat(1 << 16));
                let (first, rest) = line.split_at(safe_break(line.as_bytes(), 100).unwrap());
                assert_eq!((redact(first) + &redact(rest)).trim_matches(['-', ' ']), shown);
            }
        }
    }

    #[test]
    fn a_secret_file_loses_its_bom_and_newline_and_is_redacted_once_read() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "\u{feff}dummy-file-secret\r\n").unwrap();
        let secret = Source::File(file.path().into()).resolve().unwrap();
        assert_eq!(secret.expose(), "dummy-file-secret");
        assert_eq!(redact("a dummy-file-secret b"), "a *** b");
        assert_eq!(format!("{secret:?}"), "***");
    }
}
