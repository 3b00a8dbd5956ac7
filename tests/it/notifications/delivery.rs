//! The outbox, tested with real releases: order, retries, restarts and secrets.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use nix::sys::signal::Signal;
use serde_json::json;

use super::receiver::{Answer, Receiver};
use super::{delivery_fields, library_with_endpoints, push_with_message};
use crate::support::wait_until;

const RELEASE_EVENTS: [&str; 4] =
    ["release.started", "release.bumped", "release.packaged", "release.succeeded"];
const ONLY_SUCCESS: &str = "events = [\"release.succeeded\"]\n";

#[test]
fn a_release_sends_its_events_in_order_with_its_result_and_notes() {
    let receiver = Receiver::start();
    let library = library_with_endpoints(&receiver.table());
    push_with_message(&library, b"GPU-7 - Caf\xe9 \"quoted\" \\ \x1b[1mbold\n\nChange-Id: I1");
    let result = library.json("release");
    assert_eq!(receiver.types(), RELEASE_EVENTS);

    let data = &receiver.events()[3]["data"];
    for field in ["project", "run", "outcome", "build", "version", "commit", "tag", "packages"] {
        assert_eq!(data[field], result[field], "{field}");
    }
    let change = &data["notes"]["changes"][0];
    assert_eq!(change["summary"], "Café \"quoted\" \\ bold");
    assert_eq!(change["tickets"], json!([{"id": "GPU-7", "url": "https://tickets.example.com/7"}]));

    library.run("release").ok().never_prints("queued");
    assert_eq!(receiver.types()[4..], ["release.skipped"]);
    assert_eq!(delivery_fields(&library, "state"), ["delivered"; 5]);
}

#[test]
fn a_dead_endpoint_does_not_fail_the_release_and_later_gets_every_event_at_its_new_url() {
    let dead = Receiver::start();
    let alive = Receiver::start();
    let moved = Receiver::start();
    dead.answer(|_| Answer::Reset);
    let library =
        library_with_endpoints(&format!("{}name = \"team\"\n{}", dead.table(), alive.table()));
    library.run("release").ok().stderr_has("4 notifications still queued for team");
    assert_eq!(alive.types(), RELEASE_EVENTS);
    library.run("notify flush").exits(1).stdout_has("4 still waiting");
    library.run("notify list").ok().stdout_has("waiting");
    assert!(dead.requests().iter().all(|request| request.json()["type"] == RELEASE_EVENTS[0]));

    library.edit("config.toml", "name = \"team\"", "name = \"renamed\"");
    library.run("notify flush").exits(1).stderr_has("the config has no endpoint of this name");
    library.edit("config.toml", "name = \"renamed\"", "name = \"team\"");
    library.edit("config.toml", &dead.url(), &moved.url());
    // Several processes at once still send each event once.
    library.sh("for i in 1 2 3; do $DEBWRIGHT notify flush & done; wait");
    assert_eq!(moved.types(), RELEASE_EVENTS);
    assert_eq!(moved.requests()[0].header("webhook-id"), dead.requests()[0].header("webhook-id"));
}

#[test]
fn an_endpoint_that_hangs_delays_neither_the_release_nor_another_endpoint() {
    let hanging = Receiver::start();
    let alive = Receiver::start();
    hanging.answer(|_| Answer::Hang);
    let library =
        library_with_endpoints(&format!("{}timeout = \"10m\"\n{}", hanging.table(), alive.table()));
    let mut release = library.start("release", "release");
    alive.wait_for("release.succeeded");
    wait_until("the hanging endpoint gets a request", || hanging.requests().len() == 1);

    release.signal(Signal::SIGINT);
    assert_eq!(release.wait(), Some(0));
    hanging.answer(|_| Answer::status(204, ""));
    library.run("notify flush").ok();
    assert_eq!(hanging.types(), RELEASE_EVENTS);
}

