//! A run that cannot finish ends, reports the reason, and does not block its project.

use super::*;

/// Returns a library in which `tiny` has released 1.0.0+1918. The project `second` has the base
/// version `base`, and makes packages with the same names from its own remote.
fn two_projects(base: &str) -> Library {
    let library = library_with_releases(1, "");
    library.sh("cp -r lib second; rm -rf second/.git; echo 'int second;' >>second/tiny.c
        sed -i s/1918/1917/ second/versions.hpp");
    library.publish_directory("second");
    let config = library.read("config.toml");
    let tables = &config[config.find("[project.tiny]").unwrap()..config.find("[apt]").unwrap()];
    let tables = tables.replace("project.tiny", "project.second").replace("lib.git", "second.git");
    library.append("config.toml", &tables.replace("1.0.0", base));
    library
}

#[test]
fn a_refused_publish_ends_its_run_and_each_hint_works() {
    for (table, key) in
        [("project.second.package", "epoch = 1"), ("project.second", "channel = 'beta'")]
    {
        let library = two_projects("0.9.0");
        let refused = library
            .run("--json release second")
            .exits(1)
            .stderr_has("an epoch or another channel")
            .json();
        assert_eq!(refused["error"]["step"], "publish");
        assert_eq!(refused["resumable"], false);
        // The package names are known now, so the next run fails before it uses a build number.
        assert_eq!(library.run("--json release second").exits(1).json()["error"]["step"], "plan");
        library.set(table, key);
        assert_eq!(library.release("second")["build"]["new"], 1919);
    }
}

#[test]
fn a_version_clash_with_another_project_ends_the_run_and_the_next_number_is_released() {
    let library = two_projects("1.0.0");
    let refused =
        library.run("--json release second").exits(1).stderr_has("with different bytes").json();
    assert_eq!(refused["resumable"], false);
    assert_eq!(library.release("second")["version"], "1.0.0+1919-1");
}

#[test]
fn a_run_that_fails_after_its_publish_reports_that_and_a_later_command_finishes_it() {
    let library = new_library("");
    let ran =
        library.release_with_script_at("before-tag", "git -C lib.git tag tiny/1.0.0+1918 main^");
    assert_eq!(ran.exits(1).stderr_has("is published in nightly").json()["resumable"], false);
    library.git("tag -d tiny/1.0.0+1918");
    assert_eq!(library.release("")["run"], 1);
    assert_eq!(library.git("rev-parse tiny/1.0.0+1918^{}"), library.git("rev-parse main"));
}

#[test]
fn a_run_that_keeps_failing_after_its_publish_can_be_cancelled_and_then_blocks_nothing() {
    let library = new_library("");
    library.hook("update", "case $1 in refs/tags/*1918) exit 1; esac");
    library.run("release").exits(1);
    library.run("cancel 1").ok().stderr_has("is published in nightly");
    library.change();
    assert_eq!(library.release("")["version"], "1.0.0+1919-1");
    assert_eq!(history(&library), ["release failed", "release released"]);
}

#[test]
fn a_version_that_is_too_low_fails_check_with_a_hint_that_works() {
    let library = new_library("");
    library.set("project.tiny.package", "epoch = 2");
    library.release("");
    library.edit("config.toml", "epoch = 2", "");
    assert!(library.check_result("plan").ends_with("set package.epoch to 2 or more"));
    library.set("project.tiny.package", "epoch = 2");
    library.release("--force");
}

#[test]
fn an_unfinished_run_of_a_removed_project_is_shown_and_can_be_cancelled() {
    let library = new_library("");
    library.kill_at("before-tag");
    library
        .write("config.toml", library.read("config.toml").replace("project.tiny", "project.kite"));
    library.run("status").ok().stdout_has("debwright cancel 1");
    library.run("cancel 1").ok().stderr_has("is published in nightly").never_prints("release tiny");
    library.run("status").ok().never_prints("warning");
}
