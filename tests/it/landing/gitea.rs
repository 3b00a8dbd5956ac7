//! Reviews on a real Gitea, with a protected branch. `tests/run` installs it.

use std::net::TcpListener;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::library::Library;
use crate::support::servers::wait_for_server;
use crate::support::{Background, wait_until};

const PASSWORD: &str = "dummy-gitea-password";

/// A server with the repository `owner/lib`, whose branch takes only approved pull requests.
struct Gitea<'a> {
    lib: &'a Library,
    port: u16,
    _server: Background,
}

impl<'a> Gitea<'a> {
    fn start(lib: &'a Library) -> Self {
        let program = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/gitea/bin/gitea");
        assert!(program.exists(), "{} is missing; tests/run installs it", program.display());
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        lib.write(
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
        let home = lib.path("gitea");
        let gitea =
            format!("env HOME={0} {1} -w {0} -c {0}/app.ini", home.display(), program.display());
        lib.sh(&format!(
            "{gitea} migrate >/dev/null; for user in owner bot; do
            {gitea} admin user create --username $user --password {PASSWORD} --email $user@example.com --must-change-password=false
            done"
        ));
        let mut command = lib.command("sh");
        let server = lib.start_command("gitea", command.args(["-c", &format!("exec {gitea} web")]));
        let this = Self { lib, port, _server: server };
        wait_for_server(lib, "gitea", || this.try_call("GET", "version", json!({})).is_some());

        this.call("POST", "user/repos", json!({ "name": "lib", "default_branch": "main" }));
        lib.sh(&format!("cd lib; git remote set-url origin {}; git push -q", this.url("owner")));
        this.call("PUT", "repos/owner/lib/collaborators/bot", json!({ "permission": "write" }));
        let rule = json!({
            "rule_name": "main", "required_approvals": 1,
            "enable_push": true, "enable_push_whitelist": true, "push_whitelist_usernames": ["owner"],
        });
        this.call("POST", "repos/owner/lib/branch_protections", rule);
        lib.edit("config.toml", "\"lib.git\"", &format!("'{}'", this.url("bot")));
        this
    }

    fn url(&self, user: &str) -> String {
        format!("http://{user}:{PASSWORD}@127.0.0.1:{}/owner/lib.git", self.port)
    }

    fn try_call(&self, method: &str, path: &str, body: Value) -> Option<Value> {
        self.lib.write("body.json", body.to_string());
        let ran = self.lib.try_sh(&format!(
            "curl -sS --fail-with-body -u owner:{PASSWORD} -X {method} --json @body.json 'http://127.0.0.1:{}/api/v1/{path}' -o answer.json",
            self.port
        ));
        (ran.code == Some(0))
            .then(|| serde_json::from_str(&self.lib.read("answer.json")).unwrap_or_default())
    }

    #[track_caller]
    fn call(&self, method: &str, path: &str, body: Value) -> Value {
        self.try_call(method, path, body)
            .unwrap_or_else(|| panic!("{path}: {}", self.lib.read("answer.json")))
    }

    #[track_caller]
    fn only_open_review(&self) -> Value {
        let open = self.call("GET", "repos/owner/lib/pulls?state=open", json!({}));
        assert_eq!(open.as_array().unwrap().len(), 1, "{open:#}");
        open[0].clone()
    }

    /// Returns the branch's new tip.
    fn merge(&self, review: &Value, way: &str) -> String {
        let path = format!("repos/owner/lib/pulls/{}", review["number"]);
        self.call("POST", &format!("{path}/reviews"), json!({ "event": "APPROVED" }));
        // It refuses while it still checks the request.
        wait_until(&format!("Gitea merges by {way}"), || {
            self.try_call("POST", &format!("{path}/merge"), json!({ "Do": way })).is_some()
        });
        self.lib.sh("cd lib; git pull -q; git rev-parse HEAD")
    }
}

#[test]
fn each_way_of_merging_releases_what_has_landed() {
    let lib = Library::quick();
    let gitea = Gitea::start(&lib);
    lib.set("project.tiny.commit", "land = 'push'");
    lib.run("release")
        .exits(1)
        .stderr_has("protected")
        .stderr_has("\"review\"")
        .never_prints(PASSWORD);
    lib.land("push", "review");

    let ways = ["squash", "merge", "rebase", "rebase-merge", "fast-forward-only"];
    for (number, way) in (1918..).zip(ways) {
        lib.change();
        if way == "merge" {
            lib.kill_at("review-pushed");
        }
        let (report, review) = (lib.waits(), gitea.only_open_review());
        match way {
            "merge" => {
                assert_eq!(report["review"]["ref"], format!("refs/pull/{}/head", review["number"]));
            }
            _ => assert_eq!(report["review"]["url"], review["html_url"]),
        }
        if way != "fast-forward-only" {
            lib.change();
        }
        let landed = gitea.merge(&review, way);
        let report = lib.release("");
        assert_eq!(
            (lib.packaged_build(&report), &report["commit"]),
            (number, &json!(landed)),
            "{way}"
        );
        assert_eq!(lib.json("release")["outcome"], "unchanged", "{way}");
    }

    lib.sh(
        "cd lib; git checkout -qb break; sed -i s/tiny_build/other/ tiny.c; git commit -qam Break
        git push -q origin HEAD:refs/for/main -o topic=break",
    );
    let reference = format!("refs/pull/{}/head", gitea.only_open_review()["number"]);
    lib.run(&format!("build --ref {reference} --out out")).exits(1).stderr_has("tiny_build");

    lib.land("review", "aside");
    assert_eq!(lib.packaged_build(&lib.release("--force")), 1923);
}
