//! Snapshots and exports.

use super::{AptClient, DISTRIBUTION, add, build_deb, kill_at, pool_files, repository};
use debwright_testing::gnupg::{gnupg, sign_with};
use jiff::Timestamp;
use serde_json::json;

use super::channels::queued_events;
use crate::support::{Scratch, wait_until};

const WEBHOOK: &str = "[[webhook]]\nurl = 'http://127.0.0.1:1'";

fn fetch_from(scratch: &Scratch, directory: &str, suite: &str) -> String {
    scratch.sh("rm -rf client");
    let url = format!("copy:{}", scratch.path(directory).display());
    AptClient::new(scratch, "client", &url, suite).fetch("tool")
}

/// Returns a time after all changes so far, and before all later ones.
fn pause_at_a_time() -> Timestamp {
    let next_second = || {
        let start = Timestamp::now().as_second();
        wait_until("the next second", || Timestamp::now().as_second() > start);
        Timestamp::now()
    };
    let time = next_second();
    next_second();
    time
}

fn snapshot_history(scratch: &Scratch) -> Vec<bool> {
    let history = scratch.json("history");
    history["snapshots"]
        .as_array()
        .unwrap()
        .iter()
        .map(|change| change["deleted"] == true)
        .collect()
}

#[test]
fn a_snapshot_keeps_its_files_and_never_changes_until_it_is_deleted() {
    let scratch = repository("keep = 1");
    add(&scratch, "tool", "1");
    let files = scratch.sh("find apt -name '*.deb' | sort");
    scratch.run("repo snapshot q1 --channel nightly").ok();
    assert_eq!(scratch.sh("find apt -name '*.deb' | sort"), files);

    add(&scratch, "tool", "2");
    scratch.run("repo prune --now").ok();
    assert_eq!(fetch_from(&scratch, "apt", "q1"), "tool_1_all.deb");
    assert_eq!(scratch.json("repo list")["snapshots"][0]["name"], "q1");
    scratch.run("repo key --channel q1").ok().stdout_has("Suites: q1").never_prints("warning");
    for command in
        ["promote 2 --to q1", "rollback --channel q1", "repo add tool_2.deb --channel q1"]
    {
        scratch.run(command).exits(1).stderr_has("snapshot");
    }
    scratch.run("repo snapshot q1 --channel nightly").exits(1).stderr_has("already a snapshot");
    scratch.run("repo snapshot Nightly --channel nightly").exits(1).stderr_has("already in use");
    scratch.run("repo snapshot nightly --delete").exits(2).stderr_has("is a channel");
    scratch.run("repo verify").ok().never_prints("warning");

    scratch.run("repo snapshot q1 --delete").ok();
    assert!(!scratch.path("apt/dists/q1").exists());
    assert_eq!(pool_files(&scratch), "tool_1_all.deb tool_2_all.deb");
    scratch.run("repo prune --now").ok();
    assert_eq!(pool_files(&scratch), "tool_2_all.deb");
    assert_eq!(snapshot_history(&scratch), [true, false]);

    scratch.run("repo snapshot q1 --channel nightly").ok();
    assert_eq!(fetch_from(&scratch, "apt", "q1"), "tool_2_all.deb");
}

#[test]
fn a_snapshot_of_an_earlier_time_needs_the_files_of_that_time() {
    let scratch = repository("keep = 2");
    add(&scratch, "tool", "1");
    let first = pause_at_a_time();
    add(&scratch, "tool", "2");
    let second = pause_at_a_time();
    scratch.run("rollback").ok();
    for version in ["3", "4"] {
        add(&scratch, "tool", version);
    }

    scratch.run(&format!("repo snapshot second --channel nightly --at {second}")).ok();
    assert_eq!(fetch_from(&scratch, "apt", "second"), "tool_2_all.deb");
    scratch.run(&format!("repo snapshot first --channel nightly --at {first}")).ok();
    assert_eq!(fetch_from(&scratch, "apt", "first"), "tool_1_all.deb");

    for name in ["first", "second"] {
        scratch.run(&format!("repo snapshot {name} --delete")).ok();
    }
    scratch.run("repo prune --now").ok();
    let at = |time: &str| scratch.run(&format!("repo snapshot old --channel nightly --at {time}"));
    at(&first.to_string()).exits(1).stderr_has("have been deleted");
    at("'2001-01-01 00:00 UTC'").exits(1).stderr_has("had no release");
    at("2999-01-01T00:00:00Z").exits(2).stderr_has("in the future");
}

