//! Properties that debwright's own parsers must have for any input.
//!
//! Each public function checks one parser, and panics if a property is violated. `fuzz/run` calls
//! the functions with a fuzzer. The tests below call them with deterministic mutations of the
//! fuzzer's seed inputs.

#![allow(clippy::disallowed_types, reason = "it fuzzes Debian's parsers")]

use std::io::{self, Read};
use std::path::Path;
use std::sync::LazyLock;

use debwright_base::stop::Stop;
use debwright_deb::Baseline;
use debwright_deb::format::{Deb, Paragraph};
use debwright_git::LocalClone;
use debwright_model::config::verify::Names;
use debwright_model::notes::{Commit, Notes, Settings};
use debwright_model::schedule::{CronLine, Zone};
use debwright_model::version::Version;
use debwright_model::version::header::{MAX_NUMBER, VersionFile};
use debwright_payload::abi::compare::{
    Release, ReportLimits, Rules, ShippedHeaders, compare, report,
};
use debwright_payload::abi::dwarf::{Sections, read_library};
use debwright_payload::abi::{Description, Headers};
use debwright_payload::elf::Elf;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

/// Checks the parsers of `init`. The input is used as each of the files that `init` reads.
pub fn init(input: &[u8]) {
    const FILES: &str = "CMakeLists.txt meson.build meson_options.txt configure.ac Makefile \
        README.md version.h lib.pc.in debian/control debian/rules debian/changelog";
    let directory = tempfile::tempdir().expect("a temporary directory");
    std::fs::create_dir(directory.path().join("debian")).expect("a writable directory");
    for file in FILES.split(' ') {
        std::fs::write(directory.path().join(file), input).expect("a writable directory");
    }
    let clone = LocalClone {
        top: directory.path().to_owned(),
        origin: None,
        branch: None,
        user: None,
        files: FILES.split(' ').map(Into::into).collect(),
        tags: String::from_utf8_lossy(input).lines().take(20).map(String::from).collect(),
        is_shallow: false,
    };
    for error in crate::init::parse_all(&clone).into_iter().filter_map(Result::err) {
        let message = format!("{error:#}");
        assert!(FILES.split(' ').any(|file| message.contains(file)), "a refusal names the file");
    }
}

/// Checks reading and bumping a header. The input is a header that may define `N` and `M`.
pub fn header(input: &[u8]) {
    fn file(bytes: &[u8]) -> VersionFile<'_> {
        VersionFile { path: Path::new("v.h"), bytes }
    }
    let old = match file(input).read("N") {
        Ok(old) => old,
        Err(error) => {
            assert!(error.to_string().contains("v.h"), "a refusal names the file");
            assert_printable(&error.to_string());
            assert!(file(input).with("N", 1).is_err(), "an unreadable header is not written");
            return;
        }
    };
    assert!(old <= MAX_NUMBER);

    let without_digits = |bytes: &[u8]| -> Vec<u8> {
        bytes.iter().copied().filter(|byte| !byte.is_ascii_digit() && *byte != 0).collect()
    };
    let other = file(input).read("M").ok();
    let masked = file(input).masked(&["N"]);
    for new in [old + 1, 100] {
        match file(input).with("N", new) {
            Ok(bumped) => {
                assert_eq!(file(&bumped).read("N").ok(), Some(new), "the new number reads back");
                assert_eq!(file(&bumped).read("M").ok(), other, "other numbers stay");
                assert_eq!(without_digits(&bumped), without_digits(input), "only digits change");
                assert_eq!(file(&bumped).masked(&["N"]), masked, "masking hides the bump");
            }
            Err(error) => assert!(new > old.max(100) && error.to_string().contains("overflow")),
        }
    }
}

