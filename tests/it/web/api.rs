//! The JSON API and the endpoint that triggers a release.

use super::{BEARER, RELEASES, Site, TOKEN};
use crate::support::library::Library;
use crate::support::wait_until;

#[test]
fn a_trigger_releases_and_the_api_returns_the_same_json_as_the_cli() {
    let site = Site::new();
    assert_eq!(site.post(RELEASES, &[BEARER], "").has_status(202).json()["status"], "queued");
    assert_eq!(site.wait_for_end(1)["version"], "1.0.0+1918-1");
    site.post(RELEASES, &[BEARER], "{}").has_status(202);
    site.wait_for_end(2);
    site.post(RELEASES, &[BEARER], r#"{"force": true}"#).has_status(202);
    site.wait_for_end(3);
    assert_eq!(site.runs(), ["api released", "api unchanged", "api released"]);

    for (path, command) in [
        ("projects", "status"),
        ("runs", "history"),
        ("runs/1", "show 1"),
        ("runs?project=tiny&limit=2", "history tiny -n 2"),
        ("runs?limit=2&before=2", "history -n 2 --before 2"),
    ] {
        assert_eq!(
            site.get(&format!("/api/v1/{path}"), &[]).has_status(200).json(),
            site.json(command)
        );
    }
    assert_eq!(site.get("/api/v1/runs?limit=2", &[]).json()["next_before"], 2);
    site.get("/runs?limit=2", &[]).body_has("runs?limit=2&amp;before=2").body_lacks("Run 1");
}

#[test]
fn an_invalid_request_gets_an_error_object_and_starts_nothing() {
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
        let error = reply.has_status(status).json();
        assert!(error["error"]["message"].as_str().unwrap().contains(problem), "{error}");
    }
    assert!(site.runs().is_empty());
}

#[test]
fn an_idempotency_key_counts_once_even_after_a_restart() {
    let mut site = Site::new();
    let headers = [BEARER, ("idempotency-key", "job-7")];
    let force = r#"{"force": true}"#;
    site.post(RELEASES, &headers, force).has_status(202).body_has("queued");
    site.post(RELEASES, &headers, force).has_status(202).body_has("duplicate");
    site.wait_for_end(1);
    site.restart();
    site.post(RELEASES, &headers, force).has_status(202).body_has("duplicate");
    site.post(RELEASES, &headers, "").has_status(422);

    // A forced release that was wrongly queued would run before this request, or merge with it.
    site.post(RELEASES, &[BEARER], "").has_status(202);
    site.wait_for_end(2);
    assert_eq!(site.runs(), ["api released", "api unchanged"]);
}

#[test]
fn a_queued_request_survives_a_restart() {
    let mut site = Site::new();
    site.block_builds();
    site.reload();
    site.post(RELEASES, &[BEARER], "").has_status(202);
    site.wait_for_log(1, "the build is blocked", 1);
    site.post(RELEASES, &[BEARER], r#"{"force": true}"#).has_status(202);
    site.restart();
    site.unblock_builds();
    site.wait_for_end(2);
    assert_eq!(site.bumps(), ["1.0.0+1918-1", "1.0.0+1919-1"]);
}

#[test]
fn a_request_gets_its_own_plan_while_an_earlier_run_waits_for_a_retry() {
    let library = Library::new();
    library.set("apt", "after_publish = 'cat online'");
    let site = Site::start(library, &format!("token = '{TOKEN}'\npublic = true"));
    site.post(RELEASES, &[BEARER], "").has_status(202);
    assert_eq!(site.wait_for_end(1)["error"]["step"], "sync");
    let commit = site.change();
    site.write("online", "");
    site.post(RELEASES, &[BEARER], "").has_status(202);
    assert_eq!(site.wait_for_end(2)["source_commit"], commit);
    assert_eq!(site.runs(), ["api released", "api released"]);
}

#[test]
fn a_request_behind_a_permanent_failure_is_served_after_that_run_is_finished_by_hand() {
    let site = Site::new();
    site.hook("update", "case $1 in refs/tags/*) exit 1; esac");
    site.run("release").exits(1);
    let commit = site.change();
    site.post(RELEASES, &[BEARER], "").has_status(202);
    wait_until("the request has failed", || {
        site.json("show 1")["attempts"][1]["outcome"] == "failed"
    });
    site.sh("rm lib.git/hooks/update");
    assert_eq!(site.release("")["run"], 1);
    assert_eq!(site.wait_for_end(2)["source_commit"], commit);
}
