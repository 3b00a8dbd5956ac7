//! Kills and a full disk between the durable steps of a change to the repository.

use super::channels::{query_journal, queued_events, with_three_builds};
use super::*;

/// The crash points before InRelease is replaced.
const BEFORE_COMMIT: [&str; 7] = [
    "apt-package-copied",
    "apt-package-placed",
    "apt-package-copied:2",
    "apt-package-placed:2",
    "apt-indexes-stored",
    "apt-signed",
    "apt-indexes-named",
];

#[test]
fn a_kill_at_any_point_of_a_publish_leaves_the_old_or_the_new_repository_intact() {
    let scratch = repository("keep = 1\ngrace = '1ms'");
    for version in ["1", "2", "3"] {
        build_deb(&scratch, "tool", version, "");
        build_deb(&scratch, "data", version, "Source: tool");
    }
    scratch.run("repo add tool_1.deb data_1.deb").ok();
    scratch.run("repo add tool_2.deb data_2.deb").ok();
    scratch.sh("cp -a apt before");
    let command = "repo add tool_3.deb data_3.deb";

    // Each crash point comes with the version that clients must get after the kill.
    let before_commit = BEFORE_COMMIT.map(|point| (point, 2));
    let after_commit = ["apt-committed", "apt-file-deleted"].map(|point| (point, 3));
    for (point, version) in before_commit.into_iter().chain(after_commit) {
        scratch.sh("rm -rf apt client; cp -a before apt");
        kill_at(&scratch, command, point);
        scratch.run("repo verify").ok();
        let fetched = AptClient::on_disk(&scratch, "client").fetch("tool data");
        assert_eq!(fetched, format!("data_{version}_all.deb tool_{version}_all.deb"), "{point}");

        scratch.run(command).ok();
        scratch.run("repo verify").ok().never_prints("warning");
        assert_eq!(published_releases(&scratch, "nightly"), ["tool 3"], "{point}");
        assert_eq!(
            scratch.sh("find apt -name '.debwright*' -o -name '*_1_all.deb'"),
            "",
            "{point}"
        );
    }
}

#[test]
fn a_killed_first_publish_is_finished_with_the_same_key() {
    let other_points = ["apt-key-generated", "apt-key-published", "apt-committed"];
    for point in BEFORE_COMMIT.into_iter().chain(other_points) {
        let scratch = repository("");
        let command = format!("repo add {}", build_deb(&scratch, "tool", "1", ""));
        kill_at(&scratch, &command, point);
        let key = scratch.read("state/keys/apt.asc");
        scratch.run(&command).ok();
        scratch.run("repo verify").ok().never_prints("warning");
        assert_eq!(scratch.read("state/keys/apt.asc"), key, "{point}");
    }
}

#[test]
fn prune_cleans_up_after_a_killed_publish_that_is_not_repeated() {
    let scratch = repository("");
    add(&scratch, "tool", "1");
    kill_at(
        &scratch,
        &format!("repo add {}", build_deb(&scratch, "other", "1", "")),
        "apt-package-copied",
    );
    kill_at(
        &scratch,
        &format!("repo add {}", build_deb(&scratch, "tool", "2", "")),
        "apt-indexes-named",
    );
    scratch.run("repo verify").ok().stderr_has("apt fetches it by hash");
    let changed = format!("repo add {}", build_deb(&scratch, "tool", "2", "Section: other"));
    scratch.run(&changed).exits(1).stderr_has("debwright repo prune");

    scratch.run("repo prune").ok();
    assert_eq!(pool_files(&scratch), "tool_1_all.deb");
    scratch.run("repo verify").ok().never_prints("warning");
    scratch.run(&changed).ok();
}

#[test]
fn repeating_a_killed_rollback_or_promotion_finishes_it_exactly_once() {
    for point in ["rollback-paused", "apt-signed", "rollback-withdrawn"] {
        let scratch = with_three_builds();
        kill_at(&scratch, "rollback", point);
        assert_eq!(
            query_journal(&scratch, "SELECT name FROM projects WHERE paused IS NOT NULL"),
            ["tool"]
        );
        let report = scratch.json("rollback");
        assert_eq!(report["version"], "1.2.0+10.0-1", "{point}");
        assert_eq!(report["previous_version"], "1.2.0+9.0-1", "{point}");
        assert_eq!(published_releases(&scratch, "nightly").len(), 2, "{point}");
        assert_eq!(queued_events(&scratch), ["release.rolled_back"], "{point}");
        assert_eq!(query_journal(&scratch, "SELECT outcome FROM runs"), ["rolled_back"], "{point}");
    }
    for point in ["apt-signed", "promote-published"] {
        let scratch = with_three_builds();
        kill_at(&scratch, "promote 9 --to stable", point);
        assert_eq!(scratch.json("promote 9 --to stable")["outcome"], "promoted", "{point}");
        assert_eq!(queued_events(&scratch), ["release.promoted"], "{point}");
        assert_eq!(query_journal(&scratch, "SELECT outcome FROM runs"), ["promoted"], "{point}");
    }
}

#[test]
fn a_full_disk_leaves_the_old_repository_intact() {
    let scratch = repository("");
    add(&scratch, "tool", "1");
    build_deb(&scratch, "tool", "2", "");
    // Each round frees one more page, so each write of a publish fails in turn.
    scratch.sh(r#"mv apt before; mkdir apt
        unshare -m bash -euc '
            mount -t tmpfs -o size=1m tmpfs apt; cp -a before/. apt
            cat /dev/zero >apt/filler || true
            rounds=0
            until $DEBWRIGHT repo add tool_2.deb 2>error; do
                grep "No space left" error; $DEBWRIGHT repo verify
                truncate -s -4096 apt/filler; rounds=$((rounds + 1)); test $rounds -lt 50
            done
            test $rounds -ge 3; $DEBWRIGHT repo verify | grep "3 package files"'"#);
}
