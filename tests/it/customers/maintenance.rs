//! Releases from maintenance branches.

use serde_json::{Value, json};

use super::{BRANCH, MAINTENANCE, version_of};
use crate::stacks::fixture::{
    PAIR, break_the_struct, project_tables, push_comment, share_a_struct, stack,
};
use crate::support::library::Library;
use crate::support::wait_until;

#[test]
fn a_hotfix_keeps_the_build_number_and_leaves_the_nightly_alone() {
    let library = Library::with_branch();
    assert_eq!(library.json(&format!("release --branch {BRANCH}"))["outcome"], "unchanged");
    library.push("Add a feature", "echo 'int tiny_feature(void) { return 1; }' >>tiny.c");
    library.release("");

    // The hotfix lacks the nightly's new export, which is no break for the clients of stable.
    library.push_fix("GPU-7 - Fix a crash");
    let report = library.release(&format!("--branch {BRANCH}"));
    assert_eq!(report["version"], "1.0.0+1918.1-1");
    assert_eq!(report["branch"], BRANCH);
    assert_eq!(report["channel"], "stable");
    assert_eq!(report["tag"], "tiny/1.0.0+1918.1");
    assert_eq!(library.packaged_build(&report), 1918);
    library
        .run(&format!("show {}", report["run"]))
        .ok()
        .stdout_has("Fix a crash")
        .never_prints("Add a feature");

    assert_eq!(library.json("release")["outcome"], "unchanged");
    library.change();
    assert_eq!(version_of(&library.release("")), "1.0.0+1920-1");
    library.push_fix("Fix a leak");
    assert_eq!(library.release_branch(), "1.0.0+1918.2-1");

    let status = &library.json("status")["projects"][0];
    assert_eq!(status["last_release"]["version"], "1.0.0+1920-1");
    assert_eq!(status["branches"][0]["last_release"]["version"], "1.0.0+1918.2-1");
    library.run("status").ok().stdout_has("tiny (release/1.0)");
    assert!(library.check_result("maintenance").starts_with("passed"));
    let diff = library.json("diff stable nightly");
    assert_eq!(diff["gained"]["changes"].as_array().map(Vec::len), Some(2), "{diff:#}");
    assert_eq!(diff["lost"]["changes"].as_array().map(Vec::len), Some(2), "{diff:#}");

    library.sh("rm -r state");
    library.push_fix("Fix a race");
    assert_eq!(library.release_branch(), "1.0.0+1918.3-1");
}

#[test]
fn a_hotfix_goes_through_the_abi_gate_of_its_channel() {
    let library = Library::with_branch();
    library.push_in("fix", "Rename it", "sed -i s/tiny_build/tiny_number/ tiny.[ch]");
    let command = format!("release tiny --branch {BRANCH}");
    library.run(&command).exits(1).stderr_has("tiny_build").stderr_has(&command);

    // The open run of the branch does not hold up the nightly, and stays visible.
    library.change();
    library.release("");
    let status = &library.json("status")["projects"][0];
    assert_eq!(status["failure"], Value::Null);
    assert_eq!(status["branches"][0]["failure"]["step"], "verify");
    assert_eq!(library.json(&format!("{command} --accept-abi-break"))["version"], "1.0.0+1918.1-1");
}

#[test]
fn a_failed_nightly_does_not_hold_up_a_hotfix() {
    let library = Library::with_branch();
    library.push("Break it", "echo '#error' >>tiny.c");
    library.run("release").exits(1);
    library.push_fix("Fix a crash");
    assert_eq!(library.release_branch(), "1.0.0+1918.1-1");
    assert_eq!(library.json("status")["projects"][0]["failure"]["step"], "build");
}

