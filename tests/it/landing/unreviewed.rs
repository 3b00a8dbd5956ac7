//! `build --ref`, which builds and tests code that nobody has reviewed yet.

use crate::release::building::unsandboxed;
use crate::support::Ran;
use crate::support::library::Library;

impl Library {
    /// Pushes the script's changes as the review `refs/pull/7/head`, and returns its commit.
    fn propose(&self, script: &str) -> String {
        self.sh(&format!(
            "cd lib; git pull -q; git checkout -q --detach\n{script}
            git commit -qam Proposal; git push -qf origin HEAD:refs/pull/7/head; \
            git rev-parse HEAD; git checkout -qf main"
        ))
    }
}

#[test]
fn building_any_ref_runs_the_gates_and_changes_nothing() {
    let library = Library::quick();
    library.git("tag -am Old old main");
    let old = library.git("rev-parse main");
    library.release("");
    let proposal = library.propose("sed -i 's/return /return 10000 + /' tiny.c");
    let state = || {
        library.sh("git -C lib.git for-each-ref; cat state/apt/dists/*/InRelease; \
             $DEBWRIGHT --json history")
    };
    let before = state();
    for (name, commit, number) in [
        ("refs/pull/7/head", &proposal, 11919),
        (&proposal, &proposal, 11919),
        ("old", &old, 1919),
        (&old[..8], &old, 1919),
    ] {
        let report = library.json(&format!("build --ref {name} --out out"));
        assert_eq!(report["version"], "1.0.0+1919-1~local");
        assert_eq!(report["source_commit"].as_str(), Some(&commit[..]));
        assert_eq!(library.packaged_build(&report), number);
    }
    assert_eq!(state(), before);
    library.propose("sed -i s/tiny_build/other/ tiny.c");
    library.run("build --ref pull/7/head --out out").exits(1).stderr_has("tiny_build");
    library.run("build --ref nowhere --out out").exits(1).stderr_has("has no revision nowhere");
    library
        .run("build --ref main:refs/heads/x --out out")
        .exits(2)
        .stderr_has("not a commit id, tag, branch or ref");
}

#[test]
fn unreviewed_code_gets_no_secret_and_leaves_nothing_for_a_release() {
    let library = Library::quick();
    library.write("token", "dummy-build-token");
    library.set(
        "project.tiny.build",
        "env = { TOKEN = { file = 'token' }, UNSET = { env = 'NOWHERE' }, PLAIN = 'seen' }",
    );
    let print_environment =
        r#"echo "token ${#TOKEN}, $PLAIN, cache [$(ls -I debwright $XDG_CACHE_HOME)]""#;
    library.append(
        "lib/build.sh",
        &format!("{print_environment}; touch $XDG_CACHE_HOME/${{WHO:-trusted}}\n"),
    );
    library.push("Print the environment", "");
    let build_trusted =
        || Ran::of(library.debwright("build --out out").env("NOWHERE", "dummy")).ok();
    build_trusted();
    library.propose("sed -i '1a WHO=stranger' build.sh");
    for _ in 0..2 {
        library
            .run("build --ref refs/pull/7/head --out out")
            .ok()
            .stderr_has("unset: TOKEN, UNSET")
            .stdout_has("Built tiny");
        library.sh("grep -xF 'token 0, seen, cache []' out/*.log");
    }
    assert_eq!(library.sh("find state -name stranger -o -name unreviewed"), "");
    build_trusted();
    library.sh("grep -xF 'token 17, seen, cache [trusted]' out/*.log");
}

#[test]
fn unreviewed_code_cannot_add_a_submodule_or_run_outside_the_sandbox() {
    let library = Library::quick();
    library.propose(
        "git config -f .gitmodules submodule.s.path s; \
         git config -f .gitmodules submodule.s.url ../private.git
        mkdir s; git add .gitmodules; \
        git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),s",
    );
    library
        .run("build --ref refs/pull/7/head --out out")
        .exits(1)
        .stderr_has("may not name a repository");
    let mut command = unsandboxed(&library, "build --ref main --out out");
    Ran::of(&mut command).exits(1).stderr_has("--ref needs the sandbox");
}

#[test]
fn unreviewed_code_is_sandboxed_without_network_regardless_of_the_config() {
    let library = Library::quick();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    library.append("lib/build.sh", &format!("bash -c ': >/dev/tcp/127.0.0.1/{port}'\n"));
    library.push("Connect", "");
    library.set("project.tiny.build", "network = true\nsandbox = false");
    library.run("build --out out").ok();
    library
        .run("build --ref main --out out")
        .exits(1)
        .stderr_has("gets no network")
        .stderr_has("Connection refused");
}
