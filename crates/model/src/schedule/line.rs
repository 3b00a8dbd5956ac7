//! Parses a crontab line, and finds the wall-clock times that match it.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use chrono::{Datelike, TimeZone, Timelike, Utc};
use itertools::Itertools;
use jiff::SignedDuration;
use jiff::civil::{Date, DateTime};
use serde::Deserialize;

/// Any date falls on every weekday within this many years, 29 February included.
pub(super) const SEARCH_YEARS: i16 = 41;

pub(super) const NANOSECOND: SignedDuration = SignedDuration::from_nanos(1);

const ALIASES: [(&str, &str); 7] = [
    ("@hourly", "0 * * * *"),
    ("@daily", "0 0 * * *"),
    ("@midnight", "0 0 * * *"),
    ("@weekly", "0 0 * * 0"),
    ("@monthly", "0 0 1 * *"),
    ("@yearly", "0 0 1 1 *"),
    ("@annually", "0 0 1 1 *"),
];

/// A crontab line: five fields, or an alias such as `@daily`.
#[derive(Debug, Clone, PartialEq, Deserialize, schemars::JsonSchema)]
#[schemars(with = "String")]
#[serde(try_from = "String")]
pub struct CronLine {
    text: String,
    /// The line matches whenever one of these schedules does. The `cron` crate requires both day
    /// fields to match, so a line for which one is enough has a schedule for each.
    schedules: Vec<cron::Schedule>,
    /// Whether neither the minute nor the hour starts with `*`.
    pub(super) fixed_time: bool,
}

impl CronLine {
    /// Returns the first matching time at or after `from`.
    pub(super) fn first_from(&self, from: DateTime) -> Option<DateTime> {
        // The `cron` crate finds the first time strictly after a whole second.
        let before = from.checked_sub(NANOSECOND).ok()?;
        (from.year()..=from.year() + SEARCH_YEARS).find_map(|year| {
            let equivalent = equivalent_year(year)?;
            let start = if year == before.year() {
                let parts =
                    [before.month(), before.day(), before.hour(), before.minute(), before.second()];
                let [month, day, hour, minute, second] = parts.map(|part| part as u32);
                Utc.with_ymd_and_hms(equivalent, month, day, hour, minute, second)
            } else {
                Utc.with_ymd_and_hms(equivalent - 1, 12, 31, 23, 59, 59)
            };
            let start = start.single()?;
            let candidates =
                self.schedules.iter().filter_map(|schedule| schedule.after(&start).next());
            let next = candidates.min().filter(|next| next.year() == equivalent)?;
            let [month, day, hour, minute] =
                [next.month(), next.day(), next.hour(), next.minute()].map(|part| part as i8);
            DateTime::new(year, month, day, hour, minute, 0, 0).ok()
        })
    }
}

/// Returns a year with the same calendar, from the last years that the `cron` crate supports. The
/// crate searches no further than 2100.
fn equivalent_year(year: i16) -> Option<i32> {
    let calendar =
        |year| Date::new(year, 1, 1).ok().map(|first| (first.weekday(), first.in_leap_year()));
    (2072..2100).find(|equivalent| calendar(*equivalent) == calendar(year)).map(i32::from)
}

impl FromStr for CronLine {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.split_whitespace().join(" ");
        let lower = text.to_lowercase();
        let alias = ALIASES.iter().find(|(name, _)| *name == lower);
        let fields: Vec<_> = alias.map_or(lower.as_str(), |(_, line)| line).split(' ').collect();
        let [minute, hour, day, month, weekday] = fields[..] else {
            return Err(format!(
                "{text:?} is not a schedule: write five fields (minute, hour, day of the month, \
                 month, weekday), such as \"0 3 * * *\", or one of {}",
                ALIASES.map(|(name, _)| name).join(", ")
            ));
        };

        let minutes = MINUTE.expand(minute)?;
        let hours = HOUR.expand(hour)?;
        let days = DAY.expand(day)?;
        let months = MONTH.expand(month)?;
        let weekdays = WEEKDAY.expand(weekday)?;

