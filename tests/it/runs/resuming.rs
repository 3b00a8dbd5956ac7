//! A run that continues takes account of changes to the config, the remote and the repository.

use nix::sys::signal::Signal;

use super::*;
use crate::support::wait_until;

#[test]
fn a_key_that_is_retired_during_a_build_stays_retired() {
    for in_daemon in [false, true] {
        let library = new_library("");
        // Signing an empty repository generates a key.
        library.sh("for key in old new; do
                mkdir $key; echo \"state_dir = '.'\" >$key/c; $DEBWRIGHT -c $key/c repo sign
            done");
        let [old, new] =
            ["old", "new"].map(|key| format!("{{ key = {{ file = '{key}/keys/apt.asc' }} }},"));
        library.set("apt", &format!("signing_keys = [{old} {new}]"));
        library.block_builds();
        library.run("repo sign").ok();

        let daemon = in_daemon.then(|| library.daemon());
        let mut release = library.start("release", "release");
        library.wait_for_log(1, "the build is blocked", 1);
        library.edit("config.toml", &old, "");
        if let Some(daemon) = &daemon {
            daemon.signal(Signal::SIGHUP);
            wait_until("the daemon has reloaded", || {
                library.read("daemon.err").contains("reloaded")
            });
        }
        library.run("repo sign").ok();

        library.unblock_builds();
        assert_eq!(release.wait(), Some(0), "{}", library.read("release.err"));
        assert_eq!(library.read("apt/key.asc"), library.read("new/apt/key.asc"));
        library.run("repo verify").ok();
    }
}

#[test]
fn a_run_from_a_backup_ends_if_its_number_has_been_released_since() {
    for (point, directories) in [
        ("before-build", "state apt"),
        ("journalled-verify", "state apt"),
        ("before-build", "state"),
    ] {
        let library = library_with_releases(1, "");
        library.change();
        library
            .release_with_script_at(point, &format!("mkdir backup; cp -a {directories} backup"))
            .ok();
        library.sh(&format!("rm -r {directories}; cp -a backup/* ."));
        library
            .run("release")
            .ok()
            .stderr_has("run 2 is abandoned because the remote already has a tag");
        // If the repository was restored too, it has lost 1919, so the commit gets a new number.
        let newest = if directories.contains("apt") { "1920-1" } else { "1919-1" };
        assert_eq!(published_versions(&library, "nightly"), ["1918-1", newest], "{point}");
    }
}

#[test]
fn no_commit_of_the_old_remote_is_pushed_to_a_newly_configured_remote() {
    for point in ["journalled-plan", "before-build", "journalled-verify", "before-tag"] {
        let library = new_library("");
        let old_commit = library.push("Only for the old one", "");
        library.kill_at(point);
        library.sh("cp -r lib new; rm -rf new/.git; echo other >new/README");
        library.publish_directory("new");
        library.edit("config.toml", "lib.git", "new.git");
        let report = library.release("");
        assert_eq!(report["commit"], library.sh("git -C new.git rev-parse main"), "{point}");
        let lookup = library.try_sh(&format!("git -C new.git cat-file -e {old_commit}"));
        assert_ne!(lookup.code, Some(0), "{point}");
    }
}

#[test]
fn a_run_is_resumed_if_its_remote_has_only_moved() {
    let library = new_library("");
    library.kill_at("before-build");
    library.sh("mv lib.git moved.git");
    library.edit("config.toml", "lib.git", "moved.git");
    assert_eq!(library.release("")["run"], 1);
}

#[test]
fn an_epoch_that_is_added_during_a_build_is_released_after_the_restart() {
    let library = new_library("");
    library.kill_at("after-build");
    library.set("project.tiny.package", "epoch = 1");
    let _daemon = library.daemon();
    wait_until("the new version is released", || {
        history(&library) == ["release cancelled", "release released"]
    });
    assert_eq!(published_versions(&library, "nightly"), ["1:1919-1"]);
}

#[test]
fn a_killed_run_is_finished_even_after_an_attempt_that_could_not_reach_the_remote() {
    for point in ["after-bump", "journalled-bump"] {
        let library = new_library("");
        library.kill_at(point);
        library.sh("mv lib.git away.git");
        library.run("release").exits(1).stderr_has("cannot read");
        library.sh("mv away.git lib.git");
        library.change();
        assert_eq!(library.release("")["version"], "1.0.0+1918-1", "{point}");
    }
}

#[test]
fn a_killed_run_of_a_broken_commit_does_not_block_the_fix() {
    let library = new_library("");
    library.push("Break it", "echo false >>build.sh");
    library.kill_at("before-build");
    library.push("Fix it", "sed -i '$d' build.sh");
    assert_eq!(library.release("")["version"], "1.0.0+1919-1");
    assert_eq!(history(&library), ["release failed", "release released"]);
}

#[test]
fn an_abandoned_run_names_the_config_key_that_changed() {
    for (from, to, reason) in [
        (
            "[project.tiny]\n",
            "[project.tiny]\nchannel = 'beta'\n",
            "the config's channel has changed",
        ),
        ("1.0.0", "1.1.0", "the config's version.base has changed"),
        ("compression", "epoch = 2\ncompression", "the config's package.epoch has changed"),
    ] {
        let library = new_library("");
        library.edit("config.toml", "run = [", "run = ['false', ");
        library.run("release").exits(1);
        library.edit("config.toml", "'false', ", "");
        library.edit("config.toml", from, to);
        library.run("release").ok().stderr_has(reason).never_prints("new commits");
        library.run("show 1").ok().stdout_has(reason);
    }
}

#[test]
fn another_projects_macro_counts_as_a_change_unless_both_projects_share_the_remote() {
    let library = new_library("");
    library.push("Add a macro", "echo '#define OTHER_BUILD 5' >>versions.hpp");
    let other = "[project.other]\nsource.url = 'other.git'\n\
                 version = { file = 'versions.hpp', macro = 'OTHER_BUILD', base = '1.0.0' }\n";
    library.append("config.toml", other);
    library.release("tiny");
    library.push("Need a newer one", "sed -i 's/OTHER_BUILD 5/OTHER_BUILD 6/' versions.hpp");
    library.release("tiny");

    library.edit("config.toml", "other.git", "lib.git");
    library.push("Its own bump", "sed -i 's/OTHER_BUILD 6/OTHER_BUILD 7/' versions.hpp");
    assert_eq!(library.json("release tiny")["outcome"], "unchanged");
}
