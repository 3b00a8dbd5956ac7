//! Schedules: when a crontab line is next due in a time zone, taking clock changes into account.

mod line;
#[cfg(test)]
mod tests;

use std::fmt;
use std::str::FromStr;

use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{Timestamp, ZonedDateTime};
use serde::Deserialize;

pub use line::CronLine;
use line::NANOSECOND;

impl CronLine {
    /// Returns the time of the first scheduled run after `after`.
    pub fn next_after(&self, Zone(zone): &Zone, after: Timestamp) -> Option<ZonedDateTime> {
        let from = after.checked_add(NANOSECOND).ok()?;
        let next = if self.fixed_time {
            self.next_fixed_time(zone, after)
        } else {
            self.next_clock_match(zone, from)
        };
        Some(next?.to_zoned_datetime(zone.clone()))
    }

    /// Finds the next run of a line with a fixed time. A time that the clock skips is due when the
    /// gap ends. A time that the clock repeats is due only the first time.
    fn next_fixed_time(&self, zone: &TimeZone, after: Timestamp) -> Option<Timestamp> {
        let mut time = zone.to_datetime(after);
        loop {
            time = self.first_from(time.checked_add(NANOSECOND).ok()?)?;
            let instant = match zone.to_ambiguous_timestamp(time).offset() {
                AmbiguousOffset::Unambiguous { offset }
                | AmbiguousOffset::Fold { before: offset, .. } => offset.to_timestamp(time).ok()?,
                AmbiguousOffset::Gap { after: offset, .. } => {
                    zone.following(offset.to_timestamp(time).ok()?).next()?.timestamp()
                }
            };
            if instant > after {
                return Some(instant);
            }
        }
    }

    /// Finds the next instant at which the clock shows a matching time. It searches each period
    /// between two clock changes separately.
    fn next_clock_match(&self, zone: &TimeZone, mut from: Timestamp) -> Option<Timestamp> {
        // A line might match only times that the clock skips, so the search needs a limit.
        for _ in 0..4 * line::SEARCH_YEARS {
            let offset = zone.to_offset(from);
            let instant = offset.to_timestamp(self.first_from(offset.to_datetime(from))?).ok()?;
            match zone.following(from).next().map(|change| change.timestamp()) {
                Some(change) if change <= instant => from = change,
                _ => return Some(instant),
            }
        }
        None
    }
}

/// A named time zone, with the system's rules for it.
#[derive(Debug, Clone, PartialEq, Deserialize, schemars::JsonSchema)]
#[schemars(with = "String")]
#[serde(try_from = "String")]
pub struct Zone(TimeZone);

impl Default for Zone {
    fn default() -> Self {
        Self(TimeZone::UTC)
    }
}

impl FromStr for Zone {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim();
        if name.eq_ignore_ascii_case("UTC") {
            return Ok(Self::default());
        }
        let zone = TimeZone::get(name).ok().filter(|zone| !zone.is_unknown());
        zone.map(Self).ok_or_else(|| format!("{name:?} is not a time zone; {}", advice(name)))
    }
}

/// Returns advice for an unknown zone name, which suggests a similar name if there is one.
fn advice(name: &str) -> String {
    let name = name.to_lowercase().replace(' ', "_");
    let similarity = |known: &str| {
        let known = known.to_lowercase();
        let city = known.rsplit('/').next().unwrap_or_default();
        let score = |text| strsim::normalized_damerau_levenshtein(&name, text);
        score(&known).max(score(city))
    };
    let known = jiff::tz::db().available().map(|known| known.to_string());
    match known.map(|known| (similarity(&known), known)).max_by(|a, b| a.0.total_cmp(&b.0)) {
        None => "this machine has no time zone database, so install tzdata".to_owned(),
        Some((0.75.., known)) => format!("did you mean {known:?}?"),
        Some(_) => "use a name such as \"America/Toronto\"".to_owned(),
    }
}

impl TryFrom<String> for Zone {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.0.iana_name().unwrap_or("UTC"))
    }
}
