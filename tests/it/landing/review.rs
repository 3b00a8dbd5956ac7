//! `land = "review"`, with a plain git repository in which a review is a branch.

use itertools::Itertools;
use nix::sys::signal::Signal;
use serde_json::Value;

use crate::notifications::receiver::Receiver;
use crate::release::changes::add_other_project;
use crate::support::library::Library;
use crate::support::wait_until;

/// The review command. Like a forge's client, it refuses to open two reviews of one commit.
const OPEN_REVIEW: &str = r#"mkdir -p reviews; mkdir reviews/$DEBWRIGHT_COMMIT
echo "Opening '$DEBWRIGHT_TITLE' from $DEBWRIGHT_REVIEW_BRANCH into $DEBWRIGHT_BRANCH"
echo https://git.example.com/pulls/$(ls reviews | wc -l)"#;

impl Library {
    /// Creates a project whose bumps are reviewed on the branch `bump`.
    pub fn reviewed() -> Self {
        let library = Self::with_protected_branch(
            "land = 'review'\nreview_ref = 'refs/heads/bump'\nreview_command = 'sh -e open.sh'",
        );
        library.write("open.sh", OPEN_REVIEW);
        library
    }

    /// Runs a release that must end up waiting for its review, and returns its report.
    #[track_caller]
    pub fn release_until_review(&self) -> Value {
        let report = self.json("release");
        assert_eq!(report["outcome"], "waiting", "{report:#}");
        report
    }

    /// Merges the review with this git command, and returns the branch's new tip.
    pub fn merge_review(&self, command: &str) -> String {
        self.sh(&format!(
            "cd lib; git pull -q; git {command} >&2; MERGING=1 git push -q; git rev-parse HEAD"
        ))
    }

    fn squash(&self) -> String {
        self.merge_review("cherry-pick -n origin/bump; git commit -qm 'Bump (#2)'")
    }
}

#[test]
fn a_run_waits_and_then_releases_the_commit_that_has_landed() {
    let library = Library::reviewed();
    let receiver = Receiver::start();
    library.append("config.toml", &receiver.table());
    let start = library.git("rev-parse main");
    library
        .run("release")
        .ok()
        .stdout_has("waiting for its review: https://git.example.com/pulls/1");
    library
        .run("logs 1")
        .ok()
        .stdout_has("'Raise the build number from 1917 to 1918' from bump into main");
    assert_eq!(library.git("log -1 --format=%P bump"), start);
    assert_eq!(library.reserved_numbers("lib.git"), [1918]);
    library
        .run("status")
        .ok()
        .stdout_has("for the review of 1.0.0+1918-1: https://git.example.com/pulls/1");
    library.run("release --dry-run").ok().stderr_has("run 1 is in review");

    library.push("Count from far", "sed -i 's/return /return 10000 + /' tiny.c");
    let again = library.release_until_review();
    assert_eq!(again["run"], 1);
    assert_eq!(again["attempts"].as_array().unwrap().len(), 1);
    assert_eq!(receiver.types(), ["release.started", "release.bumped", "release.waiting"]);
    let event = receiver.wait_for("release.waiting");
    assert_eq!(event["data"]["review"]["url"], "https://git.example.com/pulls/1");

    let landed = library.squash();
    let later = library.change();
    let report = library.release("");
    assert_eq!(report["run"], 1);
    assert_eq!(library.packaged_build(&report), 11918);
    assert_eq!([&report["commit"], &report["source_commit"]], [&landed, &landed]);
    assert_eq!(library.git("rev-parse tiny/1.0.0+1918^{}"), landed);
    library.run("show 1").ok().stdout_has("Count from far").never_prints("Change a comment");

    // The next review replaces this review's branch.
    assert_eq!(library.release_until_review()["version"], "1.0.0+1919-1");
    assert_eq!(library.git("log -1 --format=%P bump"), later);
    library.merge_review("merge --no-ff -m Merge origin/bump");
    assert_eq!(library.packaged_build(&library.release("")), 11919);
    assert_eq!(library.json("release")["outcome"], "unchanged");
}

