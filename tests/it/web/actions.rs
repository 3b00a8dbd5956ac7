//! Operators: who may act, and what a stale or a forged request can do.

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
    fn ask(&self, action: &Value) -> Reply {
        self.post(ACTIONS, &[AS_ALICE], &action.to_string())
    }

    fn preview(&self, action: Value) -> Value {
        self.post("/api/v1/actions/preview", &[AS_ALICE], &action.to_string()).is(200).json()
    }

    /// The action's record, once it has ended.
    #[track_caller]
    fn act(&self, action: &Value) -> Value {
        let path = format!("{ACTIONS}/{}", self.ask(action).is(202).json()["id"]);
        wait_until("the action ends", || self.get(&path, &[AS_ALICE]).json()["state"] != "running");
        self.get(&path, &[AS_ALICE]).json()
    }

    /// The cookie, and the token of its forms.
    fn sign_in(&self, name: &str) -> (String, String) {
        let reply =
            self.post("/sign-in", &[], &format!("name={name}&secret=dummy-secret-of-{name}"));
        let cookie = reply.is(303).header("set-cookie").split(';').next().unwrap().to_owned();
        let page = self.get("/", &[("cookie", &cookie)]).is(200).text();
        (cookie, page.split_once("name=\"token\" value=\"").unwrap().1[..64].to_owned())
    }
}

#[test]
fn only_an_operator_acts_and_only_from_our_own_pages() {
    let http = format!("token = '{TOKEN}'\npublic_url = 'https://example.com/gpu/'\n{OPERATORS}");
    let site = Site::start(Library::new(), &http);
    for path in [ACTIONS, "/api/v1/actions/preview"] {
        site.post(path, &[], PAUSE).is(401);
        site.post(path, &[BEARER], PAUSE).is(403).body_has("the token cannot");
    }
    site.post("/api/v1/actions?dry_run=1", &[AS_ALICE], PAUSE).is(400);
    site.post(RELEASES, &[AS_ALICE], "").is(401);
    site.get("/", &[BEARER]).is(200).body_lacks("Release…");
    site.get("/", &[("accept", "text/html")]).is(401).body_has("<h1>Sign in</h1>");
    site.get("/actions/new?action=pause&project=tiny", &[BEARER]).is(303);
    for form in ["name=bob&secret=dummy-secret-of-alice", "name=alice&secret=dummy-api-token", ""] {
        assert!(!site.post("/sign-in", &[], form).is(403).headers.contains_key("set-cookie"));
    }
    let login = format!("name=alice&secret={ALICE}&next=//example.org/");
    site.post("/sign-in", &[("origin", "https://example.org")], &login).is(403);
    let reply = site.post("/sign-in", &[("origin", "https://example.com")], &login).is(303);
    assert!(reply.header("set-cookie").ends_with("Path=/gpu/; HttpOnly; SameSite=Strict; Secure"));
    assert!(reply.header("location").starts_with("./"));

    let ((cookie, token), (bobs_cookie, bobs_token)) = (site.sign_in("alice"), site.sign_in("bob"));
    let (cookie, form) = (("cookie", &*cookie), |token| format!("token={token}&request={PAUSE}"));
    site.post(ACTIONS, &[cookie], PAUSE).is(401);
    site.post("/actions", &[], &form(&*token)).is(403);
    site.post("/actions", &[BEARER], &form(&token)).is(403);
    for token in ["", &bobs_token] {
        site.post("/actions", &[cookie], &form(token)).is(403);
    }
    for origin in ["https://example.org", "https://example.com:8443", "null"] {
        site.post("/actions", &[cookie, ("origin", origin)], &form(&token)).is(403);
    }
    assert_eq!(site.get(ACTIONS, &[BEARER]).json()["actions"], json!([]));
    site.post("/actions", &[cookie], &form(&token)).is(303);
    assert_eq!(site.get(ACTIONS, &[BEARER]).json()["actions"][0]["operator"], "alice");

    site.edit("config.toml", "dummy-secret-of-bob", "dummy-new-secret");
    site.reload();
    site.get("/", &[("cookie", &bobs_cookie)]).is(401);
    site.post("/sign-out", &[cookie], &form(&token)).is(303);
    site.get("/", &[cookie]).is(401);
}

#[test]
fn an_action_whose_subject_has_moved_on_is_refused() {
    let site = Site::start(Library::new(), OPERATORS);
    let release = site.preview(json!({ "action": "release", "project": "tiny", "force": true }));
    assert_eq!((&release["plan"]["version"], site.runs().len()), (&json!("1.0.0+1918-1"), 0));
    assert_eq!(site.act(&release["request"])["run"], 1);
    site.ask(&release["request"]).is(409).body_has("run 1 has used a build number since");
    site.act(&json!({ "action": "promote", "project": "tiny", "version": "1918", "to": "stable" }));

    site.push("Rename", "sed -i s/tiny_build/tiny_number/ tiny.c tiny.h");
    site.run("release").exits(1);
    let accept = site.preview(json!({ "action": "accept_abi_break", "run": 3 }))["request"].take();
    site.ask(&json!({ "action": "accept_abi_break", "run": 3, "findings": "0" })).is(409);
    site.push("Rename again", "sed -i s/tiny_number/tiny_count/ tiny.c tiny.h");
    for unseen in [&accept, &json!({ "action": "accept_abi_break", "run": 3 })] {
        assert!(
            site.act(unseen)["message"]
                .as_str()
                .unwrap()
                .contains("and not at the confirmed commit")
        );
    }
    let anew = site.preview(json!({ "action": "accept_abi_break", "run": 3 }));
    assert_eq!(anew["plan"]["version"], "1.0.0+1920-1");
    site.run("release").exits(1);
    site.ask(&accept).is(409).body_has("run 3 has no break to accept");
    assert_eq!(site.act(&json!({ "action": "accept_abi_break", "run": 4 }))["state"], "done");

    let rollback =
        json!({ "action": "rollback", "project": "tiny", "version": "1920", "channel": "nightly" });
    assert_eq!(site.act(&rollback)["message"], "rolled back");
    site.ask(&rollback).is(409).body_has("nightly does not offer tiny 1.0.0+1920-1");
    for (action, status, words) in [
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
        site.ask(&action).is(status).body_has(words);
    }
    site.run("repo list --channel nightly").stdout_has("1918");
}

#[test]
fn an_action_that_the_daemon_dies_in_says_so_and_its_run_is_finished() {
    let library = Library::new();
    library.close_gate();
    let mut site = Site::start(library, OPERATORS);
    let release = json!({ "action": "release", "project": "tiny", "after": 0 });
    site.ask(&release).is(202);
    site.wait_for_log(1, "waiting at the gate", 1);
    let later = json!({ "action": "release", "project": "tiny", "force": true });
    assert!(site.preview(later.clone())["will"][0].as_str().unwrap().contains("It waits"));
    site.ask(&later).is(202);
    site.ask(&later).is(409).body_has("alice has already asked for this, as action 2");

    site.daemon.signal(nix::sys::signal::Signal::SIGKILL);
    site.daemon.wait();
    site.open_gate();
    site.daemon = site.library.daemon();
    wait_until("the run is finished", || site.runs() == ["manual released"]);
    assert_eq!(site.ended(1)["attempts"][0]["by"], "alice (operator)");
    site.get("/actions/1", &[]).body_has("interrupted").body_has("Run 1");
    site.get("/actions/2", &[]).body_has("ask for it again");
}
