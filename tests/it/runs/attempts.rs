//! Each attempt at a run is on record.

use super::*;
use crate::support::wait_until;

#[test]
fn each_failing_night_shows_with_its_trigger_and_its_log_and_the_disk_levels_off() {
    let lib = library("");
    let loud = r#"run = ['yes "$(printf %999s x)" | head -n 5000; echo the end; false', "#;
    lib.edit("config.toml", "run = [", loud);
    let size = || lib.path("state/runs/1/log").metadata().unwrap().len();
    for _ in 0..5 {
        lib.run("release").exits(1);
        assert!(size() < 11 << 20, "{}", size());
    }
    lib.set("http", "listen = '127.0.0.1:0'\ntoken = 'dummy-api-token'");
    let _daemon = lib.daemon();
    lib.sh(r#"address=$(sed -n 's/.*listening on //p' daemon.err)
        curl -fsS --noproxy '*' -XPOST -H 'Authorization: Bearer dummy-api-token' $address/api/v1/projects/tiny/releases"#);
    wait_until("the last has failed", || lib.json("show 1")["attempts"][5]["outcome"] == "failed");

    let run = &lib.json("history")["runs"][0];
    let triggers =
        run["attempts"].as_array().unwrap().iter().map(|it| it["trigger"].as_str().unwrap());
    assert_eq!(Vec::from_iter(triggers), ["manual", "manual", "manual", "manual", "manual", "api"]);
    assert_eq!((&run["trigger"], &run["attempts"][0]["step"]), (&"api".into(), &"build".into()));
    assert_eq!(lib.run("history").ok().stdout.matches("failed").count(), 6);
    lib.run("logs 1 --attempt 2")
        .ok()
        .stdout_has("attempt 2 (manual)")
        .stdout_has("output is cut")
        .stdout_has("the end")
        .never_prints("attempt 3");
    assert!(lib.run("logs 1 --attempt 6").ok().stdout.len() > 5_000_000);
    lib.run("logs 1 --attempt 7").exits(2);
}

#[test]
fn an_attempt_that_was_killed_stays_on_record_as_interrupted() {
    let lib = library("");
    lib.kill_at("before-build");
    let report = lib.release("");
    let outcomes =
        report["attempts"].as_array().unwrap().iter().map(|it| it["outcome"].as_str().unwrap());
    assert_eq!(Vec::from_iter(outcomes), ["interrupted", "released"]);
}