#[test]
fn a_kill_at_any_point_leaves_one_review_and_one_number() {
    let library = Library::reviewed();
    let opening_points =
        ["after-bump", "before-review", "review-pushed", "review-commanded", "after-review"];
    let landing_points =
        ["before-review", "after-review", "journalled-review", "after-publish", "after-tag"];
    for (number, (opening, landing)) in (1918..).zip(opening_points.into_iter().zip(landing_points))
    {
        library.change();
        library.kill_at(opening);
        library.sh("rm -r state/projects/tiny/mirrors");
        assert_eq!(library.release_until_review()["build"]["new"], number, "{opening}");
        assert_eq!(library.sh("ls reviews | wc -l"), (number - 1917).to_string(), "{opening}");

        let landed = library.squash();
        library.kill_at(landing);
        library.change();
        let report = library.release("");
        assert_eq!(library.packaged_build(&report), number);
        assert_eq!(report["commit"], landed);
        assert_eq!(library.reserved_numbers("lib.git"), (1918..=number).collect_vec(), "{landing}");
    }
}

#[test]
fn a_review_survives_concurrent_releases_and_an_immediate_merge() {
    let library = Library::reviewed();
    library.sh(r#"sed 's/state"/other"/' config.toml >other.toml"#);
    let other_host = "! DEBWRIGHT_KILL_AT=after-bump $DEBWRIGHT -c other.toml release";
    let report = library
        .release_with_script_at("before-bump", other_host)
        .ok()
        .stderr_has("planning again")
        .json();
    assert_eq!(report["outcome"], "waiting");
    assert_eq!(report["build"]["new"], 1919);
    let processes = ["a", "b"].map(|name| library.start(name, "release --force"));
    assert_eq!(processes.map(|mut process| process.wait()), [Some(0); 2]);
    assert_eq!(library.sh("ls reviews | wc -l"), "1");
    assert_eq!(library.reserved_numbers("lib.git"), [1918, 1919]);
    library.run("cancel 1").ok();

    // The review is merged before the run starts to wait.
    let merge = "git -C lib.git update-ref refs/heads/main bump";
    let report = library.release_with_script_at("review-pushed", merge).ok().json();
    assert_eq!(report["outcome"], "released");
    assert_eq!(library.packaged_build(&report), 1920);
}

#[test]
fn a_cancelled_outdated_or_timed_out_review_is_reported_as_left_open() {
    let library = Library::reviewed();
    library.release_until_review();
    library
        .run("cancel 1")
        .ok()
        .stderr_has("https://git.example.com/pulls/1 is left open on the server");

    assert_eq!(library.release_until_review()["build"]["new"], 1919);
    library.push("By hand", "sed -i s/1917/2000/ versions.hpp");
    let ran = library
        .run("--json release")
        .ok()
        .stderr_has("the number on the branch changed")
        .stderr_has("pulls/2 is left open");
    assert_eq!(ran.json()["build"]["new"], 2001);

    library.set("project.tiny.commit", "review_timeout = '1ms'");
    let ran = library
        .run("--json release")
        .exits(1)
        .stderr_has("has not landed within 1ms")
        .stderr_has("pulls/3 is left open");
    assert_eq!(ran.json()["error"]["step"], "review");
    assert_eq!(ran.json()["resumable"], false);

    // The timeout does not apply to a review that has already been merged.
    assert_eq!(library.release_until_review()["build"]["new"], 2002);
    library.squash();
    assert_eq!(library.packaged_build(&library.release("")), 2002);
}

#[test]
fn a_review_that_cannot_be_opened_fails_and_keeps_its_number() {
    let library = Library::reviewed();
    library.sh("cd lib; git checkout -qb bump; git commit -qm Mine --allow-empty; \
         git push -q origin bump; git checkout -q main");
    library.run("release").exits(1).stderr_has("is not a bump commit and would be lost");
    assert_eq!(library.git("log -1 --format=%s bump"), "Mine");
    library.git("branch -D bump");
    library.write("open.sh", "echo the token has expired; exit 1");
    for _ in 0..2 {
        library
            .run("release")
            .exits(1)
            .stderr_has("review_command")
            .stderr_has("the token has expired");
    }
    library
        .write("open.sh", "MERGING=1 git -C lib.git update-ref refs/heads/main $DEBWRIGHT_COMMIT");
    let report = library.release("");
    assert_eq!(report["run"], 1);
    assert_eq!(library.packaged_build(&report), 1918);
}

#[test]
fn the_default_ref_gets_a_topic_and_a_change_id_and_the_servers_link_is_kept() {
    let library =
        Library::with_protected_branch("land = 'review'\nreview_options = ['r=team@example.com']");
    library.git("config receive.advertisePushOptions true");
    library.hook(
        "post-receive",
        "grep -q refs/for/ || exit 0; echo $GIT_PUSH_OPTION_0 $GIT_PUSH_OPTION_1 >../options
        echo '  javascript:alert(1) https://review.example.com/c/lib/+/7 Raise it [NEW]'",
    );
    assert_eq!(
        library.release_until_review()["review"]["url"],
        "https://review.example.com/c/lib/+/7"
    );
    assert_eq!(library.read("options"), "r=team@example.com topic=debwright-tiny-1.0.0-1918\n");
    let change_id =
        library.git("log -1 --format='%(trailers:key=Change-Id,valueonly)' refs/for/main");
    assert!(change_id.starts_with('I') && change_id.len() == 41, "{change_id}");

    library.switch_land_mode("review", "aside");
    library.edit("config.toml", "review_options = ['r=team@example.com']", "");
    library
        .run("release")
        .ok()
        .stderr_has("commit.land has changed")
        .stderr_has("lib/+/7 is left open")
        .stderr_has("1.0.0+1919-1");
}

#[test]
fn a_waiting_run_blocks_nothing_and_a_restarted_daemon_finishes_it() {
    let library = Library::reviewed();
    add_other_project(&library, "TINY_BUILD");
    library.set("project.other.commit", "land = 'aside'");
    library.edit("config.toml", "state_dir", "parallel_builds = 1\nstate_dir");
    let mut daemon = library.daemon();
    assert_eq!(library.json("release tiny")["outcome"], "waiting");
    library.release("other");
    assert!(!library.run("check").to_string().contains("a run is using them"));
    daemon.signal(Signal::SIGKILL);
    daemon.wait();

    let _daemon = library.daemon();
    assert_eq!(library.json("show 1")["outcome"], "waiting");
    library.squash();
    wait_until("run 1 is released", || library.json("show 1")["outcome"] == "released");
    assert_eq!(library.json("show 1")["attempts"].as_array().unwrap().len(), 2);
}

#[test]
fn a_header_in_another_repository_is_reviewed_there() {
    let library = Library::reviewed();
    library.write("code/tiny.c", library.read("lib/tiny.c"));
    library.sh("cp lib/tiny.h lib/build.sh lib/LICENSE code");
    library.publish_directory("code");
    library.edit("config.toml", "url = \"lib.git\"", "url = \"code.git\"");
    library.set("project.tiny.version", "url = 'lib.git'");
    library.release_until_review();
    let source =
        library.push_in("code", "Count from far", "sed -i 's/return /return 10000 + /' tiny.c");
    library.squash();
    let report = library.release("");
    assert_eq!(library.packaged_build(&report), 11918);
    assert_eq!(report["source_commit"], source);
    assert_eq!(library.json("release")["outcome"], "unchanged");
}

#[test]
fn a_merge_request_that_gitlab_has_not_opened_fails_the_run_and_is_requested_again() {
    let library = Library::with_protected_branch(
        "land = 'review'\nreview_ref = 'refs/heads/bump'\n\
         review_options = ['merge_request.create']",
    );
    library.git("config receive.advertisePushOptions true");
    let set_server_reply = |lines: &str| {
        let script =
            format!("[ \"$GIT_PUSH_OPTION_0\" != merge_request.create ] || printf '%s\\n' {lines}");
        library.hook("post-receive", &script);
    };
    set_server_reply(
        "\"Error encountered with push options 'merge_request.create': User access was denied\" \
         'To create a merge request for bump, visit:' https://git.example.com/merge_requests/new",
    );
    let report = library.run("--json release").exits(1).stderr_has("User access was denied").json();
    assert_eq!(report["review"]["state"], "failed");
    assert_eq!(report["review"]["url"], Value::Null);

    set_server_reply("'View merge request for bump:' https://git.example.com/merge_requests/7");
    let report = library.release_until_review();
    assert_eq!(report["review"]["url"], "https://git.example.com/merge_requests/7");
    assert_eq!(report["version"], "1.0.0+1918-1");
}