#[test]
fn a_short_retry_after_is_waited_for_and_the_event_keeps_its_id() {
    let receiver = Receiver::start();
    let mut answers = vec![Answer::status(429, r#"{"retry_after": 0.376}"#)];
    receiver.answer(move |_| answers.pop().unwrap_or(Answer::status(200, "")));
    let library = library_with_endpoints(&(receiver.table() + ONLY_SUCCESS));
    library.run("release").ok().never_prints("queued");

    let [first, second] = &receiver.requests()[..] else { panic!("{:?}", receiver.requests()) };
    assert!(second.received_at - first.received_at >= Duration::from_millis(376));
    assert_eq!(first.header("webhook-id"), second.header("webhook-id"));
    assert_eq!(first.body, second.body);
}

#[test]
fn a_retry_after_also_applies_to_later_commands() {
    let receiver = Receiver::start();
    let retry_after =
        |value: String| Answer::Http(429, format!("Retry-After: {value}\r\n"), "".into());
    let in_an_hour = SystemTime::now() + Duration::from_secs(3600);
    receiver.answer(move |_| retry_after(httpdate::fmt_http_date(in_an_hour)));
    let library = library_with_endpoints(&(receiver.table() + ONLY_SUCCESS));
    library.run("release").ok().stderr_has("429");
    library.run("release").ok().stderr_has("still queued");
    assert_eq!(receiver.requests().len(), 1);

    receiver.answer(move |_| retry_after("2".to_owned()));
    library.run("notify flush").exits(1);
    receiver.answer(|_| Answer::status(200, ""));
    library.run("notify flush").ok().stdout_has("1 delivered");
    let [first, second, third] = &receiver.requests()[..] else {
        panic!("expected three requests")
    };
    assert!(third.received_at - second.received_at >= Duration::from_secs(2));
    assert_eq!(first.header("webhook-id"), third.header("webhook-id"));
}

#[test]
fn a_restarted_daemon_honours_an_earlier_retry_after_and_then_retries() {
    let receiver = Receiver::start();
    receiver.answer(|_| Answer::Http(429, "Retry-After: 3\r\n".into(), String::new()));
    let library = library_with_endpoints(&(receiver.table() + ONLY_SUCCESS));
    let daemon = library.daemon();
    library.release("");
    wait_until("the attempt is recorded", || delivery_fields(&library, "attempts")[0] != 0);
    drop(daemon);

    receiver.answer(|_| Answer::status(200, ""));
    let _daemon = library.daemon();
    receiver.wait_for("release.succeeded");
    let [first, .., last] = &receiver.requests()[..] else {
        panic!("expected two or more requests")
    };
    assert!(last.received_at - first.received_at >= Duration::from_secs(3));
    assert_eq!(first.header("webhook-id"), last.header("webhook-id"));
}

#[test]
fn an_unreadable_url_fails_check_but_not_the_release_and_no_event_is_lost() {
    let receiver = Receiver::start();
    let library = library_with_endpoints("[[webhook]]\nurl = { file = \"hook.url\" }\n");
    let check = library.run("check").stdout_has("hook.url");
    assert_ne!(check.code, Some(0), "{check}");
    library.run("release").ok().stderr_has("hook.url");
    library.write("hook.url", receiver.url() + "\n");
    library.run("notify flush").ok();
    assert_eq!(receiver.types(), RELEASE_EVENTS);
}

#[test]
fn a_kill_before_the_delivery_is_recorded_repeats_the_event_with_the_same_id() {
    let receiver = Receiver::start();
    receiver.answer(|_| Answer::status(503, ""));
    let library = library_with_endpoints(&(receiver.table() + ONLY_SUCCESS));
    library.run("release").ok();

    receiver.answer(|_| Answer::status(200, ""));
    let killed = library.try_sh("DEBWRIGHT_KILL_AT=event-sent exec $DEBWRIGHT notify flush");
    assert_eq!(killed.code, None, "{killed}");
    library.run("notify flush").ok();
    assert_eq!(receiver.types(), ["release.succeeded"; 2]);
    let id = &delivery_fields(&library, "id")[0];
    assert!(receiver.requests().iter().all(|request| request.header("webhook-id") == id));
}

#[test]
fn a_rejected_event_is_reported_as_given_up_and_does_not_block_later_events() {
    let receiver = Receiver::start();
    receiver.answer(|request| {
        if request.json()["type"] == "release.bumped" {
            Answer::status(400, "bad\x1b[2J payload")
        } else {
            Answer::status(200, "")
        }
    });
    let library = library_with_endpoints(&receiver.table());
    library.run("release").ok().stderr_has("gave up sending release.bumped");
    assert_eq!(
        delivery_fields(&library, "state"),
        ["delivered", "given_up", "delivered", "delivered"]
    );
    library
        .run("notify list -n 0")
        .ok()
        .stdout_has("400 Bad Request: bad payload")
        .never_prints("started");
    library.run("status").stdout_has("given up");
}

#[test]
fn no_failure_reveals_the_token_or_the_password() {
    let receiver = Receiver::start();
    receiver.answer(|_| Answer::status(500, ""));
    let url =
        receiver.url().replace("//", "//bot:dummy-password@") + "/dummy-token?sig=dummy%2Fsig";
    let library =
        library_with_endpoints(&format!("[[webhook]]\nurl = \"{url}\"\ntimeout = \"60s\"\n"));
    library.run("release").ok().stderr_has("500").never_prints("dummy");
    assert_eq!(receiver.requests()[0].header("authorization"), "Basic Ym90OmR1bW15LXBhc3N3b3Jk");

    let body_with_secrets =
        "no route /hook/dummy-token, token dummy-token, sig dummy/sig, for dummy-password";
    for (answer, reason) in [
        (Answer::status(429, body_with_secrets), "429 Too Many Requests: no route ***"),
        (Answer::status(500, body_with_secrets), "500 Internal Server Error"),
        (Answer::Reset, "the request failed"),
        (Answer::Hang, "no answer within 1s"),
    ] {
        if matches!(answer, Answer::Hang) {
            library.edit("config.toml", "60s", "1s");
        }
        receiver.answer(move |_| answer.clone());
        library.run("notify flush").exits(1).stderr_has(reason).never_prints("dummy");
        library.run("notify list").ok().stdout_has(reason).never_prints("dummy");
        for view in ["status", "history", "show 1", "logs 1", "--json status", "--json show 1"] {
            library.run(view).ok().never_prints("dummy");
        }
        library.try_sh("grep -r dummy- state").exits(1);
    }
}

#[test]
fn discords_retry_after_is_in_milliseconds_unless_the_url_names_a_newer_api() {
    let receiver = Receiver::start();
    let rate_limited =
        Answer::Http(429, "Retry-After: 43323\r\n".into(), r#"{"retry_after": 43323}"#.into());
    receiver.answer(move |_| rate_limited.clone());
    let table = |path| receiver.table().replace("/hook", path) + "format = 'discord'\n";
    let paths = ["/api/webhooks/1/a", "/api/v6/webhooks/1/b", "/api/v10/webhooks/1/c"];
    let library = library_with_endpoints(&paths.map(table).concat());
    library.run("release").ok();
    let timestamps = |field| {
        let times = delivery_fields(&library, field).into_iter();
        times.map(|time| time.as_str().unwrap().parse::<Timestamp>().unwrap())
    };
    let waits = timestamps("next_attempt_at").zip(timestamps("last_attempt_at"));
    let waits: Vec<_> = waits.map(|(next, last)| next.duration_since(last).as_secs()).collect();
    assert_eq!(waits, [43, 43, 43323]);
}
