//! The journal records each attempt at a run.

use itertools::Itertools;

use super::*;
use crate::support::wait_until;

#[test]
fn each_failed_attempt_is_shown_with_its_trigger_and_log_and_the_log_size_is_bounded() {
    let library = new_library("");
    let noisy_failure = r#"run = ['yes "$(printf %999s x)" | head -n 5000; echo the end; false', "#;
    library.edit("config.toml", "run = [", noisy_failure);
    let log_size = || library.path("state/runs/1/log").metadata().unwrap().len();
    for _ in 0..5 {
        library.run("release").exits(1);
        assert!(log_size() < 11 << 20, "{}", log_size());
    }

    library.set("http", "listen = '127.0.0.1:0'\ntoken = 'dummy-api-token'");
    let _daemon = library.daemon();
    library.sh(r#"address=$(sed -n 's/.*listening on //p' daemon.err)
        curl -fsS --noproxy '*' -XPOST -H 'Authorization: Bearer dummy-api-token' \
            $address/api/v1/projects/tiny/releases"#);
    wait_until("the last attempt has failed", || {
        library.json("show 1")["attempts"][5]["outcome"] == "failed"
    });

    let run = &library.json("history")["runs"][0];
    let triggers = run["attempts"]
        .as_array()
        .unwrap()
        .iter()
        .map(|attempt| attempt["trigger"].as_str().unwrap());
    assert_eq!(triggers.collect_vec(), ["manual", "manual", "manual", "manual", "manual", "api"]);
    assert_eq!(run["trigger"], "api");
    assert_eq!(run["attempts"][0]["step"], "build");
    assert_eq!(library.run("history").ok().stdout.matches("failed").count(), 6);
    library
        .run("logs 1 --attempt 2")
        .ok()
        .stdout_has("attempt 2 (manual)")
        .stdout_has("output is cut")
        .stdout_has("the end")
        .never_prints("attempt 3");
    assert!(library.run("logs 1 --attempt 6").ok().stdout.len() > 5_000_000);
    library.run("logs 1 --attempt 7").exits(2);
}

#[test]
fn a_killed_attempt_is_recorded_as_interrupted() {
    let library = new_library("");
    library.kill_at("before-build");
    let report = library.release("");
    let outcomes = report["attempts"]
        .as_array()
        .unwrap()
        .iter()
        .map(|attempt| attempt["outcome"].as_str().unwrap());
    assert_eq!(outcomes.collect_vec(), ["interrupted", "released"]);
}
