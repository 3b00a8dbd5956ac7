//! Tests that schedules mean what crontab(5) specifies.

use croner::parser::{CronParser, FixedTimeRule, Seconds};
use croner::{CivilDateTime, CronDateTime, CronError, Resolution, Weekday};
use jiff::SignedDuration;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;

/// Returns the next scheduled runs, as local times with their offsets.
fn next_runs(line: &str, zone: &str, after: &str, count: usize) -> Vec<String> {
    let line: CronLine = line.parse().unwrap();
    let zone: Zone = zone.parse().unwrap();
    let first = line.next_after(&zone, after.parse().unwrap());
    let all = std::iter::successors(first, |last| line.next_after(&zone, last.timestamp()));
    all.take(count).map(|time| time.strftime("%a %Y-%m-%d %H:%M%:z").to_string()).collect()
}

fn weekdays(line: &str, count: usize) -> String {
    let all = next_runs(line, "UTC", "2025-06-01T12:00Z", count);
    all.iter().map(|time| &time[..3]).collect::<Vec<_>>().join(" ")
}

#[test]
fn weekdays_count_from_sunday_as_0_and_as_7() {
    assert_eq!(weekdays("0 2 * * 1-5", 6), "Mon Tue Wed Thu Fri Mon");
    assert_eq!(weekdays("0 2 * * 0", 2), "Sun Sun");
    assert_eq!(weekdays("0 2 * * 7", 2), "Sun Sun");
    assert_eq!(weekdays("0 2 * * 5-7", 4), "Fri Sat Sun Fri");
    assert_eq!(weekdays("0 2 * * FRI-Sun", 4), "Fri Sat Sun Fri");
    assert_eq!(weekdays("0 2 * * sunday,wed", 3), "Wed Sun Wed");
}

