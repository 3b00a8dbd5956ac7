//! Operators: who may act, and what a stale or a forged request can do.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{BEARER, RELEASES, Reply, Site, TOKEN};
use crate::support::library::Library;
use crate::support::wait_until;

pub const ALICE: &str = "dummy-secret-of-alice";
pub const OPERATORS: &str =
    "operators.alice = 'dummy-secret-of-alice'\noperators.bob = 'dummy-secret-of-bob'";
const AS_ALICE: (&str, &str) = ("authorization", "Bearer dummy-secret-of-alice");
const ACTIONS: &str = "/api/v1/actions";
const PAUSE: &str = r#"{"action":"pause","project":"tiny"}"#;

impl Site {
    fn submit(&self, action: &Value) -> Reply {
        self.post(ACTIONS, &[AS_ALICE], &action.to_string())
    }

    fn preview(&self, action: Value) -> Value {
        self.post("/api/v1/actions/preview", &[AS_ALICE], &action.to_string())
            .has_status(200)
            .json()
    }

    /// Submits the action, waits until it has ended, and returns its record.
    #[track_caller]
    fn perform(&self, action: &Value) -> Value {
        let path = format!("{ACTIONS}/{}", self.submit(action).has_status(202).json()["id"]);
        wait_until("the action ends", || self.get(&path, &[AS_ALICE]).json()["state"] != "running");
        self.get(&path, &[AS_ALICE]).json()
    }

    /// Signs in, and returns the session cookie and the token that the session's forms carry.
    fn sign_in(&self, name: &str) -> (String, String) {
        let reply =
            self.post("/sign-in", &[], &format!("name={name}&secret=dummy-secret-of-{name}"));
        let cookie =
            reply.has_status(303).header("set-cookie").split(';').next().unwrap().to_owned();
        let page = self.get("/", &[("cookie", &cookie)]).has_status(200).text();
        (cookie, page.split_once("name=\"token\" value=\"").unwrap().1[..64].to_owned())
    }
}

#[test]
fn only_an_operator_may_act_and_cross_site_requests_are_refused() {
    let http = format!("token = '{TOKEN}'\npublic_url = 'https://example.com/gpu/'\n{OPERATORS}");
    let site = Site::start(Library::new(), &http);
    for path in [ACTIONS, "/api/v1/actions/preview"] {
        site.post(path, &[], PAUSE).has_status(401);
        site.post(path, &[BEARER], PAUSE).has_status(403).body_has("the token cannot");
    }
    site.post("/api/v1/actions?dry_run=1", &[AS_ALICE], PAUSE).has_status(400);
    site.post(RELEASES, &[AS_ALICE], "").has_status(401);
    site.get("/", &[BEARER]).has_status(200).body_lacks("Release…");
    site.get("/", &[("accept", "text/html")]).has_status(401).body_has("<h1>Sign in</h1>");
    site.get("/actions/new?action=pause&project=tiny", &[BEARER]).has_status(303);
    for form in ["name=bob&secret=dummy-secret-of-alice", "name=alice&secret=dummy-api-token", ""] {
        assert!(
            !site.post("/sign-in", &[], form).has_status(403).headers.contains_key("set-cookie")
        );
    }
    let login = format!("name=alice&secret={ALICE}&next=//example.org/");
    site.post("/sign-in", &[("origin", "https://example.org")], &login).has_status(403);
    let reply = site.post("/sign-in", &[("origin", "https://example.com")], &login).has_status(303);
    assert!(reply.header("set-cookie").ends_with("Path=/gpu/; HttpOnly; SameSite=Strict; Secure"));
    assert!(reply.header("location").starts_with("./"));

    let (cookie, token) = site.sign_in("alice");
    let (bobs_cookie, bobs_token) = site.sign_in("bob");
    let cookie = ("cookie", cookie.as_str());
    let form = |token: &str| format!("token={token}&request={PAUSE}");
    site.post(ACTIONS, &[cookie], PAUSE).has_status(401);
    site.post("/actions", &[], &form(&token)).has_status(403);
    site.post("/actions", &[BEARER], &form(&token)).has_status(403);
    for token in ["", &bobs_token] {
        site.post("/actions", &[cookie], &form(token)).has_status(403);
    }
    for origin in ["https://example.org", "https://example.com:8443", "null"] {
        site.post("/actions", &[cookie, ("origin", origin)], &form(&token)).has_status(403);
    }
    assert_eq!(site.get(ACTIONS, &[BEARER]).json()["actions"], json!([]));
    site.post("/actions", &[cookie], &form(&token)).has_status(303);
    assert_eq!(site.get(ACTIONS, &[BEARER]).json()["actions"][0]["operator"], "alice");

    site.edit("config.toml", "dummy-secret-of-bob", "dummy-new-secret");
    site.reload();
    site.get("/", &[("cookie", &bobs_cookie)]).has_status(401);
    site.post("/sign-out", &[cookie], &form(&token)).has_status(303);
    site.get("/", &[cookie]).has_status(401);
}

