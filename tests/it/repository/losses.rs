//! What is gone is never replaced silently.

use super::*;

/// Two channels, an `after_publish` that leaves a trace, and `tool_2.deb` to try.
fn published() -> Scratch {
    let scratch = repository("after_publish = 'touch synced'");
    add(&scratch, "tool", "1");
    scratch.run("promote 1 --to stable").ok();
    deb(&scratch, "tool", "2", "");
    scratch.sh("rm synced");
    scratch
}

#[test]
fn a_vanished_repository_is_neither_started_afresh_nor_synced_until_that_is_asked_for() {
    let scratch = published();
    scratch.sh("rm -r apt");
    for call in
        ["repo add tool_2.deb", "repo sync", "repo prune", "repo sign", "repo list", "rollback"]
    {
        scratch.run(call).exits(1).stderr_has("has vanished").stderr_has("nightly, stable");
    }
    assert!(!scratch.path("apt").exists() && !scratch.path("synced").exists());
    scratch.run("repo sign --force").ok().stderr_has("has vanished");
    scratch.run("repo add tool_2.deb").ok();
}

#[test]
fn a_vanished_channel_stops_changes_to_the_others() {
    let scratch = published();
    scratch.sh("rm apt/dists/stable/InRelease");
    scratch.run("repo add tool_2.deb").exits(1).stderr_has("the channel stable has vanished");
    scratch.sh("rm -r apt/dists/stable");
    scratch.run("repo sign --force").ok();
    assert_eq!(offered(&scratch, "nightly"), ["tool 1"]);
}

#[test]
fn a_lost_pool_file_is_not_synced_and_comes_back_with_the_same_bytes() {
    let scratch = published();
    scratch.sh("rm -r apt/pool");
    scratch.run("repo sync").exits(1).stderr_has("is missing");
    assert!(!scratch.path("synced").exists());
    scratch.run("repo add tool_1.deb").ok();
    scratch.run("repo verify").ok();

    scratch.run("repo add tool_2.deb").ok();
    scratch.sh("rm apt/pool/main/t/tool/tool_1_all.deb");
    scratch.run("repo sign --force").ok().stderr_has("tool_1_all.deb is missing");
    assert_eq!(offered(&scratch, "nightly"), ["tool 2"]);
    scratch.run("repo verify").ok();
}

#[test]
fn no_key_is_generated_beside_an_existing_inrelease() {
    let scratch = published();
    let before = snapshot(&scratch);
    scratch.sh("rm -r state");
    for call in ["repo add tool_2.deb", "repo sign --force", "rollback"] {
        scratch.run(call).exits(1).stderr_has("apt.asc is missing");
    }
    assert!(!scratch.path("state/keys").exists());
    assert_eq!(snapshot(&scratch), before);
}

#[test]
fn damaged_indexes_are_rebuilt_from_the_pool_and_never_signed() {
    let scratch = published();
    scratch.sh(
        "sed -i s/sample/forged/ apt/dists/nightly/main/*/{Packages,by-hash/*/*}; rm apt/key.asc",
    );
    scratch.run("repo add tool_2.deb").ok();
    scratch.try_sh("grep forged apt/dists/nightly/main/*/Packages").exits(1);
    scratch.run("repo verify").ok().stdout_has("3 package files");
}

#[test]
fn a_changed_inrelease_catalog_or_name_is_refused_and_left_as_it_is() {
    for (damage, why) in [
        (
            "sed -i 's/^Label: .*/Label: x/' apt/dists/stable/InRelease",
            "changed after it was signed",
        ),
        (
            "echo junk >apt/dists/stable/InRelease",
            "InRelease is damaged or was not written by debwright",
        ),
        ("echo >>apt/dists/stable/catalog.json", "catalog.json is missing or damaged"),
        ("sed -i /catalog.json/d apt/dists/stable/InRelease", "debwright did not write"),
        ("echo \"name = 'other'\" >>config.toml", "know the repository as \"debwright\""),
    ] {
        let scratch = published();
        scratch.sh(damage);
        let before = snapshot(&scratch);
        scratch.run("repo add tool_2.deb").exits(1).stderr_has(why);
        scratch.run("repo prune --now").exits(1).stderr_has(why);
        assert_eq!(snapshot(&scratch), before);
    }
}

#[test]
fn a_repository_directory_that_would_serve_the_secret_key_is_refused() {
    let scratch = repository("");
    scratch.edit("config.toml", "dir = 'apt'", "dir = 'state'");
    scratch.run("repo sign").exits(1).stderr_has("meant to be public");
    assert!(!scratch.path("state/keys").exists());
}
