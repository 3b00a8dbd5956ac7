//! `land = "aside"` and `land = "local"`, which keep the bumps off the project's branch.

use itertools::Itertools;
use serde_json::json;

use crate::support::library::Library;

/// The git repository that receives the bumps and tags with `land = "local"`.
const LOCAL_REPOSITORY: &str = "state/git/tiny.git";

#[test]
fn a_push_to_a_protected_branch_suggests_other_land_modes_and_aside_works() {
    let library = Library::with_protected_branch("land = 'push'");
    library
        .run("release")
        .exits(1)
        .stderr_has("protected")
        .stderr_has("\"aside\"")
        .stderr_has("\"local\"");
    library.switch_land_mode("push", "aside");
    let start = library.git("rev-parse main");
    let first = library.release("");
    assert_eq!(library.packaged_build(&first), 1918);
    assert_eq!(library.git("rev-parse main"), start);
    assert_eq!(library.git("log -1 --format=%P debwright/tiny"), start);
    assert_eq!(library.json("release")["outcome"], "unchanged");

    let change = library.change();
    let before = library.git("rev-parse debwright/tiny");
    let second = library.release("");
    assert_eq!(library.git("log -1 --format=%P debwright/tiny"), format!("{change} {before}"));
    assert_eq!(library.git("diff --name-only main debwright/tiny"), "versions.hpp");
    assert_eq!(second["commit"], library.git("rev-parse tiny/1.0.0+1919^{}"));
    assert_eq!(second["build"], json!({ "old": 1918, "new": 1919 }));
    assert_eq!(library.packaged_build(&second), 1919);
    let notes = library.json(&format!("show {}", second["run"]))["notes"]["changes"].clone();
    assert_eq!(notes.as_array().unwrap().len(), 1, "{notes}");
    library.run("release --bump minor").exits(2).stderr_has("would never reach the branch");
}

#[test]
fn local_mode_pushes_nothing_and_survives_the_loss_of_its_mirrors() {
    let library = Library::with_protected_branch("land = 'local'");
    library.hook("pre-receive", "! grep -q -v refs/heads/main || touch ../pushed");
    assert!(library.check_result("push").starts_with("passed: nothing is pushed"));
    let first = library.release("");
    assert_eq!(
        first["commit"],
        library.sh(&format!("git -C {LOCAL_REPOSITORY} rev-parse tiny/1.0.0+1918^{{}}"))
    );

    library.sh("rm -r state/projects");
    assert_eq!(library.json("release")["outcome"], "unchanged");
    library.sh("rm -r state/projects");
    assert_eq!(library.json("reproduce 1")["identical"], true);
    library.change();
    library.write(&format!("{LOCAL_REPOSITORY}/refs/heads/debwright/tiny.lock"), "");
    assert_eq!(library.packaged_build(&library.release("")), 1919);
    assert_eq!(library.git("for-each-ref --format='%(refname)'"), "refs/heads/main");
    assert!(!library.path("pushed").exists());
}

#[test]
fn a_run_killed_around_the_bump_or_the_tag_resumes_with_the_same_build_number() {
    for (land, repository) in [("aside", "lib.git"), ("local", LOCAL_REPOSITORY)] {
        let library = Library::with_protected_branch(&format!("land = '{land}'"));
        let points = ["before-bump", "after-bump", "journalled-bump", "before-tag", "after-tag"];
        for (number, point) in (1918..).zip(points) {
            library.change();
            library.kill_at(point);
            library.change();
            library.sh("rm -r state/projects/tiny/mirrors");
            let report = library.release("");
            assert_eq!(library.packaged_build(&report), number, "{land} {point}");
            assert_eq!(
                library.reserved_numbers(repository),
                (1918..=number).collect_vec(),
                "{land} {point}"
            );
            let tagged = format!("git -C {repository} rev-parse tiny/1.0.0+{number}^{{}}");
            assert_eq!(report["commit"], library.sh(&tagged), "{land} {point}");
        }
    }
}