#[test]
fn a_stale_action_is_refused() {
    let site = Site::start(Library::new(), OPERATORS);
    let release = site.preview(json!({ "action": "release", "project": "tiny", "force": true }));
    assert_eq!(release["plan"]["version"], "1.0.0+1918-1");
    assert_eq!(site.runs().len(), 0);
    assert_eq!(site.perform(&release["request"])["run"], 1);
    site.submit(&release["request"])
        .has_status(409)
        .body_has("run 1 has used a build number since");
    site.perform(
        &json!({ "action": "promote", "project": "tiny", "version": "1918", "to": "stable" }),
    );

    site.push("Rename", "sed -i s/tiny_build/tiny_number/ tiny.c tiny.h");
    site.run("release").exits(1);
    let accept = site.preview(json!({ "action": "accept_abi_break", "run": 3 }))["request"].take();
    site.submit(&json!({ "action": "accept_abi_break", "run": 3, "findings": "0" }))
        .has_status(409);
    site.push("Rename again", "sed -i s/tiny_number/tiny_count/ tiny.c tiny.h");
    for stale_action in [&accept, &json!({ "action": "accept_abi_break", "run": 3 })] {
        let record = site.perform(stale_action);
        let message = record["message"].as_str().unwrap();
        assert!(message.contains("the release would now build"), "{message}");
    }
    let new_preview = site.preview(json!({ "action": "accept_abi_break", "run": 3 }));
    assert_eq!(new_preview["plan"]["version"], "1.0.0+1920-1");
    site.run("release").exits(1);
    site.submit(&accept).has_status(409).body_has("run 3 has no break to accept");
    assert_eq!(site.perform(&json!({ "action": "accept_abi_break", "run": 4 }))["state"], "done");

    let rollback =
        json!({ "action": "rollback", "project": "tiny", "version": "1920", "channel": "nightly" });
    assert_eq!(site.perform(&rollback)["message"], "rolled back");
    site.submit(&rollback).has_status(409).body_has("nightly does not have tiny 1.0.0+1920-1");
    for (action, status, message) in [
        (json!({ "action": "rollback", "project": "tiny", "channel": "nightly" }), 400, "version"),
        (json!({ "action": "release", "project": "tiny", "version": "1" }), 400, "unknown field"),
        (json!({ "action": "cancel", "run": 1 }), 409, "already ended"),
        (
            json!({ "action": "promote", "project": "tiny", "version": "1920", "to": "a" }),
            409,
            "no channel",
        ),
        (
            json!({ "action": "promote", "project": "tiny", "version": "1919", "to": "a" }),
            404,
            "not been",
        ),
    ] {
        site.submit(&action).has_status(status).body_has(message);
    }
    site.run("repo list --channel nightly").stdout_has("1918");
}

#[test]
fn an_action_is_marked_interrupted_after_a_crash_and_its_run_is_resumed() {
    let library = Library::new();
    library.block_builds();
    let mut site = Site::start(library, OPERATORS);
    let release = json!({ "action": "release", "project": "tiny", "after": 0 });
    site.submit(&release).has_status(202);
    site.wait_for_log(1, "the build is blocked", 1);
    let later = json!({ "action": "release", "project": "tiny", "force": true });
    assert!(site.preview(later.clone())["will"][0].as_str().unwrap().contains("It waits"));
    site.submit(&later).has_status(202);
    site.submit(&later).has_status(409).body_has("alice has already asked for this, as action 2");

    site.daemon.signal(Signal::SIGKILL);
    site.daemon.wait();
    site.unblock_builds();
    site.daemon = site.library.daemon();
    wait_until("the run is finished", || site.runs() == ["manual released"]);
    assert_eq!(site.wait_for_end(1)["attempts"][0]["by"], "alice (operator)");
    site.get("/actions/1", &[]).body_has("interrupted").body_has("Run 1");
    site.get("/actions/2", &[]).body_has("ask for it again");
}

#[test]
fn a_page_shows_only_the_hints_that_apply_in_a_browser() {
    let site = Site::start(Library::new(), OPERATORS);
    site.release("");
    site.push("Rename", "sed -i s/tiny_build/tiny_number/ tiny.c tiny.h");
    let release = site.preview(json!({ "action": "release", "project": "tiny" }));
    let record = site.perform(&release["request"]);
    assert!(record["hints"].to_string().contains("raise the SONAME"), "{record:#}");

    site.get("/runs/2", &[AS_ALICE])
        .has_status(200)
        .body_has(r#"<span class="hint">restore the old interface, or raise the SONAME"#)
        .body_lacks(r#"<span class="hint">to accept the break, repeat the command"#);
}
