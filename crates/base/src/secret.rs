//! Secrets: where they come from, a type that cannot be printed, and redaction of text.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Mutex, PoisonError};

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
}