#[test]
fn the_revision_is_raised_in_its_macro_and_a_patch_release_can_be_final() {
    let library = Library::quick();
    library.push("Add a revision", "echo '#define TINY_REVISION 0' >>versions.hpp");
    library.set("project.tiny.version", "revision_macro = 'TINY_REVISION'\nprerelease = true");
    library.release("--final");
    library.cut_branch("lib", "tiny/1.0.0+1918.0", "fix");
    library.set(MAINTENANCE, "channel = 'stable'\nversion.base = '1.0.0'");

    library.push_fix("Fix a crash");
    assert_eq!(library.release_branch(), "1.0.0+1918.1-1");
    assert!(library.git(&format!("show {BRANCH}:versions.hpp")).contains("TINY_REVISION 1"));
    assert!(library.git("show main:versions.hpp").contains("TINY_REVISION 0"));

    library.edit("config.toml", "version.base = '1.0.0'", "version.base = '1.0.1'");
    let report = library.release(&format!("--branch {BRANCH} --final"));
    assert_eq!(report["version"], "1.0.1-1");
    assert_eq!(report["tag"], "tiny/1.0.1+1918.2");
}

#[test]
fn a_branch_works_with_bumps_on_an_aside_branch() {
    let library = Library::quick();
    library.set("project.tiny.commit", "land = 'aside'");
    library.release("");
    library.cut_branch("lib", "main", "fix");
    library.set(MAINTENANCE, "channel = 'stable'");
    library.change();
    library.release("");

    for expected in ["1.0.0+1918.1-1", "1.0.0+1918.2-1"] {
        let commit = library.push_fix("Fix a crash");
        let report = library.release(&format!("--branch {BRANCH}"));
        assert_eq!(report["version"], expected);
        assert_eq!(library.packaged_build(&report), 1918);
        assert_eq!(library.git(&format!("rev-parse {BRANCH}")), commit);
    }
    assert_eq!(version_of(&library.release("--force")), "1.0.0+1920-1");
}

#[test]
fn a_branch_works_with_a_version_file_in_another_repository() {
    let library = Library::quick();
    library.sh("mkdir header; cp lib/versions.hpp header");
    library.publish_directory("header");
    library.push("Move the header out", "git rm -q versions.hpp");
    library.set("project.tiny.version", "url = 'header.git'\nbranch = 'main'");
    library.release("");
    library.cut_branch("lib", "main", "fix");
    library.cut_branch("header", "main", "header-fix");
    library.set(MAINTENANCE, "channel = 'stable'");
    library.change();
    library.release("");

    library.push_fix("Fix a crash");
    assert_eq!(library.release_branch(), "1.0.0+1918.1-1");
    library.run("promote 1919 --to stable").exits(1).stderr_has("Fix a crash");
}

#[test]
fn a_branch_waits_for_its_own_review() {
    let library = Library::quick();
    library.push("Add a revision", "echo '#define TINY_REVISION 0' >>versions.hpp");
    library.set("project.tiny.version", "revision_macro = 'TINY_REVISION'");
    library.release("");
    library.cut_branch("lib", "main", "fix");
    library.set(
        MAINTENANCE,
        "channel = 'stable'\ncommit = { land = 'review', review_ref = 'refs/heads/bump' }",
    );
    library.push_fix("Fix a crash");
    assert_eq!(library.json(&format!("release --branch {BRANCH}"))["outcome"], "waiting");

    library.change();
    library.release("");
    library.sh("cd fix; git fetch -q; git merge -q --ff-only origin/bump; git push -q");
    assert_eq!(library.release_branch(), "1.0.0+1918.1-1");
}

#[test]
fn two_branches_from_one_release_never_share_a_version() {
    let library = Library::with_branch();
    library.sh("git -C lib.git branch other main; git clone -q -b other lib.git other");
    library.set("project.tiny.maintenance.other", "channel = 'special'");
    library.push_fix("Fix a crash");
    library.push_in("other", "Add a quirk", "echo quirk >QUIRK");
    assert_eq!(library.release_branch(), "1.0.0+1918.1-1");
    assert_eq!(version_of(&library.release("--branch other")), "1.0.0+1918.2-1");
}

#[test]
fn a_second_project_for_the_same_packages_never_takes_the_same_version() {
    let library = stack(&[("core", &[])]);
    library.release("core");
    library.cut_branch("core", "main", "fix");
    let tables = project_tables("hotfix", "core", &[]).replace("'main'", &format!("'{BRANCH}'"));
    library.append("config.toml", &tables);
    library.set("project.hotfix", "channel = 'stable'");
    push_comment(&library, "core");
    library.push_fix("Fix a crash");

    assert_eq!(version_of(&library.release("core")), "1.0.0+102-1");
    assert_eq!(version_of(&library.release("hotfix")), "1.0.0+103-1");
    assert_eq!(version_of(&library.release("core --force")), "1.0.0+104-1");
}

