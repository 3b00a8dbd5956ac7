//! What must hold for any input to the parsers that we wrote. Each function panics where it does
//! not. `fuzz/run` feeds them; the tests below give them seeded changes of the same first inputs.

#![allow(clippy::disallowed_types, reason = "it fuzzes Debian's parsers")]

use std::io::{self, Read};
use std::path::Path;
use std::sync::LazyLock;

use debwright_deb::format::{Deb, Paragraph};
use debwright_model::notes::{Commit, Notes, Settings};
use debwright_model::schedule::{Line, Zone};
use debwright_model::version::Version;
use debwright_model::version::header::{HeaderFile, MAX_NUMBER};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

/// A header that may define `N` and `M`.
pub fn header(input: &[u8]) {
    fn file(bytes: &[u8]) -> HeaderFile<'_> {
        HeaderFile { path: Path::new("v.h"), bytes }
    }
    let old = match file(input).read("N") {
        Ok(old) => old,
        Err(error) => {
            assert!(error.to_string().contains("v.h"), "a refusal names the file");
            assert_printable(&error.to_string());
            return assert!(file(input).with("N", 1).is_err(), "what is unreadable is not written");
        }
    };
    assert!(old <= MAX_NUMBER);
    let rest = |bytes: &[u8]| -> Vec<u8> {
        bytes.iter().copied().filter(|byte| !byte.is_ascii_digit() && *byte != 0).collect()
    };
    let (other, masked) = (file(input).read("M").ok(), file(input).masked(&["N"]));
    for new in [old + 1, 100] {
        match file(input).with("N", new) {
            Ok(bumped) => {
                assert_eq!(file(&bumped).read("N").ok(), Some(new), "the new number reads back");
                assert_eq!(file(&bumped).read("M").ok(), other, "other numbers stay");
                assert_eq!(rest(&bumped), rest(input), "only digits change");
                assert_eq!(file(&bumped).masked(&["N"]), masked, "a bump is no change");
            }
            Err(error) => assert!(new > old.max(100) && error.to_string().contains("overflow")),
        }
    }
}

/// A crontab line; after a newline, bytes that pick the zone and the time.
pub fn schedule(input: &[u8]) {
    /// Clocks that change at night, at midnight, by half an hour, by two hours and by a day.
    const ZONES: [&str; 6] = [
        "America/Toronto",
        "America/Santiago",
        "Australia/Lord_Howe",
        "Antarctica/Troll",
        "Pacific/Apia",
        "Etc/UTC",
    ];
    let mut parts = input.splitn(2, |byte| *byte == b'\n');
    let text = String::from_utf8_lossy(parts.next().unwrap_or_default());
    let choices = parts.next().unwrap_or_default();
    let choice = |index: usize| choices.get(index).copied().unwrap_or(0);
    let line: Line = match text.parse() {
        Ok(line) => line,
        Err(why) => return assert_printable(&why),
    };
    assert_eq!(line.to_string().parse().as_ref(), Ok(&line), "it reads back as it is shown");

    let name = ZONES[usize::from(choice(0)) % ZONES.len()];
    let (zone, rules): (Zone, _) = (name.parse().unwrap(), TimeZone::get(name).unwrap());
    let season = Timestamp::from_second(1_200_000_000 + i64::from(choice(1)) * 8_000_000).unwrap();
    let change = rules.following(season).next().map_or(season, |change| change.timestamp());
    let mut after = change + SignedDuration::from_secs(i64::from(choice(2).cast_signed()) * 90);
    assert!(line.next_after(&Zone::default(), after).is_some(), "an accepted line fires");
    let next = |after| line.next_after(&zone, after).map(|scheduled_at| scheduled_at.timestamp());
    for _ in 0..2 {
        let Some(scheduled_at) = next(after) else { return };
        assert!(scheduled_at > after, "firings rise");
        assert_eq!(scheduled_at.as_nanosecond() % 60_000_000_000, 0, "it fires on the minute");
        let halfway = after + scheduled_at.duration_since(after) / 2;
        for asked in [halfway, scheduled_at - SignedDuration::from_nanos(1)] {
            assert_eq!(next(asked), Some(scheduled_at), "a restart at {asked} moves no firing");
        }
        after = scheduled_at;
    }
}

