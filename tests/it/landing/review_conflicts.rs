//! Reviews during which someone else changes the history, the review's branch or the header.

use crate::release::changes::add_other_project;
use crate::support::library::Library;

/// Pushes a commit with a secret, and starts a run that bumps on top of that commit but fails to
/// open its review. Returns the project and the commit.
fn failed_to_open() -> (Library, String) {
    let library = Library::reviewed();
    let secret_commit = library.push("Add a secret", "echo dummy-secret >secret");
    library.sh("mv open.sh later.sh; echo 'exit 1' >open.sh");
    library.run("release").exits(1).stderr_has("review_command");
    library.sh("mv later.sh open.sh");
    (library, secret_commit)
}

fn refs_containing(library: &Library, remote: &str, commit: &str) -> String {
    library.try_sh(&format!("git -C {remote} for-each-ref --contains {commit}")).stdout
}

#[test]
fn a_commit_that_a_force_push_has_purged_is_not_pushed_again() {
    let (library, secret_commit) = failed_to_open();
    library.sh("cd lib; git reset -q --hard HEAD~; git push -qf");
    library.git("branch -D bump");
    library.git("branch -D debwright/tiny");
    assert_eq!(refs_containing(&library, "lib.git", &secret_commit), "");

    let report = library.release_until_review();
    assert_eq!(report["run"], 2);
    assert_eq!(report["build"]["new"], 1919);
    assert_eq!(library.json("show 1")["resumable"], false);
    assert_eq!(refs_containing(&library, "lib.git", &secret_commit), "");
}

#[test]
fn the_old_history_is_not_pushed_to_a_new_url() {
    let (library, secret_commit) = failed_to_open();
    library.sh("mkdir fresh; cp lib/{*.*,LICENSE} fresh");
    library.publish_directory("fresh");
    library.edit("config.toml", "lib.git", "fresh.git");

    assert_eq!(library.release_until_review()["run"], 2);
    assert_eq!(library.json("show 1")["resumable"], false);
    library.try_sh(&format!("git -C fresh.git cat-file -e {secret_commit}")).exits(1);
}

#[test]
fn two_projects_that_review_one_header_reserve_different_numbers() {
    let library = Library::reviewed();
    add_other_project(&library, "TINY_BUILD");
    let keys = "land = 'review'\nreview_ref = 'refs/heads/other'\nreview_command = 'sh -e open.sh'";
    library.set("project.other.commit", keys);
    let mut processes =
        ["tiny", "other"].map(|name| library.start(name, &format!("release {name}")));
    assert_eq!(processes.each_mut().map(|process| process.wait()), [Some(0); 2]);

    let mut numbers =
        [1, 2].map(|run| library.json(&format!("show {run}"))["build"]["new"].as_u64());
    numbers.sort();
    assert_eq!(numbers, [Some(1918), Some(1919)]);
}

#[test]
fn a_review_that_a_colleague_has_amended_is_not_overwritten() {
    let library = Library::reviewed();
    library.release_until_review();
    let amended = library.sh(
        "cd lib; git fetch -q; git checkout -q origin/bump; echo notes >NEWS; git add NEWS
        git commit -q --amend --no-edit; git push -qf origin HEAD:bump; git rev-parse HEAD; \
        git checkout -q main",
    );
    library.run("cancel 1").ok();
    library.run("release").exits(1).stderr_has("which someone has changed and would be lost");
    assert_eq!(library.git("rev-parse bump"), amended);

    library.git("branch -m bump kept");
    assert_eq!(library.release_until_review()["build"]["new"], 1919);
}
