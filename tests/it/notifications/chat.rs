//! Slack, Discord and Teams, against servers that enforce each one's documented limits.

use serde_json::{Value, json};

use super::receiver::{Answer, Receiver, Request};
use super::{commit, listed, project, with_endpoints};

fn slack(request: &Request) -> Answer {
    match request.json()["text"].as_str().map(|text| text.chars().count()) {
        Some(1..=4000) => Answer::status(200, "ok"),
        _ => Answer::status(400, "invalid_payload"),
    }
}

fn discord(request: &Request) -> Answer {
    let body = request.json();
    match body["content"].as_str().map(|text| text.encode_utf16().count()) {
        _ if request.header("user-agent").is_empty() => Answer::status(403, ""),
        Some(1..=2000) if request.target.ends_with("?wait=true") => {
            assert_eq!(body["allowed_mentions"], json!({ "parse": [] }));
            Answer::status(200, r#"{"id": "1"}"#)
        }
        _ => Answer::status(400, r#"{"code": 50035}"#),
    }
}

fn teams(request: &Request) -> Answer {
    let body = request.json();
    let (attachment, card) = (&body["attachments"][0], &body["attachments"][0]["content"]);
    let valid = body["type"] == "message"
        && attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
        && (&card["type"], &card["version"]) == (&json!("AdaptiveCard"), &json!("1.4"));
    match request.body.len() {
        28_000.. => Answer::status(413, ""),
        _ => Answer::status(if valid { 202 } else { 400 }, ""),
    }
}

/// The three services, and their `[[webhook]]` tables.
fn services() -> ([Receiver; 3], String) {
    let mut tables = String::new();
    let rules =
        [("slack", slack as fn(&Request) -> Answer), ("discord", discord), ("teams", teams)];
    let receivers = rules.map(|(format, rule)| {
        let receiver = Receiver::start();
        receiver.answer(rule);
        tables += &format!("{}format = \"{format}\"\n", receiver.table());
        receiver
    });
    (receivers, tables)
}

/// The texts and links of each message that the service took.
fn messages(service: &Receiver) -> Vec<String> {
    fn texts(value: &Value) -> String {
        match value {
            Value::String(text) => format!("{text}\n"),
            Value::Array(items) => items.iter().map(texts).collect(),
            Value::Object(fields) => fields.values().map(texts).collect(),
            _ => String::new(),
        }
    }
    service.events().iter().map(texts).collect()
}

#[test]
fn a_release_shows_its_numbers_packages_and_changes_and_mentions_nobody() {
    let (services, tables) = services();
    let library = project(&tables);
    for number in 0..45 {
        commit(&library, format!("GPU-{number} - {}", "längere Zeile ".repeat(20)));
    }
    commit(&library, "GPU-99 - \"Hi\" \\ \x1b[31m@everyone <!channel> <@1> <at>A</at>\nand more");
    let result = library.json("release");

    let build = format!("{} → {}", result["build"]["old"], result["build"]["new"]);
    for service in &services {
        let [message] = &messages(service)[..] else { panic!("{:?}", service.requests()) };
        for part in [
            &format!("{} released", result["version"].as_str().unwrap()),
            &build,
            result["packages"][0]["name"].as_str().unwrap(),
            "GPU-99",
            "https://tickets.example.com/99",
            "\"Hi\" \\",
            "more changes.",
        ] {
            assert!(message.contains(part), "no {part:?} in {message}");
        }
        for danger in ["@everyone", "<!channel>", "<@1>", "<at>", "\x1b", "[31m"] {
            assert!(!message.contains(danger), "{danger:?} in {message}");
        }
    }
}

#[test]
fn a_failure_shows_its_step_and_log_once_and_the_recovery_says_so() {
    let ((services, tables), machine) = (services(), Receiver::start());
    let library = project(&(tables + &machine.table()));
    library.write(
        "lib/output",
        format!("{}the last line\n", ("日本語😀".repeat(40) + "\n").repeat(20)),
    );
    library.push("Break it", "echo 'cat output; exit 1' >>build.sh");
    library.run("release").exits(1).never_prints("gave up");
    library.run("release").exits(1);
    library.push("Mend it", "sed -i '$d' build.sh");
    library.run("release").ok();

    assert_eq!(machine.types().iter().filter(|kind| *kind == "release.failed").count(), 2);
    for service in &services {
        let [failure, recovery] = &messages(service)[..] else {
            panic!("{:?}", service.requests())
        };
        for part in ["failed at the build step", "日本語😀", "…", "the last line"] {
            assert!(failure.contains(part), "no {part:?} in {failure}");
        }
        assert!(!failure.contains('\u{fffd}') && recovery.contains("Recovered"), "{recovery}");
    }
}

#[test]
fn a_promotion_and_a_rollback_say_what_the_channel_offers() {
    let (services, tables) = services();
    let library = project(&tables);
    library.release("");
    library.release("--force");
    library.run("promote 1918 --to stable").ok();
    library.run("rollback --channel nightly").ok();
    for service in &services {
        let [_, _, promoted, withdrawn] = &messages(service)[..] else { panic!("not four") };
        assert!(promoted.contains("tiny 1.0.0+1918-1 promoted to stable"), "{promoted}");
        assert!(withdrawn.contains("tiny 1.0.0+1919-1 withdrawn from nightly"), "{withdrawn}");
        assert!(withdrawn.contains("offers 1.0.0+1918-1 again"), "{withdrawn}");
    }
}

#[test]
fn each_service_takes_the_test_message() {
    let (services, tables) = services();
    with_endpoints(&tables).run("notify test").ok();
    assert!(services.iter().all(|service| messages(service)[0].contains("Test message")));
}

#[test]
fn an_error_text_from_teams_is_no_delivery_and_a_deleted_webhook_is_not_asked_again() {
    let ([_slack, discord, teams], tables) = services();
    discord.answer(|_| Answer::status(404, r#"{"message": "Unknown Webhook"}"#));
    teams.answer(|_| Answer::status(200, "Message delivery failed with error 429"));
    let library = project(&tables);
    library
        .run("release")
        .ok()
        .stderr_has("delivery failed with error")
        .stderr_has("Unknown Webhook");
    assert_eq!(listed(&library, "state"), ["delivered", "given_up", "waiting"]);

    teams.answer(|_| Answer::status(200, "1"));
    library.run("notify flush").ok();
    assert_eq!(listed(&library, "state"), ["delivered", "given_up", "delivered"]);
    assert_eq!(discord.requests().len(), 1);
}