#[test]
fn two_day_fields_are_alternatives_unless_one_starts_with_a_star() {
    let days = |line| {
        let all = next_runs(line, "UTC", "2025-07-01T12:00Z", 3);
        all.iter().map(|time| time[9..14].to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(days("0 0 13 * fri"), ["07-04", "07-11", "07-13"]);
    assert_eq!(days("0 0 */2 * fri"), ["07-11", "07-25", "08-01"]);
}

#[test]
fn aliases_and_wide_steps_mean_their_plain_lines() {
    for (alias, line) in [
        ("@hourly", "0 * * * *"),
        (" @Daily\n", "0 0 * * *"),
        ("@midnight", "0 0 * * *"),
        ("@weekly", "0 0 * * sun"),
        ("@monthly", "0 0 1 * *"),
        ("@yearly", "0 0 1 jan *"),
        ("@annually", "0 0 1 1 *"),
        ("*/60 */24 * * *", "0 0 * * *"),
        ("5/15\t03 * * *", "5,20,35,50 3 * * *"),
    ] {
        let runs_of = |line| next_runs(line, "UTC", "2025-06-01T12:00Z", 5);
        assert_eq!(runs_of(alias), runs_of(line), "{alias}");
    }
}

#[test]
fn a_skipped_time_runs_once_as_the_gap_ends() {
    for line in ["0 2 * * *", "30 2 * * *", "0,30 2,3 * * *"] {
        let found = next_runs(line, "America/New_York", "2025-03-09T01:30-05:00", 2);
        assert_eq!(found[0], "Sun 2025-03-09 03:00-04:00", "{line}");
        assert!(found[1] != found[0]);
    }
    assert_eq!(
        next_runs("0 2 * * *", "America/New_York", "2025-03-09T03:00-04:00", 1),
        ["Mon 2025-03-10 02:00-04:00"]
    );
}

#[test]
fn a_repeated_time_runs_once_and_a_wildcard_follows_the_clock() {
    let from = |line, after, count| next_runs(line, "America/New_York", after, count);
    assert_eq!(
        from("30 1 * * *", "2025-11-02T00:00-04:00", 2),
        ["Sun 2025-11-02 01:30-04:00", "Mon 2025-11-03 01:30-05:00"]
    );
    assert_eq!(from("30 1 * * *", "2025-11-02T01:10-05:00", 1), ["Mon 2025-11-03 01:30-05:00"]);
    assert_eq!(
        from("30 * * * *", "2025-11-02T01:00-04:00", 3),
        ["Sun 2025-11-02 01:30-04:00", "Sun 2025-11-02 01:30-05:00", "Sun 2025-11-02 02:30-05:00"]
    );
    assert_eq!(from("30 * * * *", "2025-03-09T01:30-05:00", 1), ["Sun 2025-03-09 03:30-04:00"]);
}

#[test]
fn a_search_finds_distant_dates_and_terminates() {
    assert_eq!(
        next_runs("0 0 29 2 */7", "UTC", "2089-01-01T00:00Z", 1),
        ["Sun 2128-02-29 00:00+00:00"]
    );
    // This line matches only the hour that the zone skips each March.
    assert!(next_runs("* 2 8-14 3 */7", "America/New_York", "2025-01-01T00:00Z", 1).is_empty());
    for line in ["@daily", "* * * * *"] {
        let line: CronLine = line.parse().unwrap();
        assert_eq!(line.next_after(&Zone::default(), Timestamp::MAX), None);
    }
}

#[test]
fn a_wrong_line_or_zone_is_refused_with_the_reason() {
    for (line, reason) in [
        ("", "five fields"),
        ("0 0 3 * * *", "five fields"),
        ("0 2 ** * *", "not a valid day of the month"),
        ("@reboot", "@daily"),
        ("60 3 * * *", "not a valid minute"),
        ("*/0 3 * * *", "not a valid minute"),
        ("0, 3 * * *", "not a valid minute"),
        ("0 22-2 * * *", "rising ranges"),
        ("0 3 0 * *", "from 1 to 31"),
        ("0 3 L * *", "not a valid day of the month"),
        ("0 3 * 13 *", "not a valid month"),
        ("0 3 * * 8", "not a valid weekday"),
        ("0 3 * * ?", "not a valid weekday"),
        ("0 3 30 2 *", "never runs"),
        ("0 3 31 apr,jun *", "never runs"),
    ] {
        let error = line.parse::<CronLine>().unwrap_err();
        assert!(error.contains(reason), "{line:?}: {error}");
    }
    for name in ["America/Toronot", "toronto"] {
        let error = name.parse::<Zone>().unwrap_err();
        assert!(error.contains("did you mean \"America/Toronto\""), "{error}");
    }
    for name in ["", "../../etc/passwd", "Etc/Unknown", "+02:00"] {
        assert!(name.parse::<Zone>().is_err(), "{name}");
    }
    assert_eq!(" europe/berlin".parse::<Zone>().unwrap().to_string(), "Europe/Berlin");
}

/// Gives croner the system's zone rules. Croner still decides what a line means, and what to do
/// when the clock skips or repeats a time.
#[derive(Clone)]
struct Clock(ZonedDateTime);

impl CronDateTime for Clock {
    fn to_civil(&self) -> CivilDateTime {
        let time = self.0.datetime();
        let [month, day, hour, minute, second] =
            [time.month(), time.day(), time.hour(), time.minute(), time.second()]
                .map(|part| part as u32);
        CivilDateTime::from_ymd_hms_opt(time.year().into(), month, day, hour, minute, second)
            .unwrap()
    }

    fn civil_weekday(&self) -> Weekday {
        Weekday::from_days_from_sunday(self.0.weekday().to_sunday_zero_offset() as u32)
    }

    fn resolve_civil(&self, time: CivilDateTime) -> Result<Resolution<Self>, CronError> {
        let date = jiff::civil::date(time.year() as i16, time.month() as i8, time.day() as i8);
        let time = date.at(time.hour() as i8, time.minute() as i8, time.second() as i8, 0);
        let zone = self.0.time_zone();
        let at = |offset: jiff::tz::Offset| {
            Self(offset.to_timestamp(time).unwrap().to_zoned_datetime(zone.clone()))
        };
        Ok(match zone.to_ambiguous_timestamp(time).offset() {
            AmbiguousOffset::Unambiguous { offset } => Resolution::Single(at(offset)),
            AmbiguousOffset::Fold { before, after } => Resolution::Ambiguous(at(before), at(after)),
            AmbiguousOffset::Gap { .. } => Resolution::Gap,
        })
    }

    fn checked_add_seconds(&self, seconds: i64) -> Option<Self> {
        self.0.checked_add(SignedDuration::from_secs(seconds)).ok().map(Self)
    }

    fn cmp_instant(&self, other: &Self) -> std::cmp::Ordering {
        self.0.timestamp().cmp(&other.0.timestamp())
    }
}

/// Generates a list of numbers and ranges.
fn list(first: u32, last: u32) -> impl Strategy<Value = String> {
    let range =
        (first..=last, first..=last).prop_map(|(a, b)| format!("{}-{}", a.min(b), a.max(b)));
    let item = prop_oneof![(first..=last).prop_map(|number| number.to_string()), range];
    prop::collection::vec(item, 1..4).prop_map(|items| items.join(","))
}

/// Generates a crontab line. Croner differs from crontab(5) on a stepped range in a time field, and
/// on a stepped star when the other day field is set. The tests above cover such lines.
fn any_line() -> impl Strategy<Value = String> {
    let star = || Just("*".to_owned());
    let step = |most: u32| (2..=most).prop_map(|step| format!("*/{step}"));
    let minute = prop_oneof![3 => list(0, 59), 1 => step(40)];
    let hour = prop_oneof![list(0, 3), list(0, 23), star(), step(12)];
    let names = select(&["mon-fri", "SAT,SUN", "FRI-SUN", "1-5/2"][..]).prop_map(String::from);
    let weekday = prop_oneof![star(), list(0, 7), names];
    let days = prop_oneof![
        (star(), star()),
        (prop_oneof![star(), list(1, 31), Just("3-27/4".to_owned())], weekday),
        (step(10), star()),
        (star(), step(4)),
    ];
    let month =
        prop_oneof![6 => star(), 1 => list(1, 12), 1 => step(6), 1 => Just("mar,OCT-nov".into())];
    (minute, hour, days, month).prop_map(|(minute, hour, (day, weekday), month)| {
        format!("{minute} {hour} {day} {month} {weekday}")
    })
}

/// Zones whose clocks change at 02:00, at midnight, by half an hour, in the southern hemisphere, or
/// never.
const ZONES: &[&str] = &[
    "UTC",
    "America/New_York",
    "Europe/Berlin",
    "America/Santiago",
    "America/Havana",
    "Australia/Lord_Howe",
    "Asia/Kolkata",
];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3000,
        rng_seed: RngSeed::Fixed(1917),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn scheduled_runs_agree_with_an_independent_implementation(
        text in any_line(),
        zone in select(ZONES),
        second in 1_600_000_000..2_000_000_000_i64,
        from_change in prop::option::weighted(0.8, -10_000..4000_i64),
    ) {
        let zone: Zone = zone.parse().unwrap();
        let mut at = Timestamp::from_second(second).unwrap();
        if let Some((change, offset)) = zone.0.following(at).next().zip(from_change) {
            at = change.timestamp() + SignedDuration::from_secs(offset);
        }
        let parser = CronParser::builder().seconds(Seconds::Disallowed);
        let parser = parser.fixed_time_rule(FixedTimeRule::NoWildcard).build();
        let reference = parser.parse(&text).unwrap();
        let parsed = text.parse::<CronLine>();
        for _ in 0..6 {
            let now = Clock(at.to_zoned_datetime(zone.0.clone()));
            let expected = reference.find_next_occurrence(&now, false).ok().map(|next| next.0);
            let found = parsed.as_ref().ok().and_then(|line| line.next_after(&zone, at));
            prop_assert_eq!(&found, &expected, "after {}", now.0);
            let Some(found) = found else { break };
            at = found.timestamp();
        }
    }
}
