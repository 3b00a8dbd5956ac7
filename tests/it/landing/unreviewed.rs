//! `build --ref`.

use crate::support::Ran;
use crate::support::library::Library;

impl Library {
    /// Pushes what the script changes as the review `refs/pull/7/head`, and returns its commit.
    fn propose(&self, script: &str) -> String {
        self.sh(&format!(
            "cd lib; git pull -q; git checkout -q --detach\n{script}
            git commit -qam Proposal; git push -qf origin HEAD:refs/pull/7/head; git rev-parse HEAD; git checkout -qf main"
        ))
    }
}

#[test]
fn any_ref_meets_the_gates_and_changes_nothing() {
    let lib = Library::quick();
    lib.git("tag -am Old old main");
    let old = lib.git("rev-parse main");
    lib.release("");
    let proposal = lib.propose("sed -i 's/return /return 10000 + /' tiny.c");
    let state = || {
        lib.sh("git -C lib.git for-each-ref; cat state/apt/dists/*/InRelease; $DEBWRIGHT --json history")
    };
    let before = state();
    for (name, commit, number) in [
        ("refs/pull/7/head", &proposal, 11919),
        (&proposal, &proposal, 11919),
        ("old", &old, 1919),
        (&old[..8], &old, 1919),
    ] {
        let report = lib.json(&format!("build --ref {name} --out out"));
        assert_eq!(report["version"], "1.0.0+1919-1~local");
        assert_eq!(
            (report["source_commit"].as_str(), lib.packaged_build(&report)),
            (Some(&commit[..]), number)
        );
    }
    assert_eq!(state(), before);
    lib.propose("sed -i s/tiny_build/other/ tiny.c");
    lib.run("build --ref pull/7/head --out out").exits(1).stderr_has("tiny_build");
    lib.run("build --ref nowhere --out out").exits(1).stderr_has("has no revision nowhere");
    lib.run("build --ref main:refs/heads/x --out out")
        .exits(2)
        .stderr_has("not a commit id, tag, branch or ref");
}

#[test]
fn unreviewed_code_gets_no_secret_and_leaves_nothing_for_a_release() {
    let lib = Library::quick();
    lib.write("token", "dummy-build-token");
    lib.set(
        "project.tiny.build",
        "env = { TOKEN = { file = 'token' }, UNSET = { env = 'NOWHERE' }, PLAIN = 'seen' }",
    );
    let tell = r#"echo "token ${#TOKEN}, $PLAIN, cache [$(ls -I debwright $XDG_CACHE_HOME)]""#;
    lib.append("lib/build.sh", &format!("{tell}; touch $XDG_CACHE_HOME/${{WHO:-trusted}}\n"));
    lib.push("Tell", "");
    let trusted = || Ran::of(lib.debwright("build --out out").env("NOWHERE", "dummy")).ok();
    trusted();
    lib.propose("sed -i '1a WHO=stranger' build.sh");
    for _ in 0..2 {
        lib.run("build --ref refs/pull/7/head --out out")
            .ok()
            .stderr_has("unset: TOKEN, UNSET")
            .stdout_has("Built tiny");
        lib.sh("grep -xF 'token 0, seen, cache []' out/*.log");
    }
    assert_eq!(lib.sh("find state -name stranger -o -name unreviewed"), "");
    trusted();
    lib.sh("grep -xF 'token 17, seen, cache [trusted]' out/*.log");
}

#[test]
fn unreviewed_code_names_no_repository_and_never_runs_outside_the_sandbox() {
    let lib = Library::quick();
    lib.propose(
        "git config -f .gitmodules submodule.s.path s; git config -f .gitmodules submodule.s.url ../private.git
        mkdir s; git add .gitmodules; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),s",
    );
    lib.run("build --ref refs/pull/7/head --out out")
        .exits(1)
        .stderr_has("may not name a repository");
    let mut command = crate::release::building::unsandboxed(&lib, "build --ref main --out out");
    Ran::of(&mut command).exits(1).stderr_has("--ref needs the sandbox");
}

#[test]
fn unreviewed_code_gets_no_network_and_the_sandbox_whatever_the_config_says() {
    let lib = Library::quick();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    lib.append("lib/build.sh", &format!("bash -c ': >/dev/tcp/127.0.0.1/{port}'\n"));
    lib.push("Connect", "");
    lib.set("project.tiny.build", "network = true\nsandbox = false");
    lib.run("build --out out").ok();
    lib.run("build --ref main --out out")
        .exits(1)
        .stderr_has("gets no network")
        .stderr_has("Connection refused");
}
