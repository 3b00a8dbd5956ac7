//! Tests of which endpoints get an event, when deliveries are retried, and how messages are cut.

use std::time::Duration;

use debwright_base::error::Hints;
use debwright_model::notes::{Commit, Notes, Settings};
use debwright_model::{AbiChange, Artifact, ArtifactKind, BuildChange, Channel, Step};
use serde_json::Value;

use super::attempt::{Retry, Undelivered};
use super::event::read_stored;
use super::*;
use crate::journal::outbox::DeliveryState;

const ENDPOINTS: &str = r#"
state_dir = "state"
webhook = [
    { name = "machine", url = { env = "NEVER_SET" } },
    { name = "people", url = { env = "NEVER_SET" }, format = "slack" },
]"#;

struct Outbox {
    config: Config,
    journal: Journal,
    _directory: tempfile::TempDir,
}

impl Outbox {
    fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        std::fs::write(directory.path().join("config.toml"), ENDPOINTS).unwrap();
        let config = Config::load(&directory.path().join("config.toml")).unwrap();
        Self { journal: Journal::open(&config.state).unwrap(), config, _directory: directory }
    }

    fn record(&self, kind: EventType, report: &Report, time: &str) {
        record_at(&self.journal, &self.config, kind, report, at(time)).unwrap();
    }

    /// Returns the bodies of the events that are queued for the endpoint.
    fn queued(&self, endpoint: &str) -> Vec<Value> {
        let deliveries = self.journal.recent_deliveries(0).unwrap();
        deliveries
            .iter()
            .filter(|delivery| delivery.endpoint == endpoint)
            .map(|delivery| self.journal.event_body(delivery).unwrap().parse().unwrap())
            .collect()
    }

    /// Returns the times of the queued events, in the form that [`at`] parses.
    fn times(&self, endpoint: &str) -> Vec<String> {
        let time = |event: &Value| event["timestamp"].as_str().unwrap()[8..16].to_owned();
        self.queued(endpoint).iter().map(time).collect()
    }
}

/// Parses a day of June 2025 and a time, such as `01T03:00`.
fn at(time: &str) -> Timestamp {
    format!("2025-06-{time}Z").parse().unwrap()
}

fn new_run() -> debwright_model::Run {
    debwright_model::Run::new(&ProjectName::default(), Kind::Release, &Channel::default())
}

fn report() -> Report {
    let mut report = Report::new(new_run(), Vec::new());
    report.build = Some(BuildChange { old: 7, new: 8 });
    report.version = Some("1.0.0+8-1".parse().unwrap());
    report
}

fn failed(log: &[&str]) -> Report {
    let log_tail = log.iter().map(|line| line.to_string()).collect();
    let message = "`make` exited with status 2".to_owned();
    let failure = Failure {
        hints: Hints::default(),
        step: Step::Build,
        message,
        command: None,
        log_tail,
        first_error: Vec::new(),
        transient: false,
    };
    Report { outcome: Outcome::Failed, error: Some(failure), ..report() }
}

#[test]
fn people_get_the_same_failure_once_a_day_and_programs_every_time() {
    let outbox = Outbox::new();
    for (time, error) in [
        ("01T03:00", "a.c:1: error: no size"),
        ("01T03:05", "a.c:9: error: no size"),
        ("01T04:00", "a.c:9: error: no colour"),
        ("01T23:30", "a.c:9: error: no size"),
        ("02T02:59", "a.c:9: error: no size"),
    ] {
        outbox.record(EventType::Failed, &failed(&[&format!("at {time}"), error]), time);
    }
    assert_eq!(outbox.times("people"), ["01T03:00", "01T04:00", "02T02:59"]);
    assert_eq!(outbox.queued("machine").len(), 5);
}

#[test]
fn a_recovery_is_reported_once_and_the_next_failure_is_reported_again() {
    let outbox = Outbox::new();
    outbox.record(EventType::Skipped, &report(), "01T01:00");
    outbox.record(EventType::Failed, &failed(&[]), "01T02:00");
    outbox.record(EventType::Started, &report(), "01T03:00");
    outbox.record(EventType::Skipped, &report(), "01T04:00");
    outbox.record(EventType::Succeeded, &report(), "01T05:00");
    outbox.record(EventType::Failed, &failed(&[]), "01T06:00");
    assert_eq!(outbox.times("people"), ["01T02:00", "01T04:00", "01T05:00", "01T06:00"]);
    let recovered = |event: &Value| event["data"]["recovered"] == true;
    let flags: Vec<_> = outbox.queued("people").iter().map(recovered).collect();
    assert_eq!(flags, [false, true, false, false]);
}

