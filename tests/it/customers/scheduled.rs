//! Scheduled promotions.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::notifications::receiver::Receiver;
use crate::stacks::fixture::{
    PAIR, export_extra, outcomes, published_releases, stack, text, use_extra,
};
use crate::support::library::Library;
use crate::support::{Ran, wait_until};

fn promote_on_schedule(library: &Library, soak: &str) {
    let schedule = Library::distant_schedule();
    let keys =
        format!("promote = {{ from = 'nightly', schedule = '{schedule}', soak = '{soak}' }}");
    library.set("channel.stable", &keys);
}

/// Runs a daemon until it has done one scheduled promotion.
fn promote_once(library: &Library) {
    library.make_schedules_due();
    let mut daemon = library.daemon();
    wait_until("the promotion has ended", || {
        library.read("daemon.err").contains("promotion into stable has ended")
    });
    daemon.signal(Signal::SIGTERM);
    assert_eq!(daemon.wait(), Some(0));
    library.run("notify flush").ok();
}

/// Runs a command as if it were some days ago.
fn days_ago(library: &Library, days: u32, arguments: &str) {
    library.sh(&format!(
        "NO_FAKE_STAT=1 DONT_FAKE_MONOTONIC=1 faketime -f -{days}d $DEBWRIGHT {arguments}"
    ));
}

#[test]
fn the_newest_release_that_has_soaked_and_was_not_withdrawn_is_promoted() {
    let library = Library::quick();
    for days in [9, 8, 7, 1] {
        days_ago(&library, days, "release --force");
    }
    library.run("promote 1920 --to testing").ok();
    library.run("rollback --channel testing").ok();
    promote_on_schedule(&library, "3d");

    let upcoming = &library.json("status")["promotions"][0];
    assert_eq!(upcoming["releases"], json!([{ "project": "tiny", "version": "1.0.0+1919-1" }]));
    library.run("status").ok().stdout_has("1.0.0+1921-1 is soaking until");

    let receiver = Receiver::start();
    library.append("config.toml", &receiver.table());
    promote_once(&library);
    let event = receiver.wait_for("release.promoted");
    assert_eq!(event["data"]["trigger"], "schedule");
    assert_eq!(library.versions_in("stable"), ["1.0.0+1919-1"]);
}

#[test]
fn a_release_waits_until_the_dependency_that_it_needs_has_soaked() {
    let library = stack(&PAIR);
    days_ago(&library, 9, "release --all");
    export_extra(&library, "bottom");
    use_extra(&library, "app", "bottom");
    days_ago(&library, 8, "release --all");
    library.run("promote 102 --project bottom --to testing").ok();
    library.run("rollback --project bottom --channel testing").ok();
    promote_on_schedule(&library, "3d");

    library.run("promote --soaked --to stable").ok().stderr_has("app 1.0.0+102-1 is held back");
    assert_eq!(published_releases(&library, "--channel stable"), "app 101, bottom 101");
}

#[test]
fn a_stop_is_reported_as_a_failure_and_never_accepted() {
    let library = Library::with_branch();
    library.push_fix("Fix a crash");
    library.release_branch();
    library.push("Rename it", "sed -i s/tiny_build/tiny_number/ tiny.[ch]");
    library.set("project.tiny.verify", "abi = 'off'");
    library.release("");
    library.edit("config.toml", "abi = 'off'", "");
    promote_on_schedule(&library, "0s");
    library.run("status").ok().stdout_has("will stop").stdout_has("Fix a crash");

    let receiver = Receiver::start();
    library.append("config.toml", &receiver.table());
    promote_once(&library);
    let failure = &receiver.wait_for("release.failed")["data"];
    assert_eq!(failure["kind"], "promote");
    assert!(text(&failure["error"]["message"]).contains("Fix a crash"), "{failure:#}");

    library.push("Fix a crash", "echo fixed >>FIXES");
    library.release("");
    promote_once(&library);
    let failure = &library.json("status")["promotions"][0]["failure"];
    assert!(failure["error"].to_string().contains("tiny_build"), "{failure:#}");
    assert_eq!(library.versions_in("stable").last().unwrap(), "1.0.0+1918.1-1");

    library.run("promote --soaked --to stable --accept-abi-break").ok();
    assert_eq!(library.versions_in("stable").last().unwrap(), "1.0.0+1920-1");
    assert_eq!(library.json("status")["promotions"][0]["failure"], Value::Null);
}

#[test]
fn a_rollback_pauses_the_schedule() {
    let library = Library::quick();
    promote_on_schedule(&library, "0s");
    library.release("");
    library.run("promote --soaked --to stable").ok();
    library.run("rollback --channel stable").ok().stdout_has("debwright unpause --channel stable");
    library.release("--force");

    promote_once(&library);

    assert_eq!(library.versions_in("stable"), [""; 0]);
    library
        .run("unpause")
        .ok()
        .stdout_has("were not paused")
        .stdout_has("unpause --channel stable");
    library.run("unpause --channel stable").ok();
    promote_once(&library);
    assert_eq!(library.versions_in("stable"), ["1.0.0+1919-1"]);
}

#[test]
fn a_promotion_that_was_killed_is_finished_once() {
    for point in ["before-publish", "apt-signed", "promote-published"] {
        let library = Library::quick();
        library.release("");
        promote_on_schedule(&library, "0s");
        library.make_schedules_due();
        assert_eq!(Ran::of(library.debwright("daemon").env("DEBWRIGHT_KILL_AT", point)).code, None);

        let _restarted = library.daemon();
        wait_until("the promotion ends", || {
            library.json("history")["runs"][0]["outcome"] == "promoted"
        });
        assert_eq!(outcomes(&library.json("history")).matches("promoted").count(), 1, "{point}");
        library.run("repo verify").ok();
    }
}

#[test]
fn each_channel_keeps_its_own_number_of_releases() {
    let library = Library::quick();
    library.set("apt", "keep = 1");
    library.set("channel.stable", "keep = 2");
    for build in 1918..=1920 {
        library.release("--force");
        library.run(&format!("promote {build} --to stable")).ok();
    }
    assert_eq!(library.versions_in("nightly"), ["1.0.0+1920-1"]);
    assert_eq!(library.versions_in("stable"), ["1.0.0+1919-1", "1.0.0+1920-1"]);
}

#[test]
fn a_promotion_that_has_waited_for_a_release_selects_again() {
    let library = Library::quick();
    library.block_builds();
    library.unblock_builds();
    library.release("");
    promote_on_schedule(&library, "0s");
    library.make_schedules_due();
    library.block_builds();
    let mut release = library.start("release", "release --force");
    library.wait_for_log(2, "the build is blocked", 1);

    let _daemon = library.daemon();
    wait_until("the promotion waits", || {
        library.read("daemon.err").contains("waiting for another run")
    });
    library.unblock_builds();
    assert_eq!(release.wait(), Some(0));
    wait_until("the promotion has ended", || {
        library.read("daemon.err").contains("into stable has ended")
    });
    assert_eq!(outcomes(&library.json("history")), "tiny promoted, tiny released, tiny released");
    assert_eq!(library.versions_in("stable"), ["1.0.0+1919-1"]);
}
