//! Push hooks, in the shape in which each forge sends them.

use hmac::{Hmac, Mac};
use serde_json::{Value, json};

use super::limits::exchange;
use super::{BEARER, RELEASES, Reply, Site, TOKEN};
use crate::support::library::Library;
use crate::support::wait_until;

/// The secret has the format of a GitLab signing token. The other forges treat it as plain text.
const SECRET: &str = "whsec_ZHVtbXktaG9vay1zZWNyZXQtZm9yLXRlc3Rz";
const MAIN: &str = "refs/heads/main";

#[derive(Clone, Copy)]
enum Forge {
    GitHub,
    /// GitHub with its default content type, which is a URL-encoded form.
    GitHubForm,
    GitLab,
    /// GitLab with a signing token in place of the secret token.
    GitLabSigned,
    Gitea,
    GiteaForm,
}

const FORGES: [Forge; 6] = [
    Forge::GitHub,
    Forge::GitHubForm,
    Forge::GitLab,
    Forge::GitLabSigned,
    Forge::Gitea,
    Forge::GiteaForm,
];

impl Forge {
    /// Returns the payload for a push of the remote's newest commit.
    fn payload(self, site: &Site, reference: &str) -> Value {
        let id = site.git("rev-parse main");
        let files = site.git("show --format= --name-only main");
        let commit = json!({
            "id": id, "message": site.git("log -1 --format=%B main"),
            "added": [], "removed": [], "modified": files.lines().collect::<Vec<_>>(),
        });
        let mut push =
            json!({ "ref": reference, "before": "1".repeat(40), "after": id, "commits": [commit] });
        let repository = json!({ "full_name": "team/lib", "default_branch": "main" });
        let forge_fields = match self {
            Self::GitHub | Self::GitHubForm => {
                json!({ "repository": repository, "head_commit": commit, "forced": false })
            }
            Self::Gitea | Self::GiteaForm => {
                json!({ "repository": repository, "head_commit": commit, "total_commits": 1 })
            }
            Self::GitLab | Self::GitLabSigned => json!({
                "object_kind": "push", "total_commits_count": 1, "repository": { "name": "lib" },
                "project": { "path_with_namespace": "team/lib", "default_branch": "main" },
            }),
        };
        push.as_object_mut().unwrap().extend(forge_fields.as_object().unwrap().clone());
        push
    }

    fn send(self, site: &Site, secret: &str, payload: &Value) -> Reply {
        let mut body = payload.to_string();
        let mut content_type = "application/json";
        if let Self::GitLabSigned = self {
            return send_signed(site, secret, &body, jiff::Timestamp::now().as_second());
        }
        if let Self::GitHubForm | Self::GiteaForm = self {
            body = url::form_urlencoded::Serializer::new(String::new())
                .append_pair("payload", &body)
                .finish();
            content_type = "application/x-www-form-urlencoded";
        }
        let signature = sign(secret, &body);
        let json_signature = sign(secret, &payload.to_string());
        let prefixed = format!("sha256={signature}");
        let delivery = format!("{:032x}", rand::random::<u128>());
        let [event, id, proof] = match self {
            Self::GitHub | Self::GitHubForm => [
                ("x-github-event", "push"),
                ("x-github-delivery", &delivery),
                ("x-hub-signature-256", &prefixed),
            ],
            Self::GitLab | Self::GitLabSigned => [
                ("x-gitlab-event", "Push Hook"),
                ("x-gitlab-event-uuid", &delivery),
                ("x-gitlab-token", secret),
            ],
            Self::Gitea | Self::GiteaForm => [
                ("x-gitea-event", "push"),
                ("x-gitea-delivery", &delivery),
                ("x-gitea-signature", &json_signature),
            ],
        };
        site.post("/hooks/tiny", &[event, id, proof, ("content-type", content_type)], &body)
    }

    fn push(self, site: &Site, reference: &str) -> Reply {
        self.send(site, SECRET, &self.payload(site, reference))
    }
}

