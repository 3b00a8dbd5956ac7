//! A run that cannot finish ends, says why, and frees its project.

use super::*;

/// `tiny` has released 1.0.0+1918, and `second` makes the same packages from a repository of its own.
fn two_projects(base: &str) -> Library {
    let lib = released(1, "");
    lib.sh("cp -r lib second; rm -rf second/.git; echo 'int second;' >>second/tiny.c; sed -i s/1918/1917/ second/versions.hpp");
    lib.publish_directory("second");
    let config = lib.read("config.toml");
    let tables = &config[config.find("[project.tiny]").unwrap()..config.find("[apt]").unwrap()];
    let tables = tables.replace("project.tiny", "project.second").replace("lib.git", "second.git");
    lib.append("config.toml", &tables.replace("1.0.0", base));
    lib
}

#[test]
fn a_publish_that_is_refused_ends_its_run_and_each_advice_works() {
    for (table, key) in
        [("project.second.package", "epoch = 1"), ("project.second", "channel = 'beta'")]
    {
        let lib = two_projects("0.9.0");
        let refused = lib
            .run("--json release second")
            .exits(1)
            .stderr_has("an epoch or another channel")
            .json();
        assert_eq!(
            (&refused["error"]["step"], &refused["resumable"]),
            (&"publish".into(), &false.into())
        );
        // The names are known now, so no further number is spent on them.
        assert_eq!(lib.run("--json release second").exits(1).json()["error"]["step"], "plan");
        lib.set(table, key);
        assert_eq!(lib.release("second")["build"]["new"], 1919);
    }
}

#[test]
fn a_name_and_version_that_another_project_has_published_end_the_run_and_the_next_number_goes_out()
{
    let lib = two_projects("1.0.0");
    let refused =
        lib.run("--json release second").exits(1).stderr_has("with different bytes").json();
    assert_eq!(refused["resumable"], false);
    assert_eq!(lib.release("second")["version"], "1.0.0+1919-1");
}

#[test]
fn a_published_run_that_has_ended_says_so_and_a_later_call_does_the_rest() {
    let lib = library("");
    let ran = lib.release_meeting("before-tag", "git -C lib.git tag tiny/1.0.0+1918 main^");
    assert_eq!(ran.exits(1).stderr_has("is published in nightly").json()["resumable"], false);
    lib.git("tag -d tiny/1.0.0+1918");
    assert_eq!(lib.release("")["run"], 1);
    assert_eq!(lib.git("rev-parse tiny/1.0.0+1918^{}"), lib.git("rev-parse main"));
}

#[test]
fn a_run_that_keeps_failing_after_its_publish_can_be_cancelled_and_then_holds_up_nothing() {
    let lib = library("");
    lib.hook("update", "case $1 in refs/tags/*1918) exit 1; esac");
    lib.run("release").exits(1);
    lib.run("cancel 1").ok().stderr_has("is published in nightly");
    lib.change();
    assert_eq!(lib.release("")["version"], "1.0.0+1919-1");
    assert_eq!(history(&lib), ["release failed", "release released"]);
}

#[test]
fn a_version_that_cannot_rise_fails_check_with_advice_that_works() {
    let lib = library("");
    lib.set("project.tiny.package", "epoch = 2");
    lib.release("");
    lib.edit("config.toml", "epoch = 2", "");
    assert!(lib.checked("plan").ends_with("set package.epoch to 2 or more"));
    lib.set("project.tiny.package", "epoch = 2");
    lib.release("--force");
}

#[test]
fn an_unfinished_run_whose_project_has_left_the_config_is_shown_and_can_be_ended() {
    let lib = library("");
    lib.kill_at("before-tag");
    lib.write("config.toml", lib.read("config.toml").replace("project.tiny", "project.kite"));
    lib.run("status").ok().stdout_has("debwright cancel 1");
    lib.run("cancel 1").ok().stderr_has("is published in nightly").never_prints("release tiny");
    lib.run("status").ok().never_prints("warning");
}