#[test]
fn a_host_that_loses_the_race_for_the_aside_branch_takes_the_next_number() {
    let library = Library::with_protected_branch("land = 'aside'");
    library.sh("sed s/state\\\"/other\\\"/ config.toml >other.toml");
    // The aside branch does not exist yet in the first race, but does in the second. The other host
    // is killed after its bump, so only the branch records its build number.
    for expected in [1919, 1921] {
        library.change();
        let other_host =
            "rm -rf other; ! DEBWRIGHT_KILL_AT=after-bump $DEBWRIGHT -c other.toml release";
        let report = library
            .release_with_script_at("before-bump", other_host)
            .ok()
            .stderr_has("planning again")
            .json();
        assert_eq!(library.packaged_build(&report), expected);
        assert_eq!(library.reserved_numbers("lib.git"), (1918..=expected).collect_vec());
    }
}

#[test]
fn concurrent_releases_get_different_build_numbers() {
    for (land, other_state, repository) in
        [("aside", "other", "lib.git"), ("local", "state", LOCAL_REPOSITORY)]
    {
        let library = Library::with_protected_branch(&format!("land = '{land}'"));
        library.sh(&format!("sed s/state\\\"/{other_state}\\\"/ config.toml >other.toml"));
        let commands = [("a", "config"), ("b", "other"), ("c", "config"), ("d", "other")];
        let start =
            |(name, config)| library.start(name, &format!("-c {config}.toml release --force"));
        for mut process in commands.map(start) {
            assert_eq!(process.wait(), Some(0), "{}", library.sh("cat ?.err"));
        }
        assert_eq!(library.reserved_numbers(repository), [1918, 1919, 1920, 1921]);
        assert_eq!(library.sh(&format!("git -C {repository} tag | wc -l")), "4");
    }
}

#[test]
fn a_commit_that_comes_before_an_aside_bump_waits_for_the_next_release() {
    let library = Library::with_protected_branch("land = 'aside'");
    let push_commit =
        "cd lib; sed -i 's/return /return 10000 + /' tiny.c; git commit -qam Rival; git push -q";
    assert_eq!(
        library.packaged_build(
            &library.release_with_script_at("before-bump", push_commit).ok().json()
        ),
        1918
    );
    assert_eq!(library.packaged_build(&library.release("")), 11919);
}

#[test]
fn changing_the_land_mode_never_lowers_the_build_number() {
    let library = Library::quick();
    library.set("project.tiny.commit", "land = 'local'");
    assert_eq!(library.packaged_build(&library.release("")), 1918);

    // Only the local git repository records the last build number.
    library.sh("mv state/git .; rm -r state; mkdir state; mv git state");
    library.switch_land_mode("local", "aside");
    assert_eq!(library.json("release --dry-run")["version"], "1.0.0+1919-1");
    library.kill_command_at("release --force", "after-bump");

    // Only the aside branch records the last build number.
    library.sh("rm -r state");
    library.switch_land_mode("aside", "push");
    assert_eq!(library.packaged_build(&library.release("")), 1920);
    library.switch_land_mode("push", "local");
    assert_eq!(library.packaged_build(&library.release("--force")), 1921);

    // Only a channel that the project no longer releases to records the last build number.
    library.sh("rm -r state/journal.sqlite* state/git state/projects");
    library.set("project.tiny", "channel = 'other'");
    assert_eq!(library.packaged_build(&library.release("--force")), 1922);
}

#[test]
fn a_tag_that_the_server_refuses_is_kept_locally_after_a_switch_to_local_mode() {
    let library = Library::with_protected_branch("land = 'aside'");
    library.hook("pre-receive", "! grep -q refs/tags/");
    library.run("release").exits(1).stderr_has("refused the tag");
    library.switch_land_mode("aside", "local");
    assert_eq!(library.release("")["run"], 1);
    assert_eq!(library.sh(&format!("git -C {LOCAL_REPOSITORY} tag")), "tiny/1.0.0+1918");
    assert_eq!(library.json("release")["outcome"], "unchanged");
}