fn sign(secret: &str, body: &str) -> String {
    let mac = Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes()).unwrap();
    hex::encode(mac.chain_update(body).finalize().into_bytes())
}

fn send_signed(site: &Site, secret: &str, body: &str, time: i64) -> Reply {
    let key = standardwebhooks::Webhook::new(secret)
        .or_else(|_| standardwebhooks::Webhook::from_bytes(secret.into()));
    let signatures =
        format!("v1,b2xk {}", key.unwrap().sign("id-1", time, body.as_bytes()).unwrap());
    let headers = [
        ("x-gitlab-event", "Push Hook"),
        ("webhook-id", "id-1"),
        ("webhook-timestamp", &time.to_string()),
        ("webhook-signature", &signatures),
    ];
    site.post("/hooks/tiny", &headers, body)
}

fn site_with_hooks(library: Library) -> Site {
    Site::start(library, &format!("token = '{TOKEN}'\nhook_secrets.tiny = '{SECRET}'"))
}

#[test]
fn a_push_from_each_forge_makes_one_release_and_bumps_tags_and_redeliveries_make_none() {
    let mut site = site_with_hooks(Library::new());
    let mut sent = Vec::new();
    for (run, forge) in (1..).zip(FORGES) {
        site.change();
        let payload = forge.payload(&site, MAIN);
        forge.send(&site, SECRET, &payload).has_status(202).body_has("queued");
        let tag = site.wait_for_end(run)["tag"].as_str().unwrap().to_owned();
        forge.push(&site, MAIN).has_status(200).body_has("own bump");
        forge.push(&site, &format!("refs/tags/{tag}")).has_status(200).body_has("not a branch");
        sent.push((forge, payload));
    }
    site.restart();
    for (forge, payload) in sent {
        forge.send(&site, SECRET, &payload).has_status(202).body_has("duplicate");
    }
    // A run that was wrongly queued would run before this request, or merge with it.
    site.post(RELEASES, &[BEARER], "").has_status(202).body_has("queued");
    site.wait_for_end(7);
    assert_eq!(site.runs(), [["hook released"; 6].as_slice(), &["api unchanged"]].concat());
}

#[test]
fn only_an_authentic_push_to_the_configured_branch_triggers_a_release() {
    let site = site_with_hooks(Library::new());
    for forge in FORGES {
        let mut payload = forge.payload(&site, MAIN);
        forge.send(&site, "wrong", &payload).has_status(401);
        forge.send(&site, TOKEN, &payload).has_status(401);
        forge.push(&site, "refs/heads/main-2").has_status(200).body_has("ignored");
        payload["after"] = "0".repeat(40).into();
        forge.send(&site, SECRET, &payload).has_status(200).body_has("deleted");
        forge.send(&site, SECRET, &json!([])).has_status(400);
    }
    let body = Forge::GitHub.payload(&site, MAIN).to_string();
    site.post("/hooks/tiny", &[], &body).has_status(401);
    let signed = format!("sha256={}", sign(SECRET, &body));
    site.post("/hooks/tiny", &[("x-hub-signature-256", &signed)], &format!("{body} "))
        .has_status(401);
    site.post("/hooks/tiny", &[("x-hub-signature-256", &signed[..15])], &body).has_status(401);
    let ping = [("x-hub-signature-256", signed.as_str()), ("x-github-event", "ping")];
    site.post("/hooks/tiny", &ping, &body).has_status(200).body_has("not a push");
    site.post("/hooks/other", &ping, &body).has_status(404);

    site.run("pause tiny").ok();
    Forge::Gitea.push(&site, MAIN).has_status(200).body_has("paused");
    assert!(site.runs().is_empty());
}

