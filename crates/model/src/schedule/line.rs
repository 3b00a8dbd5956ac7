//! A crontab line, and the times on a wall clock that it names.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use chrono::{Datelike, TimeZone, Timelike, Utc};
use jiff::SignedDuration;
use jiff::civil::{Date, DateTime};
use serde::Deserialize;

/// Any date falls on every weekday within this many years, 29 February included.
pub(super) const SEARCH_YEARS: i16 = 41;

pub(super) const INSTANT: SignedDuration = SignedDuration::from_nanos(1);

const ALIASES: [(&str, &str); 7] = [
    ("@hourly", "0 * * * *"),
    ("@daily", "0 0 * * *"),
    ("@midnight", "0 0 * * *"),
    ("@weekly", "0 0 * * 0"),
    ("@monthly", "0 0 1 * *"),
    ("@yearly", "0 0 1 1 *"),
    ("@annually", "0 0 1 1 *"),
];

#[derive(Debug, Clone, PartialEq, Deserialize, schemars::JsonSchema)]
#[schemars(with = "String")]
#[serde(try_from = "String")]
pub struct Line {
    text: String,
    /// The line fires whenever one of these does. The `cron` crate wants both day fields to match,
    /// so a line for which one is enough has a schedule for each.
    schedules: Vec<cron::Schedule>,
    /// Neither the minute nor the hour starts with `*`.
    pub(super) fixed_time: bool,
}

impl Line {
    /// The first time that the line names at or after `from`.
    pub(super) fn first_from(&self, from: DateTime) -> Option<DateTime> {
        // The crate looks for what comes after a whole second.
        let before = from.checked_sub(INSTANT).ok()?;
        (from.year()..=from.year() + SEARCH_YEARS).find_map(|year| {
            let twin = twin_year(year)?;
            let start = if year == before.year() {
                let parts =
                    [before.month(), before.day(), before.hour(), before.minute(), before.second()];
                let [month, day, hour, minute, second] = parts.map(|part| part as u32);
                Utc.with_ymd_and_hms(twin, month, day, hour, minute, second)
            } else {
                Utc.with_ymd_and_hms(twin - 1, 12, 31, 23, 59, 59)
            };
            let start = start.single()?;
            let firings =
                self.schedules.iter().filter_map(|schedule| schedule.after(&start).next());
            let next = firings.min().filter(|next| next.year() == twin)?;
            let [month, day, hour, minute] =
                [next.month(), next.day(), next.hour(), next.minute()].map(|part| part as i8);
            DateTime::new(year, month, day, hour, minute, 0, 0).ok()
        })
    }
}

/// A year with the same calendar, among the last that the crate knows: its search ends with 2100.
fn twin_year(year: i16) -> Option<i32> {
    let calendar =
        |year| Date::new(year, 1, 1).ok().map(|first| (first.weekday(), first.in_leap_year()));
    (2072..2100).find(|twin| calendar(*twin) == calendar(year)).map(i32::from)
}

impl FromStr for Line {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let lower = text.to_lowercase();
        let alias = ALIASES.iter().find(|(name, _)| *name == lower);
        let fields: Vec<_> = alias.map_or(lower.as_str(), |(_, line)| line).split(' ').collect();
        let [minute, hour, day, month, weekday] = fields[..] else {
            return Err(format!(
                "{text:?} is no schedule: write five fields (minute, hour, day of the month, month, \
                 weekday), such as \"0 3 * * *\", or one of {}",
                ALIASES.map(|(name, _)| name).join(", ")
            ));
        };
        let (minutes, hours) = (MINUTE.list(minute)?, HOUR.list(hour)?);
        let (days, months, weekdays) = (DAY.list(day)?, MONTH.list(month)?, WEEKDAY.list(weekday)?);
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
            None => Err(format!("{:?} never fires: none of its months has such a day", line.text)),
        }
    }
}

impl TryFrom<String> for Line {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.text)
    }
}

struct Field {
    name: &'static str,
    first: u32,
    last: u32,
    /// The names of the values, from the first on.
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
    /// The field as a plain list for the crate, which refuses some steps that crontab takes.
    fn list(&self, text: &str) -> Result<String, String> {
        let items: Option<Vec<_>> = text.split(',').map(|item| self.values(item)).collect();
        // The crate's Sunday is 1.
        let for_crate = |value: u32| if self.name == WEEKDAY.name { value % 7 + 1 } else { value };
        let values =
            items.map(|items| items.into_iter().flatten().map(for_crate).collect::<BTreeSet<_>>());
        let list = values.map(|values| Vec::from_iter(values.iter().map(u32::to_string)).join(","));
        list.ok_or_else(|| {
            let Self { name, first, last, words } = self;
            let names = words.get(..3).map(|word| format!(", names such as {word}"));
            format!(
                "{text:?} is no valid {name}: use numbers from {first} to {last}{}, *, rising ranges \
                 (1-5), steps (*/2) and lists (1,3)",
                names.unwrap_or_default()
            )
        })
    }

    /// The values of one item of a list.
    fn values(&self, item: &str) -> Option<Vec<u32>> {
        let (range, step) = item.split_once('/').unwrap_or((item, "1"));
        let (from, to) = match range.split_once('-') {
            None if range == "*" => (self.first, self.last),
            None if range != item => (self.number(range)?, self.last),
            None => (self.number(range)?, self.number(range)?),
            // Sunday also ends the week.
            Some((from, "sun" | "sunday")) if self.name == WEEKDAY.name => {
                self.number(from).map(|from| (from, if from == 0 { 0 } else { 7 }))?
            }
            Some((from, to)) => (self.number(from)?, self.number(to)?),
        };
        let step = step.parse::<u32>().ok().filter(|step| *step > 0 && from <= to)?;
        Some((from..=to).step_by(step as usize).collect())
    }

    fn number(&self, text: &str) -> Option<u32> {
        let mut words = self.words.split_whitespace().zip(self.first..);
        let named = words.find(|(word, _)| text.len() >= 3 && word.starts_with(text));
        let number = named.map(|(_, number)| number).or_else(|| text.parse().ok())?;
        (self.first..=self.last).contains(&number).then_some(number)
    }
}