#[test]
fn each_expiring_key_is_reported_once_a_day_and_missed_runs_are_reported() {
    let outbox = Outbox::new();
    let Outbox { journal, config, .. } = &outbox;
    for (key, time) in [("A", "01T03:00"), ("B", "01T03:01"), ("A", "02T02:00"), ("A", "02T03:00")]
    {
        record_key_expiring(journal, config, key, at("02T00:00"), at(time)).unwrap();
    }
    assert_eq!(outbox.times("machine"), ["01T03:00", "01T03:01", "02T03:00"]);
    record_missed(journal, config, &report().line(), at("01T03:00"), at("03T03:00"), 3).unwrap();

    let text = |event: &Value| chat::slack(&read_stored(&event.to_string()).ok().unwrap());
    let texts: Vec<_> = outbox.queued("people").iter().map(text).collect();
    assert!(texts[0].contains("key expires at 2025-06-02 00:00 UTC"), "{texts:?}");
    assert!(texts[2].contains("key expired at"), "{texts:?}");
    assert!(texts[3].contains("library missed 3 scheduled releases"), "{texts:?}");
}

#[test]
fn an_event_is_undone_with_its_step_and_outlives_pruning_while_it_waits() {
    let outbox = Outbox::new();
    let journal = &outbox.journal;
    let mut report = report();
    let run = journal.save(&mut new_run()).unwrap();
    report.run = Some(run);
    let step = journal.transaction(|| -> Result<()> {
        record(journal, &outbox.config, EventType::Started, &report)?;
        anyhow::bail!("the step cannot be saved")
    });
    assert!(step.is_err() && journal.deliveries(run).unwrap().is_empty());

    record(journal, &outbox.config, EventType::Started, &report).unwrap();
    let mut delivery = journal.deliveries(run).unwrap().remove(0);
    journal.prune_events(run).unwrap();
    assert!(journal.event_body(&delivery).unwrap().contains("release.started"));
    assert_eq!(journal.outbox_summary().unwrap().oldest_waiting, Some(delivery.created_at));

    queue::record_attempt(&mut delivery, Ok(()), now());
    journal.update_delivery(&delivery).unwrap();
    journal.prune_events(run).unwrap();
    assert!(journal.event_body(&delivery).is_err());
    assert_eq!(journal.outbox_summary().unwrap().waiting, 0);
}

#[test]
fn attempts_back_off_to_hourly_and_end_after_three_days() {
    for retry in [Retry::Later, Retry::After(Duration::ZERO)] {
        let outbox = Outbox::new();
        outbox.record(EventType::Started, &report(), "01T00:00");
        let mut delivery = outbox.journal.queue_heads().unwrap().remove(0);
        let mut time = delivery.created_at;
        let mut gaps = Vec::new();
        while delivery.state == DeliveryState::Waiting {
            queue::record_attempt(&mut delivery, Err(Undelivered::new(retry, "down")), time);
            assert!(queue::until_due(&delivery, time - Duration::from_secs(1)).is_zero());
            let gap = queue::until_due(&delivery, time);
            gaps.push(gap.as_secs());
            time += gap;
        }
        assert!(
            gaps[0] <= 6 && gaps[..6].is_sorted() && (3600..4400).contains(&gaps[9]),
            "{gaps:?}"
        );
        assert_eq!(delivery.state, DeliveryState::GivenUp);
        assert!((at("04T00:00")..at("04T01:15")).contains(&time), "{time}");
    }
}

#[test]
fn deliveries_to_a_removed_endpoint_are_given_up_only_when_old() {
    let outbox = Outbox::new();
    outbox.record(EventType::Started, &report(), "01T00:00");
    record(&outbox.journal, &outbox.config, EventType::Bumped, &report()).unwrap();
    queue::expire_orphans(&outbox.journal, &Endpoint::all(&outbox.config)).unwrap();
    assert_eq!(outbox.journal.outbox_summary().unwrap().waiting, 2);
    queue::expire_orphans(&outbox.journal, &[]).unwrap();
    let summary = outbox.journal.outbox_summary().unwrap();
    assert_eq!((summary.waiting, summary.given_up), (1, 1));
}

fn event(kind: EventType, report: Report, messages: impl Iterator<Item = String>) -> Event {
    let commits = messages.map(|message| Commit {
        id: "0".repeat(40),
        author: "Developer".to_owned(),
        message: message.into_bytes(),
        files: Vec::new(),
        more_files: 0,
    });
    let notes = Some(Notes::new(commits, 0, &Settings::default()));
    let url = Some("https://releases.example.com/runs/1".to_owned());
    let run = Run { report: Report { run: Some(1), ..report }, notes, url, recovered: true };
    Event { kind, timestamp: now(), data: Data::Run(Box::new(run)) }
}

