//! A review whose history, branch or header someone else changes.

use crate::release::changes::add_other_project;
use crate::support::library::Library;

/// The first run has made its bump on top of the returned commit, and has failed to open its review.
fn failed_to_open() -> (Library, String) {
    let lib = Library::reviewed();
    let leak = lib.push("Add a secret", "echo dummy-secret >secret");
    lib.sh("mv open.sh later.sh; echo 'exit 1' >open.sh");
    lib.run("release").exits(1).stderr_has("review_command");
    lib.sh("mv later.sh open.sh");
    (lib, leak)
}

fn branches_with(lib: &Library, remote: &str, commit: &str) -> String {
    lib.try_sh(&format!("git -C {remote} for-each-ref --contains {commit}")).stdout
}

#[test]
fn a_commit_that_a_force_push_has_purged_is_not_pushed_again() {
    let (lib, leak) = failed_to_open();
    lib.sh("cd lib; git reset -q --hard HEAD~; git push -qf");
    lib.git("branch -D bump");
    lib.git("branch -D debwright/tiny");
    assert_eq!(branches_with(&lib, "lib.git", &leak), "");

    let report = lib.waits();
    assert_eq!((&report["run"], &report["build"]["new"]), (&2.into(), &1919.into()));
    assert_eq!(lib.json("show 1")["resumable"], false);
    assert_eq!(branches_with(&lib, "lib.git", &leak), "");
}

#[test]
fn the_old_history_is_not_pushed_to_a_new_url() {
    let (lib, leak) = failed_to_open();
    lib.sh("mkdir fresh; cp lib/{*.*,LICENSE} fresh");
    lib.publish_directory("fresh");
    lib.edit("config.toml", "lib.git", "fresh.git");

    assert_eq!(lib.waits()["run"], 2);
    assert_eq!(lib.json("show 1")["resumable"], false);
    lib.try_sh(&format!("git -C fresh.git cat-file -e {leak}")).exits(1);
}

#[test]
fn two_projects_that_review_one_header_reserve_different_numbers() {
    let lib = Library::reviewed();
    add_other_project(&lib, "TINY_BUILD");
    let keys = "land = 'review'\nreview_ref = 'refs/heads/other'\nreview_command = 'sh -e open.sh'";
    lib.set("project.other.commit", keys);
    let mut calls = ["tiny", "other"].map(|name| lib.start(name, &format!("release {name}")));
    assert_eq!(calls.each_mut().map(|call| call.wait()), [Some(0); 2]);

    let mut numbers = [1, 2].map(|run| lib.json(&format!("show {run}"))["build"]["new"].as_u64());
    numbers.sort();
    assert_eq!(numbers, [Some(1918), Some(1919)]);
}

#[test]
fn a_review_that_a_colleague_has_amended_is_not_overwritten() {
    let lib = Library::reviewed();
    lib.waits();
    let amended = lib.sh(
        "cd lib; git fetch -q; git checkout -q origin/bump; echo notes >NEWS; git add NEWS
        git commit -q --amend --no-edit; git push -qf origin HEAD:bump; git rev-parse HEAD; git checkout -q main",
    );
    lib.run("cancel 1").ok();
    lib.run("release").exits(1).stderr_has("which someone has changed and would be lost");
    assert_eq!(lib.git("rev-parse bump"), amended);

    lib.git("branch -m bump kept");
    assert_eq!(lib.waits()["build"]["new"], 1919);
}
