//! An accepted ABI break in a library that its dependants were compiled against.

use serde_json::json;

use super::fixture::*;
use crate::support::debian::bookworm;
use crate::support::library::Library;
use crate::support::wait_until;

/// Releases both projects, and then changes a struct so that the ABI gate stops run 3, the second
/// release of `bottom`.
fn stopped_at_a_changed_struct() -> Library {
    let library = stack(&PAIR);
    share_a_struct(&library, "app", "bottom");
    library.json("release --all");
    break_the_struct(&library, "bottom");
    library.run("release bottom").exits(1).stderr_has("bottom_info");
    library
}

#[test]
fn apt_upgrades_both_sides_of_an_accepted_break_whichever_a_client_asks_for() {
    let library = stopped_at_a_changed_struct();
    library.sh("cp -a state/apt before");
    let bottom = library.release("bottom --accept-abi-break");
    assert_eq!(published_releases(&library, ""), "app 101, app 102, bottom 101, bottom 102");
    assert!(
        package_field(&library, &bottom, "libbottom1", "Breaks")
            .contains("libapp1 (<= 1.0.0+101-1)")
    );
    let app = library.json("show 4");
    assert!(
        package_field(&library, &app, "libapp1", "Depends").contains("libbottom1 (>= 1.0.0+102")
    );

    for package in ["libapp1", "libbottom1"] {
        let script = format!(
            "{}apt-get -qq install libapp1 >&2\n{}apt-get -qq install {package} >&2
            ./say libapp.so.1 app_call; dpkg-query -W -f '${{Version}} ' libapp1 libbottom1",
            use_channel("../../before", "nightly"),
            use_channel("", "nightly"),
        );
        let output = library.in_root(&bookworm(), &script).ok().stdout;
        assert_eq!(output, "7\n1.0.0+102-1 1.0.0+102-1 ", "upgrading {package}");
    }
}

#[test]
fn a_break_stays_out_of_the_channel_until_its_dependants_are_rebuilt() {
    let library = stopped_at_a_changed_struct();
    library.push_in("app", "Break the build", "echo oops >>app.c");
    let waiting = library.run("--json release bottom --accept-abi-break").ok();
    let waiting = waiting.stderr_has("app is not rebuilt").json();
    assert_eq!(waiting["outcome"], "waiting");
    assert_eq!(waiting["awaits_rebuild_of"], json!(["app"]));
    assert_eq!(published_releases(&library, ""), "app 101, bottom 101");
    library.run("status").ok().stdout_has("app");

    library.push_in("app", "Fix the build", "sed -i /oops/d app.c");
    library.release("app");
    assert_eq!(library.json("show 3")["outcome"], "released");
    assert_eq!(published_releases(&library, ""), "app 101, app 103, bottom 101, bottom 102");
}

#[test]
fn a_cancelled_break_is_never_published() {
    let library = stopped_at_a_changed_struct();
    library.run("pause app").ok();
    library.run("release bottom --accept-abi-break").ok().stderr_has("it is paused");
    library.run("cancel 3").ok();
    let app = library.release("app --force");
    assert_eq!(app["needs"][0]["version"], "1.0.0+101-1");
    assert_eq!(published_releases(&library, ""), "app 101, app 102, bottom 101");
}

#[test]
fn the_daemon_publishes_a_break_once_a_paused_dependant_is_released() {
    let library = stopped_at_a_changed_struct();
    let _daemon = library.daemon();
    library.run("pause app").ok();
    assert_eq!(library.json("release bottom --accept-abi-break")["outcome"], "waiting");
    library.release("app");
    wait_until("the break is released", || library.json("show 3")["outcome"] == "released");
    assert_eq!(published_releases(&library, ""), "app 101, app 102, bottom 101, bottom 102");
}

#[test]
fn a_break_is_promoted_and_rolled_back_only_with_its_dependants() {
    let library = stopped_at_a_changed_struct();
    library.json("promote --all --from nightly --to stable");
    library.release("bottom --accept-abi-break");

    let refusal =
        library.run("promote 102 --project bottom --to stable --accept-abi-break").exits(1);
    let refusal = refusal.stderr_has("app 1.0.0+101-1");
    library.json(&advised_command(&refusal.stderr, "promote"));
    assert_eq!(
        published_releases(&library, "--channel stable"),
        "app 101, app 102, bottom 101, bottom 102"
    );

    let refusal = library.run("rollback --project bottom --channel stable").exits(1);
    library.json(&advised_command(&refusal.stderr, "rollback"));
    assert_eq!(published_releases(&library, "--channel stable"), "app 101, bottom 101");
}

#[test]
fn a_release_with_no_baseline_after_a_rollback_breaks_the_dependants_in_other_channels() {
    let library = stack(&PAIR);
    share_a_struct(&library, "app", "bottom");
    library.json("release --all");
    library.json("promote --all --from nightly --to stable");
    library.json("rollback --project bottom --with-dependants");
    break_the_struct(&library, "bottom");

    let bottom = library.release("bottom");
    assert!(
        package_field(&library, &bottom, "libbottom1", "Breaks")
            .contains("libapp1 (<= 1.0.0+101-1)")
    );
    let app = library.release("app");
    assert!(
        package_field(&library, &app, "libapp1", "Depends").contains("libbottom1 (>= 1.0.0+102")
    );
}

#[test]
fn a_break_in_the_first_release_of_a_renamed_project_is_published_with_its_dependants() {
    let library = stopped_at_a_changed_struct();
    library.run("cancel 3").ok();
    let renamed = project_tables("renamed", "bottom", &[]);
    library.edit("config.toml", &project_tables("bottom", "bottom", &[]), &renamed);
    library.edit("config.toml", "needs = [\"bottom\"]", "needs = [\"renamed\"]");
    library.release("renamed --accept-abi-break");
    assert_eq!(published_releases(&library, ""), "app 101, app 102, bottom 101, renamed 103");
}

#[test]
fn a_break_that_is_first_detected_in_a_promotion_requires_promoting_the_dependants() {
    let library = stopped_at_a_changed_struct();
    library.json("promote --all --from nightly --to stable");
    library.run("cancel 3").ok();
    library.set("project.bottom.verify", "abi = 'off'");
    library.json("release --all");
    library.edit("config.toml", "abi = 'off'", "");

    let refusal =
        library.run("promote 103 --project bottom --to stable --accept-abi-break").exits(1);
    let refusal = refusal
        .stderr_has("app 1.0.0+101-1 was compiled with types that bottom 1.0.0+103-1 changes");
    library.json(&advised_command(&refusal.stderr, "promote"));
    assert_eq!(
        published_releases(&library, "--channel stable"),
        "app 101, app 102, bottom 101, bottom 103"
    );
}