/// Commit messages, set apart by NUL bytes.
pub fn message(input: &[u8]) {
    static CONFIG: LazyLock<Settings> = LazyLock::new(|| {
        let links = r##"ticket_urls = { GPU = "https://example.com/GPU-{number}", "#" = "https://example.com/{number}" }"##;
        toml::from_str(links).unwrap()
    });
    let commits = || {
        input.split(|byte| *byte == 0).map(|message| Commit {
            id: "0123456789abcdef".to_owned(),
            author: String::from_utf8_lossy(&message[..message.len().min(12)]).into_owned(),
            message: message.to_vec(),
            files: vec!["a.c".to_owned()],
            more_files: 0,
        })
    };
    let notes = Notes { unlisted: None, ..Notes::new(commits(), 0, &CONFIG) };
    assert!((1..=commits().count()).contains(&notes.count()), "only copies are dropped");
    let json = serde_json::to_string(&notes).unwrap();
    assert!(json.len() < 200 << 10, "the notes fit a webhook's body");
    assert_eq!(serde_json::from_str::<Notes>(&json).unwrap(), notes, "the journal keeps them");
    for change in &notes.changes {
        assert!(!change.summary.trim().is_empty() && change.summary.len() <= 300);
        let tickets = change.tickets.iter().filter_map(|ticket| ticket.url.as_ref());
        assert!(tickets.clone().all(|url| url.starts_with("https://example.com/")));
        for link in tickets.chain(&change.reviews) {
            let url = url::Url::parse(link).unwrap();
            assert!(matches!(url.scheme(), "http" | "https") && !url.authority().contains('@'));
            assert!(!link.contains([' ', '<', '>', '"']), "{link} can end its own markup");
        }
    }
    notes.changelog().iter().for_each(|item| assert_printable(item));
    for line in notes.text().lines() {
        assert_printable(line);
        let first = line.split_whitespace().next().unwrap_or_default();
        assert!(!first.contains(':') && !first.starts_with("--"), "{line:?} can forge a trailer");
    }
}

/// A package. Random changes seldom pass a checksum, so an input that is no ar archive is taken as
/// the control file of a sound package.
pub fn deb(input: &[u8]) {
    const MAX_READ: u64 = 16 << 20;
    let file = tempfile::NamedTempFile::new().unwrap();
    let package = if input.starts_with(b"!<") { input.to_vec() } else { package_with(input) };
    std::fs::write(&file, &package).unwrap();
    let refused = |error: anyhow::Error| {
        let text = format!("{error:#}");
        assert!(text.contains(file.path().to_str().unwrap()), "a refusal names the file: {text}");
        assert_printable(&text);
    };
    let deb = match Deb::open(file.path()) {
        Ok(deb) => deb,
        Err(error) => return refused(error),
    };
    for word in [&deb.name, &deb.architecture, &deb.version.without_epoch()] {
        let plain = |c: char| c.is_ascii_alphanumeric() || "+-.~:".contains(c);
        assert!(word.starts_with(char::is_alphanumeric), "{word:?} is no safe file name");
        assert!(word.chars().all(plain), "{word:?} is no safe file name");
    }
    assert_eq!(deb.version.to_string().parse().as_ref(), Ok(&deb.version));
    let usual: Version = "1.0-1".parse().unwrap();
    assert_eq!(deb.version.cmp(&usual), usual.cmp(&deb.version).reverse());
    let index = Paragraph::parse_all(&format!("{0}\n{0}", deb.control)).unwrap();
    assert_eq!(index, [deb.control.clone(), deb.control.clone()], "it stays one index entry");

    let (mut total, mut short) = (0, false);
    let walked = deb.walk(|entry| {
        total = entry.size().saturating_add(total + 512);
        anyhow::ensure!(total <= MAX_READ, "enough");
        short |= io::copy(&mut entry.by_ref(), &mut io::sink())? != entry.size();
        Ok(())
    });
    match walked {
        Ok(()) => assert!(!short, "a file that ends early is refused"),
        Err(error) if total <= MAX_READ => refused(error),
        Err(_) => {}
    }
    // The last byte may be padding.
    file.as_file().set_len(package.len() as u64 - 2).unwrap();
    assert!(Deb::open(file.path()).is_err(), "a truncated package is refused");
}

