//! `land = "aside"` and `"local"`.

use serde_json::json;

use crate::support::library::Library;

const LOCAL: &str = "state/git/tiny.git";

#[test]
fn a_protected_branch_suggests_the_other_ways_and_aside_then_releases() {
    let lib = Library::landing("land = 'push'");
    lib.run("release")
        .exits(1)
        .stderr_has("protected")
        .stderr_has("\"aside\"")
        .stderr_has("\"local\"");
    lib.land("push", "aside");
    let start = lib.git("rev-parse main");
    let first = lib.release("");
    assert_eq!((lib.packaged_build(&first), lib.git("rev-parse main")), (1918, start.clone()));
    assert_eq!(lib.git("log -1 --format=%P debwright/tiny"), start);
    assert_eq!(lib.json("release")["outcome"], "unchanged");

    let (change, before) = (lib.change(), lib.git("rev-parse debwright/tiny"));
    let second = lib.release("");
    assert_eq!(lib.git("log -1 --format=%P debwright/tiny"), format!("{change} {before}"));
    assert_eq!(lib.git("diff --name-only main debwright/tiny"), "versions.hpp");
    assert_eq!(second["commit"], lib.git("rev-parse tiny/1.0.0+1919^{}"));
    assert_eq!(second["build"], json!({ "old": 1918, "new": 1919 }));
    assert_eq!(lib.packaged_build(&second), 1919);
    let notes = lib.json(&format!("show {}", second["run"]))["notes"]["changes"].clone();
    assert_eq!(notes.as_array().unwrap().len(), 1, "{notes}");
    lib.run("release --bump minor").exits(2).stderr_has("would never reach the branch");
}

#[test]
fn local_pushes_nothing_and_outlasts_its_mirrors() {
    let lib = Library::landing("land = 'local'");
    lib.hook("pre-receive", "! grep -q -v refs/heads/main || touch ../pushed");
    assert!(lib.checked("push").starts_with("passed: nothing is pushed"));
    let first = lib.release("");
    assert_eq!(first["commit"], lib.sh(&format!("git -C {LOCAL} rev-parse tiny/1.0.0+1918^{{}}")));

    lib.sh("rm -r state/projects");
    assert_eq!(lib.json("release")["outcome"], "unchanged");
    lib.sh("rm -r state/projects");
    assert_eq!(lib.json("reproduce 1")["identical"], true);
    lib.change();
    lib.write(&format!("{LOCAL}/refs/heads/debwright/tiny.lock"), "");
    assert_eq!(lib.packaged_build(&lib.release("")), 1919);
    assert_eq!(lib.git("for-each-ref --format='%(refname)'"), "refs/heads/main");
    assert!(!lib.path("pushed").exists());
}

#[test]
fn a_kill_around_the_bump_or_the_tag_is_finished_under_its_number() {
    for (land, repository) in [("aside", "lib.git"), ("local", LOCAL)] {
        let lib = Library::landing(&format!("land = '{land}'"));
        let points = ["before-bump", "after-bump", "journalled-bump", "before-tag", "after-tag"];
        for (number, point) in (1918..).zip(points) {
            lib.change();
            lib.kill_at(point);
            lib.change();
            lib.sh("rm -r state/projects/tiny/mirrors");
            let report = lib.release("");
            assert_eq!(lib.packaged_build(&report), number, "{land} {point}");
            assert_eq!(lib.reserved(repository), Vec::from_iter(1918..=number), "{land} {point}");
            let tagged = format!("git -C {repository} rev-parse tiny/1.0.0+{number}^{{}}");
            assert_eq!(report["commit"], lib.sh(&tagged), "{land} {point}");
        }
    }
}

#[test]
fn a_host_that_loses_the_race_for_the_aside_branch_takes_the_next_number() {
    let lib = Library::landing("land = 'aside'");
    lib.sh("sed s/state\\\"/other\\\"/ config.toml >other.toml");
    // First for a branch that is not there yet, and then for one that is. The rival dies with its
    // number, so only the branch knows of it.
    for ours in [1919, 1921] {
        lib.change();
        let rival = "rm -rf other; ! DEBWRIGHT_KILL_AT=after-bump $DEBWRIGHT -c other.toml release";
        let report =
            lib.release_meeting("before-bump", rival).ok().stderr_has("planning again").json();
        assert_eq!(lib.packaged_build(&report), ours);
        assert_eq!(lib.reserved("lib.git"), Vec::from_iter(1918..=ours));
    }
}

#[test]
fn calls_at_the_same_moment_share_no_number() {
    for (land, other_state, repository) in
        [("aside", "other", "lib.git"), ("local", "state", LOCAL)]
    {
        let lib = Library::landing(&format!("land = '{land}'"));
        lib.sh(&format!("sed s/state\\\"/{other_state}\\\"/ config.toml >other.toml"));
        let calls = [("a", "config"), ("b", "other"), ("c", "config"), ("d", "other")];
        let start = |(name, config)| lib.start(name, &format!("-c {config}.toml release --force"));
        for mut call in calls.map(start) {
            assert_eq!(call.wait(), Some(0), "{}", lib.sh("cat ?.err"));
        }
        assert_eq!(lib.reserved(repository), [1918, 1919, 1920, 1921]);
        assert_eq!(lib.sh(&format!("git -C {repository} tag | wc -l")), "4");
    }
}

#[test]
fn a_commit_that_comes_before_an_aside_bump_waits_for_the_next_release() {
    let lib = Library::landing("land = 'aside'");
    let rival =
        "cd lib; sed -i 's/return /return 10000 + /' tiny.c; git commit -qam Rival; git push -q";
    assert_eq!(lib.packaged_build(&lib.release_meeting("before-bump", rival).ok().json()), 1918);
    assert_eq!(lib.packaged_build(&lib.release("")), 11919);
}

#[test]
fn moving_between_the_ways_never_lowers_the_number() {
    let lib = Library::quick();
    lib.set("project.tiny.commit", "land = 'local'");
    assert_eq!(lib.packaged_build(&lib.release("")), 1918);
    // Each time, one place alone knows the last number: the local repository,
    lib.sh("mv state/git .; rm -r state; mkdir state; mv git state");
    lib.land("local", "aside");
    assert_eq!(lib.json("release --dry-run")["version"], "1.0.0+1919-1");
    lib.kill_call_at("release --force", "after-bump");
    // the aside branch,
    lib.sh("rm -r state");
    lib.land("aside", "push");
    assert_eq!(lib.packaged_build(&lib.release("")), 1920);
    lib.land("push", "local");
    assert_eq!(lib.packaged_build(&lib.release("--force")), 1921);
    // and a channel that the project no longer releases to.
    lib.sh("rm -r state/journal.sqlite* state/git state/projects");
    lib.set("project.tiny", "channel = 'other'");
    assert_eq!(lib.packaged_build(&lib.release("--force")), 1922);
}

#[test]
fn a_tag_that_the_server_refuses_is_kept_locally_once_the_config_says_so() {
    let lib = Library::landing("land = 'aside'");
    lib.hook("pre-receive", "! grep -q refs/tags/");
    lib.run("release").exits(1).stderr_has("refused the tag");
    lib.land("aside", "local");
    assert_eq!(lib.release("")["run"], 1);
    assert_eq!(lib.sh(&format!("git -C {LOCAL} tag")), "tiny/1.0.0+1918");
    assert_eq!(lib.json("release")["outcome"], "unchanged");
}
