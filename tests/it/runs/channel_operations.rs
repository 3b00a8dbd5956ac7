//! Promotions and rollbacks that are interrupted, repeated or mixed with other runs.

use nix::sys::signal::Signal;

use super::*;
use crate::notifications::receiver::Receiver;
use crate::support::wait_until;

#[test]
fn a_rollback_that_waits_for_a_release_withdraws_the_version_that_was_current_when_it_began() {
    let library = library_with_releases(2, "");
    library.block_builds();
    let mut repair = library.start("repair", "release");
    library.wait_for_log(3, "the build is blocked", 1);
    let mut rollback = library.start("rollback", "rollback");
    wait_until("the rollback waits", || {
        library.read("rollback.err").contains("waiting for another run")
    });
    library.unblock_builds();
    assert_eq!(repair.wait(), Some(0));
    assert_eq!(rollback.wait(), Some(0));
    assert_eq!(published_versions(&library, "nightly"), ["1918-1", "1920-1"]);
    let stdout = library.read("rollback.out");
    assert!(stdout.contains("get the higher release"), "{stdout}");
    assert!(!stdout.contains("downgrade"), "{stdout}");
}

#[test]
fn a_rollback_of_a_named_version_withdraws_it_only_once() {
    let library = library_with_releases(3, "");
    library.run("rollback 1917").exits(1).stderr_has("does not contain tiny 1917");
    assert_eq!(library.json("rollback 1919")["outcome"], "rolled_back");
    library.run("rollback 1.0.0+1919-1").ok().stdout_has("already withdrawn");
    assert_eq!(published_versions(&library, "nightly"), ["1918-1", "1920-1"]);
    assert_eq!(history(&library).len(), 4);
}

/// An `after_publish` that copies the repository to `mirror`. It first creates the file `copying`,
/// waits while the file `slow` exists, and fails if the file `down` exists.
const COPY_TO_MIRROR: &str = "after_publish = 'touch copying; \
    while [ -e slow ]; do sleep 0.05; done; test ! -e down; rm -rf mirror; cp -a apt mirror'";

#[test]
fn a_rollback_that_is_killed_during_the_sync_is_finished_by_repeating_the_command() {
    let library = library_with_releases(3, COPY_TO_MIRROR);
    let receiver = Receiver::start();
    library.append("config.toml", &receiver.table());
    library.sh("touch slow; rm copying");
    let mut first = library.start("first", "rollback");
    wait_until("the copy begins", || library.path("copying").exists());
    first.signal(Signal::SIGKILL);
    first.wait();
    assert_eq!(library.json("show 4")["outcome"], "interrupted");
    assert!(receiver.types().is_empty());

    library.sh("rm slow");
    assert_eq!(library.json("rollback")["run"], 4);
    assert_eq!(published_versions(&library, "nightly"), ["1918-1", "1919-1"]);
    assert_eq!(receiver.types(), ["release.rolled_back"]);
    library.sh("cmp {apt,mirror}/dists/nightly/InRelease");
    assert_eq!(library.json("rollback")["version"], "1.0.0+1919-1");
}

#[test]
fn repeating_a_rollback_that_the_daemon_has_finished_withdraws_nothing_more() {
    let library = library_with_releases(3, COPY_TO_MIRROR);
    library.kill_command_at("rollback", "before-sync");
    let _daemon = library.daemon();
    wait_until("the daemon has finished the rollback", || {
        library.json("show 4")["outcome"] == "rolled_back"
    });
    library.run("rollback").ok().stderr_has("run 4 has already made this rollback");
    assert_eq!(published_versions(&library, "nightly"), ["1918-1", "1919-1"]);
    assert_eq!(library.json("rollback")["version"], "1.0.0+1919-1");
}

#[test]
fn a_promotion_or_rollback_whose_sync_fails_succeeds_once_any_command_has_synced() {
    for (command, outcome) in
        [("promote 1919 --to stable", "promoted"), ("rollback", "rolled_back")]
    {
        for finishing_command in [command, "repo sync", "release"] {
            let library = library_with_releases(2, COPY_TO_MIRROR);
            library.write("down", "");
            let failed =
                library.run(&format!("--json {command}")).exits(1).stderr_has("repo sync").json();
            assert_eq!(failed["outcome"], "failed");
            assert_eq!(failed["error"]["step"], "sync");
            library.sh("rm down");
            library.run(finishing_command).ok();
            assert_eq!(
                library.json("show 3")["outcome"],
                outcome,
                "{command}, then {finishing_command}"
            );
            library.sh("diff -r {apt,mirror}/dists");
        }
    }
}