fn package_with(control: &[u8]) -> Vec<u8> {
    let mut header = tar::Header::new_gnu();
    header.set_size(control.len() as u64);
    let mut tar = tar::Builder::new(Vec::new());
    tar.append_data(&mut header, "control", control).unwrap();
    let tar: &[u8] = &tar.into_inner().unwrap();
    let mut ar = ar::Builder::new(Vec::new());
    for (name, data) in [("debian-binary", &b"2.0\n"[..]), ("control.tar", tar), ("data.tar", tar)]
    {
        ar.append(&ar::Header::new(name.into(), data.len() as u64), data).unwrap();
    }
    ar.into_inner().unwrap()
}

/// The symbols file of an earlier release, or a shlibs file.
pub fn symbols(input: &[u8]) {
    debwright_deb::Baseline::assert_symbols_carry_over(&String::from_utf8_lossy(input));
}

/// One line that cannot steer a terminal or forge a line in a log.
fn assert_printable(text: &str) {
    assert!(!text.contains(char::is_control), "{text:?}");
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::seq::SliceRandom;
    use rand::{Rng, SeedableRng};

    use super::*;

    /// Each seed as it is, then with bytes changed, dropped, and brought in from other seeds.
    fn holds_around_the_seeds(target: &str, check: fn(&[u8])) {
        let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/seeds").join(target);
        let files = walkdir::WalkDir::new(directory).min_depth(1).sort_by_file_name().into_iter();
        let mut seeds: Vec<_> = files.map(|f| std::fs::read(f.unwrap().path()).unwrap()).collect();
        if target == "deb" {
            seeds.push(package_with(&seeds[0]));
        }
        let mut random = StdRng::seed_from_u64(1917);
        for round in 0..1500 {
            let mut input = seeds[round % seeds.len()].clone();
            for _ in 0..if round < seeds.len() { 0 } else { random.gen_range(1..4) } {
                let at = random.gen_range(0..=input.len());
                let end = input.len().min(at + random.gen_range(0..4));
                let donor = seeds.choose(&mut random).unwrap();
                let piece = donor.iter().skip(random.gen_range(0..donor.len()));
                let new: Vec<u8> = if random.r#gen() {
                    (at..end).map(|_| random.r#gen()).collect()
                } else {
                    piece.take(random.gen_range(0..24)).copied().collect()
                };
                input.splice(at..end, new);
            }
            let held = std::panic::catch_unwind(|| check(&input)).is_ok();
            assert!(held, "the input was b\"{}\"", input.escape_ascii());
        }
    }

    #[test]
    fn a_header_is_refused_or_changes_only_in_its_number() {
        holds_around_the_seeds("header", header);
    }

    #[test]
    fn a_schedule_is_refused_or_fires_at_the_same_times_whenever_it_is_asked() {
        holds_around_the_seeds("schedule", schedule);
    }

    #[test]
    fn any_commit_message_gives_bounded_notes_that_forge_nothing() {
        holds_around_the_seeds("message", message);
    }

    #[test]
    fn a_package_is_refused_or_is_whole_and_safe_to_index() {
        holds_around_the_seeds("deb", deb);
    }

    #[test]
    fn any_earlier_symbols_file_leads_to_a_sound_new_one() {
        holds_around_the_seeds("symbols", symbols);
    }
}