#[test]
fn pushes_during_a_running_release_merge_into_one_release() {
    let library = Library::new();
    library.block_builds();
    let site = site_with_hooks(library);
    Forge::GitHub.push(&site, MAIN).has_status(202);
    site.wait_for_log(1, "the build is blocked", 1);
    let mut last_commit = String::new();
    for status in ["queued", "merged", "merged"] {
        last_commit = site.change();
        Forge::GitHub.push(&site, MAIN).has_status(202).body_has(status);
    }
    site.unblock_builds();
    assert_eq!(site.wait_for_end(2)["source_commit"], last_commit);
    assert_eq!(site.runs(), ["hook released"; 2]);
}

/// The project is paused, so nothing is built. The response shows whether the push would have
/// started a release.
#[test]
fn a_push_is_judged_by_the_branch_of_its_repository_and_by_all_of_its_commits() {
    let library = Library::new();
    library.edit("config.toml", "url = \"lib.git\"\nbranch = \"main\"", "url = 'team/lib.git'");
    library.set("project.tiny.version", "url = 'team/headers.git'\nbranch = 'develop'");
    let site = Site::start(library, &format!("token = '{SECRET}'"));
    site.run("pause tiny").ok();
    let would_release = |payload: &Value| {
        Forge::Gitea.send(&site, SECRET, payload).has_status(200).text().contains("paused")
    };
    for (repository, branch, is_configured_branch) in [
        ("team/lib", "main", true),
        ("team/lib", "develop", false),
        ("team/headers", "main", false),
        ("team/headers", "develop", true),
    ] {
        let mut payload = Forge::Gitea.payload(&site, &format!("refs/heads/{branch}"));
        payload["repository"]["full_name"] = repository.into();
        assert_eq!(would_release(&payload), is_configured_branch, "{repository} {branch}");
    }

    let mut payload = Forge::Gitea.payload(&site, MAIN);
    payload["commits"] =
        json!([{ "message": "Bump\n\nDebwright-Run: 1\n", "modified": ["versions.hpp"] }]);
    assert!(!would_release(&payload));
    let mut truncated = payload.clone();
    let mut squashed = payload;
    truncated["total_commits"] = 9.into();
    squashed["commits"][0]["added"] = json!(["new.c"]);
    assert!(would_release(&truncated) && would_release(&squashed));
}

#[test]
fn the_largest_github_payload_is_accepted_and_every_refusal_is_logged() {
    let site = site_with_hooks(Library::new());
    let mut payload = Forge::GitHub.payload(&site, MAIN);
    payload["padding"] = "x".repeat(25_000_000).into();
    Forge::GitHub.send(&site, SECRET, &payload).has_status(202).body_has("queued");

    let payload = Forge::GitLab.payload(&site, MAIN);
    send_signed(&site, SECRET, &payload.to_string(), 1_700_000_000).has_status(401);
    Forge::GitLab.send(&site, "wrong", &payload).has_status(401);
    site.post("/hooks/a%0Ab", &[], "").has_status(404);
    exchange(
        &site,
        "POST /hooks/tiny HTTP/1.1\r\nhost: localhost\r\ncontent-length: 27000000\r\n\r\n",
    );
    let log = site.read("daemon.err");
    for line in [
        "tiny: refused a push hook with 401 Unauthorized: \
         webhook-timestamp is more than five minutes off",
        "tiny: refused a push hook with 401 Unauthorized: the signature or token",
        "a b: refused a push hook with 404",
        "tiny: refused a push hook with 413",
    ] {
        assert!(log.contains(line), "no {line:?} in {log}");
    }
}

#[test]
fn a_waiting_run_links_to_its_review_and_resumes_when_its_bump_is_pushed() {
    let site = site_with_hooks(Library::reviewed());
    site.release_until_review();
    for page in ["/", "/runs/1"] {
        let text = site.get(page, &[BEARER]).text();
        assert!(text.contains("href=\"https://git.example.com/pulls/1\""), "{text}");
    }
    site.merge_review("merge --ff-only origin/bump");
    assert_eq!(Forge::Gitea.push(&site, MAIN).json()["status"], "queued");
    wait_until("run 1 is released", || site.runs()[0].ends_with("released"));
}
