//! The JSON API and its trigger.

use super::{BEARER, RELEASES, Site, TOKEN};
use crate::support::library::Library;
use crate::support::wait_until;

#[test]
fn a_trigger_releases_and_the_api_tells_what_the_cli_tells() {
    let site = Site::new();
    assert_eq!(site.post(RELEASES, &[BEARER], "").is(202).json()["status"], "queued");
    assert_eq!(site.ended(1)["version"], "1.0.0+1918-1");
    site.post(RELEASES, &[BEARER], "{}").is(202);
    site.ended(2);
    site.post(RELEASES, &[BEARER], r#"{"force": true}"#).is(202);
    site.ended(3);
    assert_eq!(site.runs(), ["api released", "api unchanged", "api released"]);

    for (path, command) in [
        ("projects", "status"),
        ("runs", "history"),
        ("runs/1", "show 1"),
        ("runs?project=tiny&limit=2", "history tiny -n 2"),
        ("runs?limit=2&before=2", "history -n 2 --before 2"),
    ] {
        assert_eq!(site.get(&format!("/api/v1/{path}"), &[]).is(200).json(), site.json(command));
    }
    assert_eq!(site.get("/api/v1/runs?limit=2", &[]).json()["next_before"], 2);
    site.get("/runs?limit=2", &[]).body_has("runs?limit=2&amp;before=2").body_lacks("Run 1");
}

#[test]
fn a_wrong_call_gets_an_error_object_and_starts_nothing() {
    let site = Site::new();
    for (reply, status, problem) in [
        (site.get("/api/v1/runs/7", &[]), 404, "no run 7"),
        (site.get("/api/v1/runs/x", &[]), 404, "no run x"),
        (site.get("/api/v1/runs?project=other", &[]), 404, "no project"),
        (site.get("/api/v1/runs?limit=0", &[]), 400, "limit"),
        (site.get("/api/v1/runs?before=x", &[]), 400, "before"),
        (site.post("/api/v1/projects/other/releases", &[BEARER], ""), 404, "no project"),
        (site.post(RELEASES, &[BEARER], r#"{"dry_run": true}"#), 400, "dry_run"),
        (site.post(&format!("{RELEASES}?force=1"), &[BEARER], ""), 400, "does not accept a query"),
        (site.post(RELEASES, &[BEARER, ("idempotency-key", "")], ""), 400, "empty"),
    ] {
        let error = reply.is(status).json();
        assert!(error["error"]["message"].as_str().unwrap().contains(problem), "{error}");
    }
    assert!(site.runs().is_empty());
}

#[test]
fn an_idempotency_key_counts_once_even_after_a_restart() {
    let mut site = Site::new();
    let (headers, force) = ([BEARER, ("idempotency-key", "job-7")], r#"{"force": true}"#);
    site.post(RELEASES, &headers, force).is(202).body_has("queued");
    site.post(RELEASES, &headers, force).is(202).body_has("duplicate");
    site.ended(1);
    site.restart();
    site.post(RELEASES, &headers, force).is(202).body_has("duplicate");
    site.post(RELEASES, &headers, "").is(422);

    // A forced release that was wrongly queued would come before this one, or merge with it.
    site.post(RELEASES, &[BEARER], "").is(202);
    site.ended(2);
    assert_eq!(site.runs(), ["api released", "api unchanged"]);
}

#[test]
fn a_request_that_waited_survives_a_restart() {
    let mut site = Site::new();
    site.close_gate();
    site.reload();
    site.post(RELEASES, &[BEARER], "").is(202);
    site.wait_for_log(1, "waiting at the gate", 1);
    site.post(RELEASES, &[BEARER], r#"{"force": true}"#).is(202);
    site.restart();
    site.open_gate();
    site.ended(2);
    assert_eq!(site.bumps(), ["1.0.0+1918-1", "1.0.0+1919-1"]);
}

#[test]
fn a_request_that_arrives_while_an_earlier_run_waits_to_retry_gets_a_plan_of_its_own() {
    let library = Library::new();
    library.set("apt", "after_publish = 'cat online'");
    let site = Site::start(library, &format!("token = '{TOKEN}'\npublic = true"));
    site.post(RELEASES, &[BEARER], "").is(202);
    assert_eq!(site.ended(1)["error"]["step"], "sync");
    let commit = site.change();
    site.write("online", "");
    site.post(RELEASES, &[BEARER], "").is(202);
    assert_eq!(site.ended(2)["source_commit"], commit);
    assert_eq!(site.runs(), ["api released", "api released"]);
}

#[test]
fn a_request_behind_a_run_that_needs_a_person_is_served_once_they_have_finished_it() {
    let site = Site::new();
    site.hook("update", "case $1 in refs/tags/*) exit 1; esac");
    site.run("release").exits(1);
    let commit = site.change();
    site.post(RELEASES, &[BEARER], "").is(202);
    wait_until("the request has failed", || {
        site.json("show 1")["attempts"][1]["outcome"] == "failed"
    });
    site.sh("rm lib.git/hooks/update");
    assert_eq!(site.release("")["run"], 1);
    assert_eq!(site.ended(2)["source_commit"], commit);
}
