//! `land = "review"`, with a plain repository that takes reviews as branches.

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::notifications::receiver::Receiver;
use crate::release::changes::add_other_project;
use crate::support::library::Library;
use crate::support::wait_until;

/// Like a forge's program, it refuses a second review of one commit.
const OPEN: &str = r#"mkdir -p reviews; mkdir reviews/$DEBWRIGHT_COMMIT
echo "Opening '$DEBWRIGHT_TITLE' from $DEBWRIGHT_REVIEW_BRANCH into $DEBWRIGHT_BRANCH"
echo https://git.example.com/pulls/$(ls reviews | wc -l)"#;

impl Library {
    pub fn reviewed() -> Self {
        let lib = Self::landing(
            "land = 'review'\nreview_ref = 'refs/heads/bump'\nreview_command = 'sh -e open.sh'",
        );
        lib.write("open.sh", OPEN);
        lib
    }

    #[track_caller]
    pub fn waits(&self) -> Value {
        let report = self.json("release");
        assert_eq!(report["outcome"], "waiting", "{report:#}");
        report
    }

    /// Lands the review as this git command does, and returns the branch's new tip.
    pub fn merge(&self, command: &str) -> String {
        self.sh(&format!(
            "cd lib; git pull -q; git {command} >&2; MERGING=1 git push -q; git rev-parse HEAD"
        ))
    }

    fn squash(&self) -> String {
        self.merge("cherry-pick -n origin/bump; git commit -qm 'Bump (#2)'")
    }
}

#[test]
fn a_run_waits_and_then_releases_the_commit_that_has_landed() {
    let (lib, receiver) = (Library::reviewed(), Receiver::start());
    lib.append("config.toml", &receiver.table());
    let start = lib.git("rev-parse main");
    lib.run("release").ok().stdout_has("waiting for its review: https://git.example.com/pulls/1");
    lib.run("logs 1")
        .ok()
        .stdout_has("'Raise the build number from 1917 to 1918' from bump into main");
    assert_eq!((lib.git("log -1 --format=%P bump"), lib.reserved("lib.git")), (start, vec![1918]));
    lib.run("status")
        .ok()
        .stdout_has("for the review of 1.0.0+1918-1: https://git.example.com/pulls/1");
    lib.run("release --dry-run").ok().stderr_has("run 1 is in review");

    lib.push("Count from far", "sed -i 's/return /return 10000 + /' tiny.c");
    let again = lib.waits();
    assert_eq!((&again["run"], again["attempts"].as_array().unwrap().len()), (&1.into(), 1));
    assert_eq!(receiver.types(), ["release.started", "release.bumped", "release.waiting"]);
    let event = receiver.wait_for("release.waiting");
    assert_eq!(event["data"]["review"]["url"], "https://git.example.com/pulls/1");

    let (landed, later) = (lib.squash(), lib.change());
    let report = lib.release("");
    assert_eq!((&report["run"], lib.packaged_build(&report)), (&1.into(), 11918));
    assert_eq!([&report["commit"], &report["source_commit"]], [&landed, &landed]);
    assert_eq!(lib.git("rev-parse tiny/1.0.0+1918^{}"), landed);
    lib.run("show 1").ok().stdout_has("Count from far").never_prints("Change a comment");

    // The next review replaces the branch of this one.
    assert_eq!(lib.waits()["version"], "1.0.0+1919-1");
    assert_eq!(lib.git("log -1 --format=%P bump"), later);
    lib.merge("merge --no-ff -m Merge origin/bump");
    assert_eq!(lib.packaged_build(&lib.release("")), 11919);
    assert_eq!(lib.json("release")["outcome"], "unchanged");
}

