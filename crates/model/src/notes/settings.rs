//! The `notes` table: how release notes link to tickets.

use std::collections::BTreeMap;

use debwright_base::checked_string;
use serde::Deserialize;

/// How the release notes link to tickets.
#[derive(Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct Settings {
    /// The URL for each ticket prefix, in which `{number}` stands for the ticket's number. A listed
    /// prefix is recognised anywhere in a commit message, in any letter case.
    ///
    /// A prefix has 2 to 16 letters and digits and starts with a letter, or is `"#"` for a bare
    /// `#123`. A URL is http(s), has at most 200 characters and contains no password.
    ///
    /// ```toml
    /// ticket_urls.SWDEV = "https://tickets.example.com/browse/SWDEV-{number}"
    /// ticket_urls."#" = "https://git.example.com/gpu/thunk/issues/{number}"
    /// ```
    ///
    /// Default: none.
    ticket_urls: BTreeMap<Tracker, TicketUrl>,
}

impl Settings {
    /// Returns the link to a ticket, if the config has a URL for its tracker.
    pub(crate) fn ticket_url(&self, tracker: &str, number: &str) -> Option<String> {
        let mut patterns = self.ticket_urls.iter();
        let (_, pattern) = patterns.find(|(key, _)| key.as_str().eq_ignore_ascii_case(tracker))?;
        Some(url::Url::parse(&pattern.as_str().replace("{number}", number)).ok()?.into())
    }
}

checked_string!(
    /// The prefix of a ticket's number: the `SWDEV` of `SWDEV-7`, or the `#` of `#7`.
    Tracker,
    |text| {
        let is_word = (2..=16).contains(&text.len())
            && text.starts_with(|c: char| c.is_ascii_alphabetic())
            && text.chars().all(|c| c.is_ascii_alphanumeric());
        if is_word || text == "#" {
            return Ok(());
        }
        Err(format!(
            "{text:?} is not a ticket prefix: write SWDEV for SWDEV-7, EPR for EPR #7, or \"#\" \
             for #7"
        ))
    }
);

checked_string!(TicketUrl, |text| {
    let filled = text.replace("{number}", "1");
    let is_public_url = url::Url::parse(&filled).is_ok_and(|url| {
        matches!(url.scheme(), "http" | "https") && !url.authority().contains('@')
    });
    if is_public_url && filled != text && !filled.contains(['{', '}']) && text.len() <= 200 {
        return Ok(());
    }
    Err("a ticket's link must be an http(s) URL of up to 200 characters, with {number} and \
         without a password, such as \"https://tickets.example.com/browse/SWDEV-{number}\""
        .to_owned())
});
