//! The `notes` table: how release notes link to tickets.

use std::collections::BTreeMap;

use debwright_base::checked_string;
use serde::Deserialize;

#[derive(Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct Settings {
    ticket_urls: BTreeMap<Tracker, TicketUrl>,
}

impl Settings {
    /// The link to a ticket, if there is a pattern for its tracker.
    pub fn ticket_url(&self, tracker: &str, number: &str) -> Option<String> {
        let mut patterns = self.ticket_urls.iter();
        let (_, pattern) = patterns.find(|(key, _)| key.as_str().eq_ignore_ascii_case(tracker))?;
        Some(url::Url::parse(&pattern.as_str().replace("{number}", number)).ok()?.into())
    }
}

checked_string!(
    /// What stands before a ticket's number: the `SWDEV` of `SWDEV-7`, or the `#` of `#7`.
    Tracker,
    |text| {
        let word = (2..=16).contains(&text.len())
            && text.starts_with(|c: char| c.is_ascii_alphabetic())
            && text.chars().all(|c| c.is_ascii_alphanumeric());
        (word || text == "#").then_some(()).ok_or_else(|| {
            format!("{text:?} is no ticket prefix: write SWDEV for SWDEV-7, EPR for EPR #7, or \"#\" for #7")
        })
    }
);

checked_string!(TicketUrl, |text| {
    let filled = text.replace("{number}", "1");
    let public = url::Url::parse(&filled).is_ok_and(|url| {
        matches!(url.scheme(), "http" | "https") && !url.authority().contains('@')
    });
    let valid = public && filled != text && !filled.contains(['{', '}']) && text.len() <= 200;
    valid.then_some(()).ok_or_else(|| {
        "a ticket's link is an http(s) URL of up to 200 characters, with {number} and without a \
         password, such as \"https://tickets.example.com/browse/SWDEV-{number}\""
            .to_owned()
    })
});