#[test]
fn a_kill_at_any_point_leaves_one_review_and_one_number() {
    let lib = Library::reviewed();
    let opening =
        ["after-bump", "before-review", "review-pushed", "review-commanded", "after-review"];
    let landing =
        ["before-review", "after-review", "journalled-review", "after-publish", "after-tag"];
    for (number, (opening, landing)) in (1918..).zip(opening.into_iter().zip(landing)) {
        lib.change();
        lib.kill_at(opening);
        lib.sh("rm -r state/projects/tiny/mirrors");
        assert_eq!(lib.waits()["build"]["new"], number, "{opening}");
        assert_eq!(lib.sh("ls reviews | wc -l"), (number - 1917).to_string(), "{opening}");

        let landed = lib.squash();
        lib.kill_at(landing);
        lib.change();
        let report = lib.release("");
        assert_eq!((lib.packaged_build(&report), &report["commit"]), (number, &landed.into()));
        assert_eq!(lib.reserved("lib.git"), Vec::from_iter(1918..=number), "{landing}");
    }
}

#[test]
fn a_review_keeps_its_number_from_rivals_and_misses_no_merge() {
    let lib = Library::reviewed();
    lib.sh(r#"sed 's/state"/other"/' config.toml >other.toml"#);
    let rival = "! DEBWRIGHT_KILL_AT=after-bump $DEBWRIGHT -c other.toml release";
    let report = lib.release_meeting("before-bump", rival).ok().stderr_has("planning again").json();
    assert_eq!((&report["outcome"], &report["build"]["new"]), (&"waiting".into(), &1919.into()));
    let calls = ["a", "b"].map(|name| lib.start(name, "release --force"));
    assert_eq!(calls.map(|mut call| call.wait()), [Some(0); 2]);
    assert_eq!(
        (lib.sh("ls reviews | wc -l"), lib.reserved("lib.git")),
        ("1".into(), vec![1918, 1919])
    );
    lib.run("cancel 1").ok();

    // It is merged before the run has begun to wait.
    let merge = "git -C lib.git update-ref refs/heads/main bump";
    let report = lib.release_meeting("review-pushed", merge).ok().json();
    assert_eq!((&report["outcome"], lib.packaged_build(&report)), (&"released".into(), 1920));
}

#[test]
fn cancel_the_time_limit_and_another_number_end_a_review_and_say_what_is_left() {
    let lib = Library::reviewed();
    lib.waits();
    lib.run("cancel 1")
        .ok()
        .stderr_has("https://git.example.com/pulls/1 is left open on the server");

    assert_eq!(lib.waits()["build"]["new"], 1919);
    lib.push("By hand", "sed -i s/1917/2000/ versions.hpp");
    let ran = lib
        .run("--json release")
        .ok()
        .stderr_has("the number on the branch changed")
        .stderr_has("pulls/2 is left open");
    assert_eq!(ran.json()["build"]["new"], 2001);

    lib.set("project.tiny.commit", "review_timeout = '1ms'");
    let ran = lib
        .run("--json release")
        .exits(1)
        .stderr_has("has not landed within 1ms")
        .stderr_has("pulls/3 is left open");
    assert_eq!(
        (&ran.json()["error"]["step"], &ran.json()["resumable"]),
        (&"review".into(), &false.into())
    );

    // One that has landed is never too late.
    assert_eq!(lib.waits()["build"]["new"], 2002);
    lib.squash();
    assert_eq!(lib.packaged_build(&lib.release("")), 2002);
}

#[test]
fn a_review_that_cannot_be_opened_fails_and_keeps_its_number() {
    let lib = Library::reviewed();
    lib.sh("cd lib; git checkout -qb bump; git commit -qm Mine --allow-empty; git push -q origin bump; git checkout -q main");
    lib.run("release").exits(1).stderr_has("is not a bump commit and would be lost");
    assert_eq!(lib.git("log -1 --format=%s bump"), "Mine");
    lib.git("branch -D bump");
    lib.write("open.sh", "echo the token has expired; exit 1");
    for _ in 0..2 {
        lib.run("release")
            .exits(1)
            .stderr_has("review_command")
            .stderr_has("the token has expired");
    }
    lib.write("open.sh", "MERGING=1 git -C lib.git update-ref refs/heads/main $DEBWRIGHT_COMMIT");
    let report = lib.release("");
    assert_eq!((&report["run"], lib.packaged_build(&report)), (&1.into(), 1918));
}

#[test]
fn the_default_ref_gets_a_topic_and_a_change_id_and_the_servers_link_is_kept() {
    let lib = Library::landing("land = 'review'\nreview_options = ['r=team@example.com']");
    lib.git("config receive.advertisePushOptions true");
    lib.hook(
        "post-receive",
        "grep -q refs/for/ || exit 0; echo $GIT_PUSH_OPTION_0 $GIT_PUSH_OPTION_1 >../options
        echo '  javascript:alert(1) https://review.example.com/c/lib/+/7 Raise it [NEW]'",
    );
    assert_eq!(lib.waits()["review"]["url"], "https://review.example.com/c/lib/+/7");
    assert_eq!(lib.read("options"), "r=team@example.com topic=debwright-tiny-1.0.0-1918\n");
    let change_id = lib.git("log -1 --format='%(trailers:key=Change-Id,valueonly)' refs/for/main");
    assert!(change_id.starts_with('I') && change_id.len() == 41, "{change_id}");

    lib.land("review", "aside");
    lib.edit("config.toml", "review_options = ['r=team@example.com']", "");
    lib.run("release")
        .ok()
        .stderr_has("commit.land has changed")
        .stderr_has("lib/+/7 is left open")
        .stderr_has("1.0.0+1919-1");
}

#[test]
fn a_waiting_run_holds_nothing_up_and_a_restarted_daemon_finishes_it() {
    let lib = Library::reviewed();
    add_other_project(&lib, "TINY_BUILD");
    lib.set("project.other.commit", "land = 'aside'");
    lib.edit("config.toml", "state_dir", "parallel_builds = 1\nstate_dir");
    let mut daemon = lib.daemon();
    assert_eq!(lib.json("release tiny")["outcome"], "waiting");
    lib.release("other");
    assert!(!lib.run("check").to_string().contains("a run is using them"));
    daemon.signal(Signal::SIGKILL);
    daemon.wait();

    let _daemon = lib.daemon();
    assert_eq!(lib.json("show 1")["outcome"], "waiting");
    lib.squash();
    wait_until("run 1 is released", || lib.json("show 1")["outcome"] == "released");
    assert_eq!(lib.json("show 1")["attempts"].as_array().unwrap().len(), 2);
}

#[test]
fn a_header_in_another_repository_is_reviewed_there() {
    let lib = Library::reviewed();
    lib.write("code/tiny.c", lib.read("lib/tiny.c"));
    lib.sh("cp lib/tiny.h lib/build.sh lib/LICENSE code");
    lib.publish_directory("code");
    lib.edit("config.toml", "url = \"lib.git\"", "url = \"code.git\"");
    lib.set("project.tiny.version", "url = 'lib.git'");
    lib.waits();
    let source =
        lib.push_in("code", "Count from far", "sed -i 's/return /return 10000 + /' tiny.c");
    lib.squash();
    let report = lib.release("");
    assert_eq!((lib.packaged_build(&report), &report["source_commit"]), (11918, &source.into()));
    assert_eq!(lib.json("release")["outcome"], "unchanged");
}

#[test]
fn a_merge_request_that_gitlab_has_not_opened_fails_the_run_and_is_asked_for_again() {
    let lib = Library::landing(
        "land = 'review'\nreview_ref = 'refs/heads/bump'\nreview_options = ['merge_request.create']",
    );
    lib.git("config receive.advertisePushOptions true");
    let answer = |lines: &str| {
        let script =
            format!("[ \"$GIT_PUSH_OPTION_0\" != merge_request.create ] || printf '%s\\n' {lines}");
        lib.hook("post-receive", &script);
    };
    answer(
        "\"Error encountered with push options 'merge_request.create': User access was denied\" \
         'To create a merge request for bump, visit:' https://git.example.com/merge_requests/new",
    );
    let report = lib.run("--json release").exits(1).stderr_has("User access was denied").json();
    assert_eq!(
        (&report["review"]["state"], &report["review"]["url"]),
        (&"failed".into(), &Value::Null)
    );

    answer("'View merge request for bump:' https://git.example.com/merge_requests/7");
    let report = lib.waits();
    assert_eq!(report["review"]["url"], "https://git.example.com/merge_requests/7");
    assert_eq!(report["version"], "1.0.0+1918-1");
}