/// Checks parsing and evaluating a schedule.
///
/// The input is a crontab line, followed by a newline and bytes that select the zone and the time.
pub fn schedule(input: &[u8]) {
    /// Zones whose clocks change at night, at midnight, by half an hour, by two hours and by a day.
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
    let line: CronLine = match text.parse() {
        Ok(line) => line,
        Err(reason) => return assert_printable(&reason),
    };
    assert_eq!(line.to_string().parse().as_ref(), Ok(&line), "the displayed line parses again");

    let name = ZONES[usize::from(choice(0)) % ZONES.len()];
    let zone: Zone = name.parse().unwrap();
    let rules = TimeZone::get(name).unwrap();
    // Start within a few hours of a clock change.
    let season = Timestamp::from_second(1_200_000_000 + i64::from(choice(1)) * 8_000_000).unwrap();
    let change = rules.following(season).next().map_or(season, |change| change.timestamp());
    let mut after = change + SignedDuration::from_secs(i64::from(choice(2).cast_signed()) * 90);
    assert!(line.next_after(&Zone::default(), after).is_some(), "a valid line has a next run");

    let next = |after| line.next_after(&zone, after).map(|scheduled_at| scheduled_at.timestamp());
    for _ in 0..2 {
        let Some(scheduled_at) = next(after) else { return };
        assert!(scheduled_at > after, "each run is later than the previous one");
        assert_eq!(scheduled_at.as_nanosecond() % 60_000_000_000, 0, "runs start on the minute");
        let halfway = after + scheduled_at.duration_since(after) / 2;
        for restart in [halfway, scheduled_at - SignedDuration::from_nanos(1)] {
            assert_eq!(next(restart), Some(scheduled_at), "a restart at {restart} moves no run");
        }
        after = scheduled_at;
    }
}