        // In crontab, one matching day field is enough unless either field starts with `*`.
        let day_fields = if day.starts_with('*') || weekday.starts_with('*') {
            vec![(&*days, &*weekdays)]
        } else {
            vec![(&*days, "*"), ("*", &*weekdays)]
        };
        let schedules = day_fields.into_iter().map(|(days, weekdays)| {
            format!("0 {minutes} {hours} {days} {months} {weekdays}").parse::<cron::Schedule>()
        });
        let line = Self {
            schedules: schedules.collect::<Result<_, _>>().map_err(|error| error.to_string())?,
            fixed_time: !minute.starts_with('*') && !hour.starts_with('*'),
            text,
        };
        match line.first_from(DateTime::constant(2000, 1, 1, 0, 0, 0, 0)) {
            Some(_) => Ok(line),
            None => Err(format!("{:?} never runs: none of its months has such a day", line.text)),
        }
    }
}

impl TryFrom<String> for CronLine {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for CronLine {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.text)
    }
}

/// One of the five fields of a line, with the values that it allows.
struct Field {
    name: &'static str,
    first: u32,
    last: u32,
    /// The names of the values, starting with that of `first`.
    words: &'static str,
}

const MINUTE: Field = Field { name: "minute", first: 0, last: 59, words: "" };
const HOUR: Field = Field { name: "hour", first: 0, last: 23, words: "" };
const DAY: Field = Field { name: "day of the month", first: 1, last: 31, words: "" };
const MONTH: Field = Field {
    name: "month",
    first: 1,
    last: 12,
    words: "january february march april may june july august september october november december",
};
const WEEKDAY: Field = Field {
    name: "weekday",
    first: 0,
    last: 7,
    words: "sunday monday tuesday wednesday thursday friday saturday",
};

impl Field {
    /// Expands the field into a plain list of numbers, because the `cron` crate refuses some steps
    /// that crontab accepts.
    fn expand(&self, text: &str) -> Result<String, String> {
        let mut values = BTreeSet::new();
        for item in text.split(',') {
            for value in self.values(item).ok_or_else(|| self.syntax_error(text))? {
                // The `cron` crate counts weekdays from Sunday as 1.
                values.insert(if self.name == WEEKDAY.name { value % 7 + 1 } else { value });
            }
        }
        Ok(values.iter().join(","))
    }

    fn syntax_error(&self, text: &str) -> String {
        let Self { name, first, last, words } = self;
        let names =
            words.get(..3).map(|word| format!(", names such as {word}")).unwrap_or_default();
        format!(
            "{text:?} is not a valid {name}: use numbers from {first} to {last}{names}, *, rising \
             ranges (1-5), steps (*/2) and lists (1,3)"
        )
    }

    /// Returns the values of one item of a list, such as `1-5/2`.
    fn values(&self, item: &str) -> Option<Vec<u32>> {
        let (range, step) = item.split_once('/').unwrap_or((item, "1"));
        let (from, to) = match range.split_once('-') {
            None if range == "*" => (self.first, self.last),
            None if range != item => (self.number(range)?, self.last),
            None => (self.number(range)?, self.number(range)?),
            // At the end of a range, Sunday counts as 7.
            Some((from, "sun" | "sunday")) if self.name == WEEKDAY.name => {
                let from = self.number(from)?;
                (from, if from == 0 { 0 } else { 7 })
            }
            Some((from, to)) => (self.number(from)?, self.number(to)?),
        };
        let step: u32 = step.parse().ok()?;
        if step == 0 || from > to {
            return None;
        }
        Some((from..=to).step_by(step as usize).collect())
    }

    /// Parses a number, or a name that is abbreviated to no fewer than three letters.
    fn number(&self, text: &str) -> Option<u32> {
        let mut words = self.words.split_whitespace().zip(self.first..);
        let named = words.find(|(word, _)| text.len() >= 3 && word.starts_with(text));
        let number = named.map(|(_, number)| number).or_else(|| text.parse().ok())?;
        (self.first..=self.last).contains(&number).then_some(number)
    }
}