#[test]
fn the_largest_events_fit_every_destination_and_keep_version_outcome_and_link() {
    let long = "😀<&*\"\u{1}".repeat(500);
    let many = vec![long.clone(); 300];
    let mut failure = failed(&[&[long.as_str(); 300][..], &["the last line"]].concat());
    failure.error.as_mut().unwrap().message = long.clone();
    let abi = AbiChange { added: many.clone(), changed: Some(long.clone()), ..Default::default() };

    let package = Artifact {
        kind: ArtifactKind::Binary,
        name: String::new(),
        architecture: String::new(),
        path: "a.deb".into(),
        sha256: String::new(),
        size: 1,
        version: None,
        distribution: None,
    };

    for (kind, report, outcome) in [
        (EventType::Succeeded, report(), "released to nightly"),
        (EventType::Failed, failure, "failed at the build step"),
    ] {
        let abi = vec![abi.clone(); 2];
        let packages = vec![package.clone(); 100];
        let report = Report { warnings: many.clone(), abi, packages, ..report };
        let body = event(kind, report, (0..400).map(|n| format!("A1-{n} {long}"))).body().unwrap();
        assert!(body.len() < 256 << 10);
        let data = &body.parse::<Value>().unwrap()["data"];
        let total = |object: &Value, list: &str| {
            object[list].as_array().unwrap().len() as u64
                + object[format!("more_{list}")].as_u64().unwrap()
        };
        assert_eq!((total(&data["notes"], "changes"), total(&data["abi"][0], "added")), (400, 300));
        assert_eq!(body.contains("the last line"), kind == EventType::Failed);

        let stored = read_stored(&body).ok().unwrap();
        let field = |json: String, name: &str| {
            json.parse::<Value>().unwrap()[name].as_str().unwrap().to_owned()
        };
        for (text, limit) in [
            (field(chat::slack(&stored), "text"), 4000),
            (field(chat::discord(&stored), "content"), 2000),
            (chat::teams(&stored), 14_000),
        ] {
            assert!(text.encode_utf16().count() <= limit, "{text}");
            assert!(text.contains(&format!("library 1.0.0+8-1 {outcome}")), "{text}");
            assert!(text.contains("https://releases.example.com/runs/1"), "{text}");
        }
    }
}

#[test]
fn a_discord_message_is_cut_exactly_when_it_would_pass_2000_characters() {
    let with_last_summary_of = |length: usize| {
        let messages = (0..7).map(|n| n.to_string().repeat(250)).chain(["x".repeat(length)]);
        let json = chat::discord(&event(EventType::Succeeded, report(), messages));
        json.parse::<Value>().unwrap()["content"].as_str().unwrap().to_owned()
    };
    let fitting = 1 + 2000 - with_last_summary_of(1).chars().count();
    assert_eq!(with_last_summary_of(fitting).chars().count(), 2000);
    let cut = with_last_summary_of(fitting + 1);
    assert!(cut.chars().count() <= 2000 && cut.contains("And 1 more change."), "{cut}");
    assert!(cut.starts_with("**library 1.0.0+8-1 released to nightly**"), "{cut}");
}

#[test]
fn markup_in_commits_and_logs_stays_text() {
    let message = "*bold* _it_ `code` [a](https://example.com) hsa_init <!here> @all".to_owned();
    let released = event(EventType::Succeeded, report(), [message].into_iter());
    let shown = |json: String, field: &str| {
        json.parse::<Value>().unwrap()[field].as_str().unwrap().replace('\u{200b}', "¦")
    };
    let slack = shown(chat::slack(&released), "text");
    let expected = "• ∗bold* ˍit_ 'code' [a]¦(https://example.com) hsa_init &lt;!here&gt; @¦all\n";
    assert!(slack.contains(expected), "{slack}");
    let discord = shown(chat::discord(&released), "content");
    let expected =
        r"• \*bold\* \_it\_ \`code\` \[a\](https://example.com) hsa\_init \<!here\> @¦all";
    assert!(discord.contains(expected), "{discord}");

    let broken = event(EventType::Failed, failed(&["``` <@1> @everyone"]), std::iter::empty());
    for text in [shown(chat::slack(&broken), "text"), shown(chat::discord(&broken), "content")] {
        assert_eq!(text.matches("```").count(), 2, "{text}");
        assert!(!text.contains("<@1") && !text.contains("@everyone"), "{text}");
    }
}
