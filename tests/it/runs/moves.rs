//! Promotions and rollbacks among other runs.

use nix::sys::signal::Signal;

use super::*;
use crate::notifications::receiver::Receiver;
use crate::support::wait_until;

#[test]
fn a_rollback_that_waits_for_the_repair_withdraws_what_was_newest_when_it_was_given() {
    let lib = released(2, "");
    lib.close_gate();
    let mut repair = lib.start("repair", "release");
    lib.wait_for_log(3, "waiting at the gate", 1);
    let mut rollback = lib.start("rollback", "rollback");
    wait_until("the rollback waits", || {
        lib.read("rollback.err").contains("waiting for another run")
    });
    lib.open_gate();
    assert_eq!((repair.wait(), rollback.wait()), (Some(0), Some(0)));
    assert_eq!(offered(&lib, "nightly"), ["1918-1", "1920-1"]);
    let said = lib.read("rollback.out");
    assert!(said.contains("get the higher release") && !said.contains("downgrade"), "{said}");
}

#[test]
fn a_rollback_takes_a_version_and_withdraws_it_only_once() {
    let lib = released(3, "");
    lib.run("rollback 1917").exits(1).stderr_has("does not contain tiny 1917");
    assert_eq!(lib.json("rollback 1919")["outcome"], "rolled_back");
    lib.run("rollback 1.0.0+1919-1").ok().stdout_has("already withdrawn");
    assert_eq!(offered(&lib, "nightly"), ["1918-1", "1920-1"]);
    assert_eq!(history(&lib).len(), 4);
}

/// `after_publish` says that it has begun, waits while there is a file `slow`, and fails on `down`.
const COPY: &str = "after_publish = 'touch copying; while [ -e slow ]; do sleep 0.05; done; test ! -e down; rm -rf mirror; cp -a apt mirror'";

#[test]
fn a_rollback_that_is_killed_while_it_copies_is_finished_by_the_same_call() {
    let (lib, receiver) = (released(3, COPY), Receiver::start());
    lib.append("config.toml", &receiver.table());
    lib.sh("touch slow; rm copying");
    let mut first = lib.start("first", "rollback");
    wait_until("it copies", || lib.path("copying").exists());
    first.signal(Signal::SIGKILL);
    first.wait();
    assert_eq!(lib.json("show 4")["outcome"], "interrupted");
    assert!(receiver.types().is_empty());
    lib.sh("rm slow");
    assert_eq!(lib.json("rollback")["run"], 4);
    assert_eq!(offered(&lib, "nightly"), ["1918-1", "1919-1"]);
    assert_eq!(receiver.types(), ["release.rolled_back"]);
    lib.sh("cmp {apt,mirror}/dists/nightly/InRelease");
    assert_eq!(lib.json("rollback")["version"], "1.0.0+1919-1");
}

#[test]
fn a_rollback_that_the_daemon_has_finished_is_not_made_again_by_whoever_repeats_it() {
    let lib = released(3, COPY);
    lib.kill_call_at("rollback", "before-sync");
    let _daemon = lib.daemon();
    wait_until("the daemon has finished it", || lib.json("show 4")["outcome"] == "rolled_back");
    lib.run("rollback").ok().stderr_has("run 4 has already made this rollback");
    assert_eq!(offered(&lib, "nightly"), ["1918-1", "1919-1"]);
    assert_eq!(lib.json("rollback")["version"], "1.0.0+1919-1");
}

#[test]
fn a_move_whose_copy_fails_is_no_success_until_some_call_has_copied() {
    for (call, outcome) in [("promote 1919 --to stable", "promoted"), ("rollback", "rolled_back")] {
        for finish in [call, "repo sync", "release"] {
            let lib = released(2, COPY);
            lib.write("down", "");
            let failed = lib.run(&format!("--json {call}")).exits(1).stderr_has("repo sync").json();
            assert_eq!(
                (&failed["outcome"], &failed["error"]["step"]),
                (&"failed".into(), &"sync".into())
            );
            lib.sh("rm down");
            lib.run(finish).ok();
            assert_eq!(lib.json("show 3")["outcome"], outcome, "{call}, then {finish}");
            lib.sh("diff -r {apt,mirror}/dists");
        }
    }
}

#[test]
fn a_killed_promotion_that_changed_nothing_does_not_happen_behind_another_command() {
    let lib = released(2, "");
    lib.kill_call_at("promote 1919 --to stable", "before-publish");
    lib.run("promote 1918 --to stable").ok().stderr_has("run 3 is abandoned");
    assert_eq!(offered(&lib, "stable"), ["1918-1"]);
}

#[test]
fn a_release_that_is_withdrawn_before_its_tag_is_neither_tagged_nor_announced_nor_made_again() {
    let (lib, receiver) = (released(1, ""), Receiver::start());
    lib.append("config.toml", &receiver.table());
    lib.change();
    lib.hook("update", "case $1 in refs/tags/*) exit 1; esac");
    lib.run("release").exits(1);
    lib.sh("rm lib.git/hooks/update; $DEBWRIGHT rollback");
    lib.run("release")
        .ok()
        .stderr_has("its release was withdrawn")
        .stdout_has("unchanged since 1.0.0+1919-1");
    assert_eq!(lib.json("show 2")["outcome"], "withdrawn");
    assert_eq!(lib.tags(), ["tiny/1.0.0+1918"]);
    assert!(!receiver.types().contains(&"release.succeeded".to_owned()));
    lib.change();
    assert_eq!(lib.release("")["version"], "1.0.0+1920-1");
}

#[test]
fn a_cancelled_rollback_says_whether_it_had_withdrawn_its_release() {
    let lib = released(2, "");
    lib.kill_call_at("rollback", "rollback-paused");
    lib.run("cancel 3").ok().never_prints("has been changed");
    lib.kill_call_at("rollback", "rollback-withdrawn");
    lib.run("cancel 4").ok().stderr_has("nightly has been changed");
    assert_eq!(offered(&lib, "nightly"), ["1918-1"]);
}

#[test]
fn a_rollback_that_was_cancelled_or_killed_is_still_the_one_that_a_repeat_means() {
    let lib = released(3, COPY);
    lib.write("down", "");
    lib.run("rollback").exits(1);
    lib.run("cancel 4").ok();
    lib.run("history").ok().stdout_has("cancelled rollback");
    lib.sh("rm down");
    assert_eq!(lib.json("rollback")["version"], "1.0.0+1920-1");
    lib.sh("diff -r {apt,mirror}/dists");

    lib.kill_call_at("rollback", "before-sync");
    lib.run("cancel 6").exits(1).stderr_has("the same `debwright rollback` again");
    lib.run("repo sync").ok().stderr_has("1.0.0+1919-1 rolled_back in nightly");
    lib.run("rollback")
        .ok()
        .stderr_has("already made this rollback")
        .stdout_has("libtiny1=1.0.0+1918-1");
    assert_eq!(offered(&lib, "nightly"), ["1918-1"]);
}

#[test]
fn a_release_that_is_withdrawn_and_then_cancelled_says_that_it_was_published() {
    let lib = library(COPY);
    lib.write("down", "");
    for call in ["release", "rollback"] {
        lib.run(call).exits(1);
    }
    lib.run("cancel 1").ok().stderr_has("was published in nightly, and has been withdrawn");
}

#[test]
fn clients_of_a_renamed_project_are_told_how_to_get_back_to_its_old_release() {
    let lib = released(1, "");
    lib.write("config.toml", lib.read("config.toml").replace("project.tiny", "project.kite"));
    lib.release("");
    lib.run("rollback").ok().stdout_has("libtiny1=1.0.0+1918-1");
}