#[test]
fn a_hotfix_is_built_against_the_dependencies_of_its_channel() {
    let library = stack(&PAIR);
    library.json("release --all");
    library.json("promote --all --from nightly --to stable");
    library.cut_branch("app", "main", "fix");
    library.set("project.app.maintenance.'release/1.0'", "channel = 'stable'");
    push_comment(&library, "bottom");
    library.json("release --all");

    library.push_fix("Fix a crash");
    let report = library.release(&format!("app --branch {BRANCH}"));
    assert_eq!(report["version"], "1.0.0+101.1-1");
    assert_eq!(report["needs"], json!([{ "project": "bottom", "version": "1.0.0+101-1" }]));
}

#[test]
fn a_hotfix_below_its_channel_or_from_an_unknown_branch_is_refused_before_the_bump() {
    let library = Library::with_branch();
    library.change();
    library.release("");
    library.run("promote 1919 --to stable").ok();
    let commit = library.push_fix("Fix a crash");

    library
        .run(&format!("release --branch {BRANCH}"))
        .exits(1)
        .stderr_has("a channel of its own")
        .never_prints("epoch");
    library.run("release --branch release/0.9").exits(2).stderr_has("no maintenance branch");
    assert_eq!(library.git(&format!("rev-parse {BRANCH}")), commit);
    assert_eq!(library.tags().len(), 2);
}

#[test]
fn the_daemon_follows_the_schedule_and_the_pause_of_a_branch() {
    let library = Library::with_branch();
    library.set(MAINTENANCE, &format!("schedule = '{}'", Library::distant_schedule()));
    library.run(&format!("schedule --branch {BRANCH}")).ok();
    library.push_fix("Fix a crash");
    library.make_schedules_due();
    let daemon = library.daemon();
    wait_until("the hotfix is released", || library.versions_in("stable").len() == 2);

    library.run("rollback --channel stable").ok().stdout_has("unpause tiny --branch release/1.0");
    let status = &library.json("status")["projects"][0];
    assert_eq!(status["paused"], Value::Null);
    assert!(status["branches"][0]["paused"].is_string());
    library.push_fix("Fix it properly");
    library.run(&format!("unpause --branch {BRANCH}")).ok();
    drop(daemon);
    library.make_schedules_due();
    let _daemon = library.daemon();
    wait_until("the next hotfix is released", || {
        library.versions_in("stable").contains(&"1.0.0+1918.2-1".to_owned())
    });
    assert_eq!(library.versions_in("nightly"), ["1.0.0+1918-1"]);
}

#[test]
fn a_hotfix_with_the_old_types_does_not_meet_a_library_with_the_new_ones() {
    let library = stack(&PAIR);
    share_a_struct(&library, "app", "bottom");
    library.json("release --all");
    library.json("promote --all --from nightly --to stable");
    library.cut_branch("app", "main", "fix");
    library.set("project.app.maintenance.'release/1.0'", "channel = 'stable'");
    break_the_struct(&library, "bottom");
    library.release("bottom --accept-abi-break");

    library.push_fix("Fix a crash");
    library.release(&format!("app --branch {BRANCH}"));
    library
        .run("promote 102 --project bottom --to stable")
        .exits(1)
        .stderr_has("app 1.0.0+101.1-1");
}

#[test]
fn a_branch_has_its_own_build_settings_and_its_hotfix_can_be_reproduced() {
    let library = Library::with_branch();
    library
        .set(MAINTENANCE, "build.run = ['sh build.sh', 'touch $DESTDIR$PREFIX/include/legacy.h']");
    let report = library.release(&format!("--branch {BRANCH}"));
    assert_eq!(library.json(&format!("reproduce {}", report["run"]))["identical"], true);
    let headers = library.sh("dpkg-deb -c state/apt/pool/main/libt/libtiny-dev/*1918.1*");
    assert!(headers.contains("legacy.h"), "{headers}");
    assert_eq!(library.json("release")["outcome"], "unchanged");
}
