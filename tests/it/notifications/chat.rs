//! Slack, Discord and Teams, tested against servers that enforce each service's documented limits.

use serde_json::{Value, json};

use super::receiver::{Answer, Receiver, Request};
use super::{delivery_fields, library_with_endpoints, push_with_message, with_endpoints};

fn slack(request: &Request) -> Answer {
    match request.json()["text"].as_str().map(|text| text.chars().count()) {
        Some(1..=4000) => Answer::status(200, "ok"),
        _ => Answer::status(400, "invalid_payload"),
    }
}

fn discord(request: &Request) -> Answer {
    let body = request.json();
    if request.header("user-agent").is_empty() {
        return Answer::status(403, "");
    }
    match body["content"].as_str().map(|text| text.encode_utf16().count()) {
        Some(1..=2000) if request.target.ends_with("?wait=true") => {
            assert_eq!(body["allowed_mentions"], json!({ "parse": [] }));
            Answer::status(200, r#"{"id": "1"}"#)
        }
        _ => Answer::status(400, r#"{"code": 50035}"#),
    }
}

fn teams(request: &Request) -> Answer {
    let body = request.json();
    let attachment = &body["attachments"][0];
    let card = &attachment["content"];
    let is_valid = body["type"] == "message"
        && attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
        && card["type"] == "AdaptiveCard"
        && card["version"] == "1.4";
    if request.body.len() >= 28_000 {
        Answer::status(413, "")
    } else if is_valid {
        Answer::status(202, "")
    } else {
        Answer::status(400, "")
    }
}

/// Starts servers for Slack, Discord and Teams, and returns them with their `[[webhook]]` tables.
fn start_services() -> ([Receiver; 3], String) {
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

/// Returns the texts and links of each message that the service has accepted.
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
    let (services, tables) = start_services();
    let library = library_with_endpoints(&tables);
    for number in 0..45 {
        push_with_message(&library, format!("GPU-{number} - {}", "längere Zeile ".repeat(20)));
    }
    push_with_message(
        &library,
        "GPU-99 - \"Hi\" \\ \x1b[31m@everyone <!channel> <@1> <at>A</at>\nand more",
    );
    let result = library.json("release");

    let build = format!("{} → {}", result["build"]["old"], result["build"]["new"]);
    for service in &services {
        let [message] = &messages(service)[..] else { panic!("{:?}", service.requests()) };
        for fragment in [
            &format!("{} released", result["version"].as_str().unwrap()),
            &build,
            result["packages"][0]["name"].as_str().unwrap(),
            "GPU-99",
            "https://tickets.example.com/99",
            "\"Hi\" \\",
            "more changes.",
        ] {
            assert!(message.contains(fragment), "no {fragment:?} in {message}");
        }
        for forbidden in ["@everyone", "<!channel>", "<@1>", "<at>", "\x1b", "[31m"] {
            assert!(!message.contains(forbidden), "{forbidden:?} in {message}");
        }
    }
}

#[test]
fn a_repeated_failure_is_posted_once_with_its_step_and_log_and_the_recovery_is_posted() {
    let (services, tables) = start_services();
    let json_webhook = Receiver::start();
    let library = library_with_endpoints(&(tables + &json_webhook.table()));
    library.write(
        "lib/output",
        format!("{}the last line\n", ("日本語😀".repeat(40) + "\n").repeat(20)),
    );
    library.push("Break it", "echo 'cat output; exit 1' >>build.sh");
    library.run("release").exits(1).never_prints("gave up");
    library.run("release").exits(1);
    library.push("Fix it", "sed -i '$d' build.sh");
    library.run("release").ok();

    assert_eq!(json_webhook.types().iter().filter(|kind| *kind == "release.failed").count(), 2);
    for service in &services {
        let [failure, recovery] = &messages(service)[..] else {
            panic!("{:?}", service.requests())
        };
        for fragment in ["failed at the build step", "日本語😀", "…", "the last line"] {
            assert!(failure.contains(fragment), "no {fragment:?} in {failure}");
        }
        assert!(!failure.contains('\u{fffd}'), "{failure}");
        assert!(recovery.contains("Recovered"), "{recovery}");
    }
}

#[test]
fn a_promotion_and_a_rollback_name_the_channels_current_release() {
    let (services, tables) = start_services();
    let library = library_with_endpoints(&tables);
    library.release("");
    library.release("--force");
    library.run("promote 1918 --to stable").ok();
    library.run("rollback --channel nightly").ok();
    for service in &services {
        let [_, _, promoted, withdrawn] = &messages(service)[..] else {
            panic!("expected four messages")
        };
        assert!(promoted.contains("tiny 1.0.0+1918-1 promoted to stable"), "{promoted}");
        assert!(withdrawn.contains("tiny 1.0.0+1919-1 withdrawn from nightly"), "{withdrawn}");
        assert!(withdrawn.contains("is back at 1.0.0+1918-1"), "{withdrawn}");
    }
}

#[test]
fn each_service_accepts_the_test_message() {
    let (services, tables) = start_services();
    with_endpoints(&tables).run("notify test").ok();
    assert!(services.iter().all(|service| messages(service)[0].contains("Test message")));
}

#[test]
fn an_error_text_from_teams_is_retried_and_a_deleted_webhook_is_not() {
    let ([_slack, discord, teams], tables) = start_services();
    discord.answer(|_| Answer::status(404, r#"{"message": "Unknown Webhook"}"#));
    teams.answer(|_| Answer::status(200, "Message delivery failed with error 429"));
    let library = library_with_endpoints(&tables);
    library
        .run("release")
        .ok()
        .stderr_has("delivery failed with error")
        .stderr_has("Unknown Webhook");
    assert_eq!(delivery_fields(&library, "state"), ["delivered", "given_up", "waiting"]);

    teams.answer(|_| Answer::status(200, "1"));
    library.run("notify flush").ok();
    assert_eq!(delivery_fields(&library, "state"), ["delivered", "given_up", "delivered"]);
    assert_eq!(discord.requests().len(), 1);
}
