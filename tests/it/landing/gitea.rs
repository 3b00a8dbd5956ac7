//! Reviews on a real Gitea, with a protected branch. `tests/run` installs it.

use std::net::TcpListener;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::library::Library;
use crate::support::servers::wait_for_server;
use crate::support::{Background, wait_until};

const PASSWORD: &str = "dummy-gitea-password";

/// A server with the repository `owner/lib`, whose branch accepts only approved pull requests.
struct Gitea<'a> {
    library: &'a Library,
    port: u16,
    _server: Background,
}

impl<'a> Gitea<'a> {
    fn start(library: &'a Library) -> Self {
        let program = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/gitea/bin/gitea");
        assert!(program.exists(), "{} is missing; tests/run installs it", program.display());
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        library.write(
            "gitea/app.ini",
            format!(
                "I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true\nOFFLINE_MODE = true
[database]\nDB_TYPE = sqlite3\nSQLITE_JOURNAL_MODE = WAL\nSQLITE_TIMEOUT = 30000
[security]\nINSTALL_LOCK = true\nPASSWORD_HASH_ALGO = pbkdf2_v1
[cron.update_checker]\nENABLED = false\n"
            ),
        );
        let home = library.path("gitea");
        let invocation =
            format!("env HOME={0} {1} -w {0} -c {0}/app.ini", home.display(), program.display());
        library.sh(&format!(
            "{invocation} migrate >/dev/null; for user in owner bot; do
            {invocation} admin user create --username $user --password {PASSWORD} --email \
            $user@example.com --must-change-password=false
            done"
        ));
        let mut command = library.command("sh");
        let server =
            library.start_command("gitea", command.args(["-c", &format!("exec {invocation} web")]));
        let gitea = Self { library, port, _server: server };
        wait_for_server(library, "gitea", || {
            gitea.try_request("GET", "version", json!({})).is_some()
        });

        gitea.request("POST", "user/repos", json!({ "name": "lib", "default_branch": "main" }));
        library
            .sh(&format!("cd lib; git remote set-url origin {}; git push -q", gitea.url("owner")));
        gitea.request("PUT", "repos/owner/lib/collaborators/bot", json!({ "permission": "write" }));
        let rule = json!({
            "rule_name": "main",
            "required_approvals": 1,
            "enable_push": true,
            "enable_push_whitelist": true,
            "push_whitelist_usernames": ["owner"],
        });
        gitea.request("POST", "repos/owner/lib/branch_protections", rule);
        library.edit("config.toml", "\"lib.git\"", &format!("'{}'", gitea.url("bot")));
        gitea
    }

    fn url(&self, user: &str) -> String {
        format!("http://{user}:{PASSWORD}@127.0.0.1:{}/owner/lib.git", self.port)
    }

    /// Sends an API request as `owner`, and returns the response if the request succeeds.
    fn try_request(&self, method: &str, path: &str, body: Value) -> Option<Value> {
        self.library.write("body.json", body.to_string());
        let ran = self.library.try_sh(&format!(
            "curl -sS --fail-with-body -u owner:{PASSWORD} -X {method} --json @body.json \
             'http://127.0.0.1:{}/api/v1/{path}' -o answer.json",
            self.port
        ));
        (ran.code == Some(0))
            .then(|| serde_json::from_str(&self.library.read("answer.json")).unwrap_or_default())
    }

    #[track_caller]
    fn request(&self, method: &str, path: &str, body: Value) -> Value {
        self.try_request(method, path, body)
            .unwrap_or_else(|| panic!("{path}: {}", self.library.read("answer.json")))
    }

    #[track_caller]
    fn only_open_review(&self) -> Value {
        let open = self.request("GET", "repos/owner/lib/pulls?state=open", json!({}));
        assert_eq!(open.as_array().unwrap().len(), 1, "{open:#}");
        open[0].clone()
    }

    /// Approves and merges a pull request, and returns the branch's new tip.
    fn merge(&self, review: &Value, style: &str) -> String {
        let path = format!("repos/owner/lib/pulls/{}", review["number"]);
        self.request("POST", &format!("{path}/reviews"), json!({ "event": "APPROVED" }));
        // Gitea refuses to merge while it is still checking the pull request.
        wait_until(&format!("Gitea merges by {style}"), || {
            self.try_request("POST", &format!("{path}/merge"), json!({ "Do": style })).is_some()
        });
        self.library.sh("cd lib; git pull -q; git rev-parse HEAD")
    }
}

#[test]
fn the_merged_commit_is_released_with_every_merge_style() {
    let library = Library::quick();
    let gitea = Gitea::start(&library);
    library.set("project.tiny.commit", "land = 'push'");
    library
        .run("release")
        .exits(1)
        .stderr_has("protected")
        .stderr_has("\"review\"")
        .never_prints(PASSWORD);
    library.switch_land_mode("push", "review");

    let merge_styles = ["squash", "merge", "rebase", "rebase-merge", "fast-forward-only"];
    for (number, style) in (1918..).zip(merge_styles) {
        library.change();
        if style == "merge" {
            library.kill_at("review-pushed");
        }
        let report = library.release_until_review();
        let review = gitea.only_open_review();
        if style == "merge" {
            assert_eq!(report["review"]["ref"], format!("refs/pull/{}/head", review["number"]));
        } else {
            assert_eq!(report["review"]["url"], review["html_url"]);
        }
        if style != "fast-forward-only" {
            library.change();
        }
        let landed = gitea.merge(&review, style);
        let report = library.release("");
        assert_eq!(library.packaged_build(&report), number, "{style}");
        assert_eq!(report["commit"], landed, "{style}");
        assert_eq!(library.json("release")["outcome"], "unchanged", "{style}");
    }

    library.sh(
        "cd lib; git checkout -qb break; sed -i s/tiny_build/other/ tiny.c; git commit -qam Break
        git push -q origin HEAD:refs/for/main -o topic=break",
    );
    let reference = format!("refs/pull/{}/head", gitea.only_open_review()["number"]);
    library.run(&format!("build --ref {reference} --out out")).exits(1).stderr_has("tiny_build");

    library.switch_land_mode("review", "aside");
    assert_eq!(library.packaged_build(&library.release("--force")), 1923);
}
