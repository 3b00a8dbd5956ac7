//! The check that a change leaves its channel working, in the difficult cases: the check cannot
//! run, or a project has been renamed or removed.

use super::fixture::*;

#[test]
fn a_symbol_is_kept_for_an_old_soname_that_a_third_project_still_loads() {
    let library = stack(&[("top", &["middle"]), ("middle", &["bottom"]), ("bottom", &[])]);
    export_extra(&library, "bottom");
    use_extra(&library, "middle", "bottom");
    library.json("release --all");
    library.push_in(
        "middle",
        "Take a new SONAME",
        "echo 2 >soname; sed -i /bottom_extra/d middle.c",
    );
    library.release("middle");

    library.push_in("bottom", "Remove it", "sed -i /bottom_extra/d bottom.c");
    library.run("release bottom").exits(1);
    library
        .run("release bottom --accept-abi-break")
        .exits(1)
        .stderr_has("bottom_extra")
        .stderr_has("top");
    assert_eq!(published_releases(&library, ""), "bottom 101, middle 101, middle 102, top 101");
}

#[test]
fn a_release_fails_transiently_while_a_dependants_executor_is_down() {
    let library = stack(&PAIR);
    library.executor("far", "[ ! -e down ] || exit 255; exec \"$@\"");
    library.set("project.app", "executor = 'far'");
    library.json("release --all");
    library.release("bottom --force");
    library.release("bottom --force");
    library.write("down", "");

    let report = library.run("--json release bottom --force").exits(1).stderr_has("app").json();
    assert_eq!(report["error"]["transient"], true, "{report:#}");
    library.run("rollback --project bottom").exits(1).stderr_has("app");
    assert_eq!(published_releases(&library, ""), "app 101, bottom 101, bottom 102, bottom 103");

    library.sh("rm down");
    assert_eq!(library.release("bottom")["run"], report["run"]);
}

#[test]
fn a_release_fails_transiently_while_a_dependants_root_is_missing() {
    let library = stack(&PAIR);
    library.json("release --all");
    library.set("project.app.root", "suite = 'bookworm'");
    let report = library
        .run("--json release bottom --force")
        .exits(1)
        .stderr_has("debwright root create")
        .json();
    assert_eq!(report["error"]["transient"], true, "{report:#}");
    assert_eq!(published_releases(&library, ""), "app 101, bottom 101");
}

#[test]
fn a_release_is_not_published_once_the_soname_that_it_links_is_rolled_back() {
    let library = stack(&PAIR);
    library.set("project.app.verify", "install = false");
    library.json("release --all");
    library.push_in("bottom", "Take a new SONAME", "echo 2 >soname");
    library.release("bottom");

    block_builds(&library, "app");
    let mut release = library.start("app", "release app");
    library.wait_for_log(4, "the build is blocked", 1);
    library.run("rollback --project bottom").ok();
    library.sh("rm sync/app");

    assert_eq!(release.wait(), Some(1));
    assert!(library.read("app.err").contains("libbottom2"), "{}", library.read("app.err"));
    assert_eq!(published_releases(&library, ""), "app 101, bottom 101");
}

#[test]
fn retention_keeps_what_a_removed_or_renamed_dependant_needs() {
    let original = project_tables("app", "app", &["bottom"]);
    for replacement in [String::new(), project_tables("renamed", "app", &["bottom"])] {
        let library = stack(&PAIR);
        library.set("apt", "keep = 1");
        library.json("release --all");
        library.edit("config.toml", &original, &replacement);

        library.push_in("bottom", "Take a new SONAME", "echo 2 >soname");
        library.release("bottom");
        library.release("bottom --force");
        library.run("repo prune").ok();
        assert_eq!(published_releases(&library, ""), "app 101, bottom 101, bottom 103");
        library.run("repo verify").ok().never_prints("cannot install");
    }
}

#[test]
fn a_rollback_from_stable_neither_pauses_the_project_nor_blocks_other_promotions() {
    let library = stack(&[("first", &[]), ("second", &[])]);
    for _ in 0..2 {
        library.json("release --all --force");
        library.json("promote --all --from nightly --to stable");
    }
    library.run("rollback --project first --channel stable").ok().never_prints("paused");
    assert!(library.json("status")["projects"][0]["paused"].is_null());

    library.release("second --force");
    let promoted = library.run("--json promote --all --from nightly --to stable").ok();
    let promoted = promoted.stderr_has("first 1.0.0+102-1").stderr_has("withdrawn");
    assert_eq!(outcomes(&promoted.json()), "second promoted");
    assert_eq!(
        published_releases(&library, "--channel stable"),
        "first 101, second 101, second 102, second 103"
    );
}

#[test]
fn a_channel_that_differs_only_in_case_is_not_created() {
    let library = stack(&[("first", &[])]);
    library.release("");
    library.run("promote 101 --to stable").ok();
    library.run("promote 101 --to Stable").exits(2).stderr_has("but there is a channel stable");
    library
        .run("promote --all --from nightly --to STABLE")
        .exits(2)
        .stderr_has("but there is a channel stable");
    assert_eq!(library.sh("ls state/apt/dists"), "nightly\nstable");
}

#[test]
fn a_removed_dependant_that_blocks_a_promotion_can_be_withdrawn() {
    let library = stack(&PAIR);
    library.json("release --all");
    library.edit("config.toml", &project_tables("app", "app", &["bottom"]), "");
    library.push_in("bottom", "Take a new SONAME", "echo 2 >soname");
    library.release("bottom");
    library.run("promote 102 --project bottom --to stable").ok();

    let refusal = library.run("promote --all --from nightly --to stable").exits(1);
    library.json(&advised_command(&refusal.stderr, "rollback --all-releases"));
    library.run("promote --all --from nightly --to stable").ok();
    assert_eq!(published_releases(&library, "--channel nightly"), "bottom 101, bottom 102");
}