#[test]
fn a_snapshot_survives_a_key_rotation_and_a_restore() {
    let scratch = repository("keep = 1");
    add(&scratch, "tool", "1");
    scratch.run("repo snapshot q1 --channel nightly").ok();
    gnupg(&scratch, "new new ed25519 sign never");
    for keys in [&["state/keys/apt.asc", "new.asc"][..], &["new.asc"]] {
        sign_with(&scratch, keys);
        scratch.run("repo sign").ok();
    }
    add(&scratch, "tool", "2");

    scratch.sh("mv apt copy; rm -r state");
    scratch.run(&format!("repo restore file://{}", scratch.path("copy").display())).ok();
    scratch.run("repo prune --now").ok();
    scratch.run("repo verify").ok();
    assert_eq!(fetch_from(&scratch, "apt", "q1"), "tool_1_all.deb");
    scratch.run("promote 2 --to q1").exits(1).stderr_has("snapshot");
}

#[test]
fn repeating_a_killed_snapshot_command_finishes_it_and_announces_it_once() {
    let create = "repo snapshot q1 --channel nightly";
    let delete = "repo snapshot q1 --delete";
    for (create_point, delete_point) in [
        ("apt-indexes-stored", "apt-signed"),
        ("apt-signed", "apt-committed"),
        ("apt-committed", "apt-head-removed"),
        ("snapshot-created", "snapshot-deleted"),
    ] {
        let scratch = repository(WEBHOOK);
        add(&scratch, "tool", "1");
        for (command, point) in [(create, create_point), (delete, delete_point)] {
            kill_at(&scratch, command, point);
            scratch.run("repo verify").ok();
            scratch.run(command).ok();
            scratch.run("repo verify").ok().never_prints("warning");
        }
        assert!(!scratch.path("apt/dists/q1").exists(), "{delete_point}");
        assert_eq!(snapshot_history(&scratch), [true, false], "{create_point}");
        assert_eq!(queued_events(&scratch), ["snapshot.created", "snapshot.deleted"]);
    }
}

#[test]
fn an_export_has_one_channel_and_nothing_else_with_or_without_a_daemon() {
    let scratch = repository(&format!("{DISTRIBUTION}\n[project.b]"));
    add(&scratch, "tool", "1");
    scratch.run("promote 1 --project tool --to stable").ok();
    add(&scratch, "tool", "2");
    add(&scratch, "unannounced", "1");
    let file = build_deb(&scratch, "other", "1.0", "Architecture: amd64");
    scratch.run(&format!("repo add {file} --distribution debian12 --channel stable")).ok();

    let check_export = |directory: &str| {
        let command = format!("repo export --channel stable --out {directory}");
        assert_eq!(scratch.json(&command)["directory"], json!(scratch.path(directory)));
        assert_eq!(fetch_from(&scratch, directory, "stable"), "tool_1_all.deb");
        scratch.run(&format!("repo verify file://{}", scratch.path(directory).display())).ok();
        let contents = scratch.sh(&format!(
            "find {directory}
             find {directory} -type f ! -name '*.deb' | xargs zcat -f | tr -cd '[:print:]'"
        ));
        assert!(contents.contains("other_1.0"));
        for secret in ["nightly", "unannounced", "tool_2"] {
            assert!(!contents.contains(secret), "{secret} in {contents}");
        }
        scratch.run(&command).exits(2).stderr_has("is not empty");
    };
    check_export("direct");
    scratch
        .run("repo export --channel stable --out apt/copy")
        .exits(2)
        .stderr_has("inside the repository");
    let _daemon = scratch.start("daemon", "daemon");
    wait_until("the daemon has started", || scratch.read("daemon.err").contains("started with"));
    check_export("through-daemon");
    scratch
        .run("repo export --channel missing --out other")
        .exits(2)
        .stderr_has("no channel missing");
}