#[test]
fn a_killed_promotion_that_changed_nothing_is_abandoned_by_a_different_command() {
    let library = library_with_releases(2, "");
    library.kill_command_at("promote 1919 --to stable", "before-publish");
    library.run("promote 1918 --to stable").ok().stderr_has("run 3 is abandoned");
    assert_eq!(published_versions(&library, "stable"), ["1918-1"]);
}

#[test]
fn a_release_that_is_withdrawn_before_its_tag_is_not_tagged_announced_or_rebuilt() {
    let library = library_with_releases(1, "");
    let receiver = Receiver::start();
    library.append("config.toml", &receiver.table());
    library.change();
    library.hook("update", "case $1 in refs/tags/*) exit 1; esac");
    library.run("release").exits(1);
    library.sh("rm lib.git/hooks/update; $DEBWRIGHT rollback");
    library
        .run("release")
        .ok()
        .stderr_has("its release was withdrawn")
        .stdout_has("unchanged since 1.0.0+1919-1");
    assert_eq!(library.json("show 2")["outcome"], "withdrawn");
    assert_eq!(library.tags(), ["tiny/1.0.0+1918"]);
    assert!(!receiver.types().contains(&"release.succeeded".to_owned()));
    library.change();
    assert_eq!(library.release("")["version"], "1.0.0+1920-1");
}

#[test]
fn cancelling_a_rollback_reports_whether_the_release_was_already_withdrawn() {
    let library = library_with_releases(2, "");
    library.kill_command_at("rollback", "rollback-paused");
    library.run("cancel 3").ok().never_prints("has been changed");
    library.kill_command_at("rollback", "rollback-withdrawn");
    library.run("cancel 4").ok().stderr_has("nightly has been changed");
    assert_eq!(published_versions(&library, "nightly"), ["1918-1"]);
}

#[test]
fn a_resumed_rollback_does_not_pause_a_project_that_was_unpaused() {
    for point in ["rollback-paused", "rollback-withdrawn"] {
        let library = library_with_releases(2, "");
        library.kill_command_at("rollback", point);
        library.run("status").ok().stdout_has("paused by the rollback");
        library.run("unpause").ok();
        assert_eq!(library.json("rollback")["outcome"], "rolled_back");
        library.run("status").ok().never_prints("paused by the rollback");
    }
}

#[test]
fn repeating_a_cancelled_or_killed_rollback_applies_to_the_same_release() {
    let library = library_with_releases(3, COPY_TO_MIRROR);
    library.write("down", "");
    library.run("rollback").exits(1);
    library.run("cancel 4").ok();
    library.run("history").ok().stdout_has("cancelled rollback");
    library.sh("rm down");
    assert_eq!(library.json("rollback")["version"], "1.0.0+1920-1");
    library.sh("diff -r {apt,mirror}/dists");

    library.kill_command_at("rollback", "before-sync");
    library.run("cancel 6").exits(1).stderr_has("repeating the same `debwright rollback` command");
    library.run("repo sync").ok().stderr_has("1.0.0+1919-1 rolled_back in nightly");
    library
        .run("rollback")
        .ok()
        .stderr_has("already made this rollback")
        .stdout_has("libtiny1=1.0.0+1918-1");
    assert_eq!(published_versions(&library, "nightly"), ["1918-1"]);
}

#[test]
fn cancelling_a_withdrawn_release_reports_that_it_was_published() {
    let library = new_library(COPY_TO_MIRROR);
    library.write("down", "");
    for command in ["release", "rollback"] {
        library.run(command).exits(1);
    }
    library.run("cancel 1").ok().stderr_has("was published in nightly, and has been withdrawn");
}

#[test]
fn a_rollback_of_a_renamed_project_explains_how_to_downgrade_to_its_old_release() {
    let library = library_with_releases(1, "");
    library
        .write("config.toml", library.read("config.toml").replace("project.tiny", "project.kite"));
    library.release("");
    library.run("rollback").ok().stdout_has("libtiny1=1.0.0+1918-1");
}