/// Checks the release notes. The input is a list of commit messages, separated by NUL bytes.
pub fn message(input: &[u8]) {
    static CONFIG: LazyLock<Settings> = LazyLock::new(|| {
        let links = r##"
            [ticket_urls]
            GPU = "https://example.com/GPU-{number}"
            "#" = "https://example.com/{number}"
        "##;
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
    assert!((1..=commits().count()).contains(&notes.count()), "only duplicates are dropped");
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

    for item in notes.changelog() {
        assert_printable(&item);
    }
    for line in notes.text().lines() {
        assert_printable(line);
        let first = line.split_whitespace().next().unwrap_or_default();
        assert!(!first.contains(':') && !first.starts_with("--"), "{line:?} can forge a trailer");
    }
}

/// Checks reading a package.
///
/// Random mutations seldom pass a checksum. So an input that is not an ar archive is used as the
/// control file of an otherwise valid package.
pub fn deb(input: &[u8]) {
    const MAX_READ: u64 = 16 << 20;
    let file = tempfile::NamedTempFile::new().unwrap();
    let package = if input.starts_with(b"!<") { input.to_vec() } else { package_with(input) };
    std::fs::write(&file, &package).unwrap();
    let assert_clear_error = |error: anyhow::Error| {
        let text = format!("{error:#}");
        assert!(text.contains(file.path().to_str().unwrap()), "a refusal names the file: {text}");
        assert_printable(&text);
    };
    let deb = match Deb::open(file.path()) {
        Ok(deb) => deb,
        Err(error) => return assert_clear_error(error),
    };

    for word in [&deb.name, &deb.architecture, &deb.version.without_epoch()] {
        let plain = |c: char| c.is_ascii_alphanumeric() || "+-.~:".contains(c);
        assert!(word.starts_with(char::is_alphanumeric), "{word:?} is not a safe file name");
        assert!(word.chars().all(plain), "{word:?} is not a safe file name");
    }
    assert_eq!(deb.version.to_string().parse().as_ref(), Ok(&deb.version));
    let usual: Version = "1.0-1".parse().unwrap();
    assert_eq!(deb.version.cmp(&usual), usual.cmp(&deb.version).reverse());
    let index = Paragraph::parse_all(&format!("{0}\n{0}", deb.control)).unwrap();
    assert_eq!(index, [deb.control.clone(), deb.control.clone()], "the control file is one entry");

    let mut total = 0;
    let mut has_short_file = false;
    let walked = deb.walk(|entry| {
        total = entry.size().saturating_add(total + 512);
        anyhow::ensure!(total <= MAX_READ, "the read limit is reached");
        has_short_file |= io::copy(&mut entry.by_ref(), &mut io::sink())? != entry.size();
        Ok(())
    });
    match walked {
        Ok(()) => assert!(!has_short_file, "a file that ends early is refused"),
        Err(error) if total <= MAX_READ => assert_clear_error(error),
        Err(_) => {}
    }

    // Cut off two bytes, because the last byte may be padding.
    file.as_file().set_len(package.len() as u64 - 2).unwrap();
    assert!(Deb::open(file.path()).is_err(), "a truncated package is refused");
}

/// Builds an uncompressed package with this control file.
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

/// Checks carrying symbols over. The input is an earlier release's symbols file, or a shlibs file.
pub fn symbols(input: &[u8]) {
    Baseline::assert_symbols_carry_over(&String::from_utf8_lossy(input));
}

/// Asserts that the text is a single line that cannot control a terminal or forge a line in a log.
fn assert_printable(text: &str) {
    assert!(!text.contains(char::is_control), "{text:?}");
}

/// Checks reading and comparing debug info. The input is a shared library. It is compared with a
/// copy of itself in which one byte differs, and its last three bytes say which and how.
pub fn dwarf(input: &[u8]) {
    let stop = Stop::default();
    let read = |bytes: &[u8]| {
        let elf = Elf::from_bytes(bytes).ok()??;
        let sections = Sections::parse(bytes, 1 << 20).ok()?;
        let corpus = read_library(&sections, None, &elf, &stop).ok()?;
        let description = Description::new([("lib".into(), corpus)].into(), Headers::default());
        Some((elf, description))
    };
    let [.., high, low, value] = *input else { return };
    let mut changed = input.to_vec();
    changed[usize::from(u16::from_be_bytes([high, low])) % input.len()] = value;
    let Some((old_elf, old)) = read(input) else { return };
    let old = Description::decode(&old.encode().expect("a description can be stored"))
        .expect("a stored description can be read");
    let Some((new_elf, new)) = read(&changed) else { return };

    let rules = Rules {
        ignore: &Names::default(),
        version_macros: &[],
        shipped: &ShippedHeaders::default(),
        architecture: old_elf.architecture,
    };
    let old_libraries = [("lib", &old_elf)].into();
    let new_libraries = [("lib", &new_elf)].into();
    let outcomes = compare(
        Release { description: &old, libraries: &old_libraries },
        Release { description: &new, libraries: &new_libraries },
        &rules,
        &stop,
    );
    let changes = &outcomes.expect("only a stop ends a comparison")["lib"].changes;
    assert_eq!(report(changes, ReportLimits::RECORD).is_empty(), changes.is_empty());
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::seq::SliceRandom;
    use rand::{Rng, SeedableRng};

    use super::*;

    /// Runs the check on each seed, and then on seeds with bytes that are changed, removed or
    /// copied from other seeds.
    fn check_mutated_seeds(target: &str, check: fn(&[u8])) {
        let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/seeds").join(target);
        let files = walkdir::WalkDir::new(directory).min_depth(1).sort_by_file_name().into_iter();
        let mut seeds: Vec<_> =
            files.map(|file| std::fs::read(file.unwrap().path()).unwrap()).collect();
        if target == "deb" {
            seeds.push(package_with(&seeds[0]));
        }
        let mut random = StdRng::seed_from_u64(1917);
        // Each round of `init` writes files and compiles many patterns.
        for round in 0..if target == "init" { 40 } else { 1500 } {
            let mut input = seeds[round % seeds.len()].clone();
            let mutations = if round < seeds.len() { 0 } else { random.gen_range(1..4) };
            for _ in 0..mutations {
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
            let passed = std::panic::catch_unwind(|| check(&input)).is_ok();
            assert!(passed, "the input was b\"{}\"", input.escape_ascii());
        }
    }

    #[test]
    fn a_header_is_refused_or_changes_only_in_its_number() {
        check_mutated_seeds("header", header);
    }

    #[test]
    fn build_files_are_read_or_refused_by_name() {
        check_mutated_seeds("init", init);
    }

    #[test]
    fn a_schedule_is_refused_or_gives_the_same_times_from_any_starting_point() {
        check_mutated_seeds("schedule", schedule);
    }

    #[test]
    fn any_commit_message_gives_bounded_notes_that_forge_nothing() {
        check_mutated_seeds("message", message);
    }

    #[test]
    fn a_package_is_refused_or_is_complete_and_safe_to_index() {
        check_mutated_seeds("deb", deb);
    }

    /// The bytes are changed in place, because moving them would only spoil the ELF headers.
    #[test]
    fn damaged_debug_info_is_refused_or_compared() {
        let directory = debwright_testing::TestDir::default();
        let seeds = concat!(env!("CARGO_MANIFEST_DIR"), "/fuzz/seeds/dwarf");
        directory.sh(&format!(
            "c++ -g -O1 -shared -fPIC -nostdlib -Wl,-N '{seeds}/types.cpp' -o lib.so"
        ));
        let library = std::fs::read(directory.path("lib.so")).unwrap();
        let mut random = StdRng::seed_from_u64(1917);
        for _ in 0..500 {
            let mut input = library.clone();
            for _ in 0..random.gen_range(0..4) {
                *input.choose_mut(&mut random).unwrap() = random.r#gen();
            }
            input.extend(random.r#gen::<[u8; 3]>());
            dwarf(&input);
        }
    }

    #[test]
    fn any_earlier_symbols_file_leads_to_a_valid_new_one() {
        check_mutated_seeds("symbols", symbols);
    }
}
