//! A string type that cannot be printed by accident, and the redaction of secrets from text.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Mutex, PoisonError};

/// The minimum length of a redacted secret. Redacting shorter strings would blank out ordinary
/// words and numbers.
const MIN_REDACTED: usize = 6;

/// The maximum length of a URL's user name and password that [`safe_break`] keeps together.
const MAX_LOGIN: usize = 1024;

/// The secrets that have been registered with [`hide`].
static HIDDEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// A string whose debug output is `***`. Use [`Self::expose`] to read the value.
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

/// Registers a secret, so that later calls of [`redact`] remove it.
pub fn hide(text: &str) {
    if text.len() >= MIN_REDACTED {
        HIDDEN.lock().unwrap_or_else(PoisonError::into_inner).insert(text.to_owned());
    }
}

/// Replaces every known secret, and the credentials in any URL, with `***`.
pub fn redact(text: &str) -> String {
    let mut text = redact_urls(text);
    let hidden = HIDDEN.lock().unwrap_or_else(PoisonError::into_inner);
    let mut found: Vec<_> = hidden.iter().filter(|secret| text.contains(*secret)).collect();
    // One secret may be part of another, so the longest is replaced first.
    found.sort_by_key(|secret| Reverse(secret.len()));
    for secret in found {
        text = text.replace(secret, "***");
    }
    text
}

/// Returns an offset at or soon after `preferred` where an unfinished line can be split without
/// cutting through a secret, a URL login or a character. Returns `None` until the line is long
/// enough to decide.
pub(crate) fn safe_break(line: &[u8], preferred: usize) -> Option<usize> {
    let hidden = HIDDEN.lock().unwrap_or_else(PoisonError::into_inner);
    let longest = hidden.iter().map(String::len).max().unwrap_or(0);
    if line.len() <= preferred + MAX_LOGIN + longest {
        return None;
    }

    // The scheme must stay with the login, because it decides whether a lone user name is a token.
    let mut offset = preferred;
    let nearby = &line[preferred.saturating_sub(MAX_LOGIN)..preferred + 16];
    let is_in_url = nearby.windows(3).any(|window| window == b"://");
    let login = &line[preferred..preferred + MAX_LOGIN - 3];
    if is_in_url && let Some(at_sign) = login.iter().position(|byte| *byte == b'@') {
        offset += at_sign + 1;
    }

    let is_utf8_continuation = |byte: &&u8| **byte & 0xc0 == 0x80;
    offset += line[offset..].iter().take(3).take_while(is_utf8_continuation).count();

    // A secret that spans the offset moves the break to the end of that secret.
    let secret_ends = hidden.iter().filter_map(|secret| {
        let mut starts = (offset + 1).saturating_sub(secret.len())..offset;
        let start = starts.rfind(|start| line[*start..].starts_with(secret.as_bytes()))?;
        Some(start + secret.len())
    });
    Some(secret_ends.max().unwrap_or(offset))
}

fn redact_urls(text: &str) -> String {
    let mut redacted = String::with_capacity(text.len());
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("://") {
        redacted.push_str(before);
        redacted.push_str("://");
        let authority_end =
            after.find(|c: char| c == '/' || c.is_whitespace()).unwrap_or(after.len());
        rest = match after[..authority_end].rfind('@') {
            // A lone user name may be a token over HTTP, but is not a secret over SSH.
            Some(at_sign) if after[..at_sign].contains(':') || !before.ends_with("ssh") => {
                redacted.push_str("***");
                &after[at_sign..]
            }
            _ => after,
        };
    }
    redacted + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn url_credentials_are_redacted_and_ssh_users_are_not() {
        assert_eq!(
            redact(
                "https://u:p@ss@example.com/a@b and https://tok@example.com \
                 ssh://git@example.com/r"
            ),
            "https://***@example.com/a@b and https://***@example.com ssh://git@example.com/r"
        );
    }

    #[test]
    fn a_long_line_is_never_broken_within_a_secret_a_login_or_a_character() {
        hide("dummy secret at a break");
        for (text, expected) in [
            ("dummy secret at a break", "***"),
            ("https://user:dummy@example.com", "https://***@example.com"),
            ("größer€", "größer€"),
        ] {
            for before in 60..110 {
                let line = format!("{}{text} {}", "-".repeat(before), "-".repeat(1 << 16));
                let (first, rest) = line.split_at(safe_break(line.as_bytes(), 100).unwrap());
                assert_eq!((redact(first) + &redact(rest)).trim_matches(['-', ' ']), expected);
            }
        }
    }
}
