//! Schedules: when a crontab line fires in a time zone, across its clock changes.

mod line;
#[cfg(test)]
mod tests;

use std::fmt;
use std::str::FromStr;

use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{Timestamp, ZonedDateTime};
use serde::Deserialize;

use line::INSTANT;
pub use line::Line;

impl Line {
    /// The first firing after that instant.
    pub fn next_after(&self, Zone(zone): &Zone, after: Timestamp) -> Option<ZonedDateTime> {
        let from = after.checked_add(INSTANT).ok()?;
        let next = if self.fixed_time {
            self.once_for_each_time(zone, after)
        } else {
            self.as_the_clock_reads(zone, from)
        };
        Some(next?.to_zoned_datetime(zone.clone()))
    }

    /// A time that the clock skips fires as the gap ends; one that it repeats fires the first time.
    fn once_for_each_time(&self, zone: &TimeZone, after: Timestamp) -> Option<Timestamp> {
        let mut time = zone.to_datetime(after);
        loop {
            time = self.first_from(time.checked_add(INSTANT).ok()?)?;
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

    /// Fires whenever the clock shows a matching time: searches each stretch of one offset in turn.
    fn as_the_clock_reads(&self, zone: &TimeZone, mut from: Timestamp) -> Option<Timestamp> {
        // A line can name only times that the clock skips, so the search needs an end.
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
        zone.map(Self).ok_or_else(|| format!("{name:?} is no time zone; {}", advice(name)))
    }
}

fn advice(name: &str) -> String {
    let name = name.to_lowercase().replace(' ', "_");
    let likeness = |known: &str| {
        let known = known.to_lowercase();
        let city = known.rsplit('/').next().unwrap_or_default();
        let score = |text| strsim::normalized_damerau_levenshtein(&name, text);
        score(&known).max(score(city))
    };
    let known = jiff::tz::db().available().map(|known| known.to_string());
    match known.map(|known| (likeness(&known), known)).max_by(|a, b| a.0.total_cmp(&b.0)) {
        None => "this machine has no zone rules, so install tzdata".to_owned(),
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
