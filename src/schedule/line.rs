//! A crontab line, and the times on a wall clock that it names.

use std::fmt;
use std::str::FromStr;

use cron::TimeUnitSpec;
use jiff::civil::{Date, DateTime};
use serde::Deserialize;

/// Any date falls on every weekday within this many years, 29 February included.
pub(super) const SEARCH_YEARS: i16 = 41;

const ALIASES: [(&str, &str); 7] = [
    ("@hourly", "0 * * * *"),
    ("@daily", "0 0 * * *"),
    ("@midnight", "0 0 * * *"),
    ("@weekly", "0 0 * * 0"),
    ("@monthly", "0 0 1 * *"),
    ("@yearly", "0 0 1 1 *"),
    ("@annually", "0 0 1 1 *"),
];

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Line {
    text: String,
    minutes: Vec<i8>,
    hours: Vec<i8>,
    days: Vec<i8>,
    months: Vec<i8>,
    /// Sunday is 0.
    weekdays: Vec<i8>,
    /// Neither day field starts with `*`, so matching one of them is enough.
    either_day: bool,
    /// Neither the minute nor the hour starts with `*`.
    pub(super) fixed_time: bool,
}

impl Line {
    /// The first time that the line names at or after `from`.
    pub(super) fn first_from(&self, from: DateTime) -> Option<DateTime> {
        let dates = std::iter::successors(Some(from.date()), |date| date.tomorrow().ok());
        let dates = dates.take_while(|date| date.year() - from.year() <= SEARCH_YEARS);
        dates.filter(|date| self.names(*date)).find_map(|date| {
            let at = |hour| self.minutes.iter().map(move |minute| date.at(hour, *minute, 0, 0));
            self.hours.iter().copied().flat_map(at).find(|time| *time >= from)
        })
    }

    fn names(&self, date: Date) -> bool {
        let day = self.days.contains(&date.day());
        let weekday = self.weekdays.contains(&date.weekday().to_sunday_zero_offset());
        self.months.contains(&date.month())
            && if self.either_day { day || weekday } else { day && weekday }
    }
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
        let line = Self {
            minutes: MINUTE.parse(minute)?,
            hours: HOUR.parse(hour)?,
            days: DAY.parse(day)?,
            months: MONTH.parse(month)?,
            weekdays: WEEKDAY.parse(weekday)?.into_iter().map(|day| day % 7).collect(),
            either_day: !day.starts_with('*') && !weekday.starts_with('*'),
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
    /// The values of a field, in order.
    fn parse(&self, text: &str) -> Result<Vec<i8>, String> {
        self.values(text).ok_or_else(|| {
            let Self { name, first, last, words } = self;
            let names = words.get(..3).map(|word| format!(", names such as {word}"));
            format!(
                "{text:?} is no valid {name}: use numbers from {first} to {last}{}, *, rising ranges \
                 (1-5), steps (*/2) and lists (1,3)",
                names.unwrap_or_default()
            )
        })
    }

    /// The `cron` crate numbers weekdays from 1 and refuses some steps that crontab takes. Its
    /// minutes hold the values of any field, so each field is read as minutes, in plain numbers.
    fn values(&self, text: &str) -> Option<Vec<i8>> {
        let items: Option<Vec<_>> = text.split(',').map(|item| self.in_numbers(item)).collect();
        let schedule = cron::Schedule::from_str(&format!("0 {} * * * *", items?.join(","))).ok()?;
        schedule.minutes().iter().map(|value| i8::try_from(value).ok()).collect()
    }

    /// One item of a list, as `from-to/step`.
    fn in_numbers(&self, item: &str) -> Option<String> {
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
        Some(match step.parse::<u32>().ok()? {
            60.. if from <= to => from.to_string(),
            step => format!("{from}-{to}/{step}"),
        })
    }

    fn number(&self, text: &str) -> Option<u32> {
        let mut words = self.words.split_whitespace().zip(self.first..);
        let named = words.find(|(word, _)| text.len() >= 3 && word.starts_with(text));
        let number = named.map(|(_, number)| number).or_else(|| text.parse().ok())?;
        (self.first..=self.last).contains(&number).then_some(number)
    }
}
