//! A run that is taken up again looks at the world first.

use nix::sys::signal::Signal;

use super::*;
use crate::support::wait_until;

#[test]
fn a_key_that_is_retired_during_a_build_stays_retired() {
    for in_daemon in [false, true] {
        let lib = library("");
        lib.sh("for key in old new; do mkdir $key; echo \"state_dir = '.'\" >$key/c; $DEBWRIGHT -c $key/c repo sign; done");
        let [old, new] =
            ["old", "new"].map(|key| format!("{{ key = {{ file = '{key}/keys/apt.asc' }} }},"));
        lib.set("apt", &format!("signing_keys = [{old} {new}]"));
        lib.close_gate();
        lib.run("repo sign").ok();
        let daemon = in_daemon.then(|| lib.daemon());
        let mut release = lib.start("release", "release");
        lib.wait_for_log(1, "waiting at the gate", 1);
        lib.edit("config.toml", &old, "");
        if let Some(daemon) = &daemon {
            daemon.signal(Signal::SIGHUP);
            wait_until("it has reloaded", || lib.read("daemon.err").contains("reloaded"));
        }
        lib.run("repo sign").ok();
        lib.open_gate();
        assert_eq!(release.wait(), Some(0), "{}", lib.read("release.err"));
        assert_eq!(lib.read("apt/key.asc"), lib.read("new/apt/key.asc"));
        lib.run("repo verify").ok();
    }
}

#[test]
fn a_run_from_a_backup_ends_if_its_number_has_been_released_since() {
    for (point, directories) in [
        ("before-build", "state apt"),
        ("journalled-verify", "state apt"),
        ("before-build", "state"),
    ] {
        let lib = released(1, "");
        lib.change();
        lib.release_meeting(point, &format!("mkdir backup; cp -a {directories} backup")).ok();
        lib.sh(&format!("rm -r {directories}; cp -a backup/* ."));
        lib.run("release")
            .ok()
            .stderr_has("run 2 is abandoned because the remote already has a tag");
        // A repository that was restored too has lost 1919, and gets its commit under a new number.
        let newest = if directories.contains("apt") { "1920-1" } else { "1919-1" };
        assert_eq!(offered(&lib, "nightly"), ["1918-1", newest], "{point}");
    }
}

#[test]
fn nothing_of_the_old_repository_goes_to_the_one_that_the_config_names_now() {
    for point in ["journalled-plan", "before-build", "journalled-verify", "before-tag"] {
        let lib = library("");
        let secret = lib.push("Only for the old one", "");
        lib.kill_at(point);
        lib.sh("cp -r lib new; rm -rf new/.git; echo other >new/README");
        lib.publish_directory("new");
        lib.edit("config.toml", "lib.git", "new.git");
        let report = lib.release("");
        assert_eq!(report["commit"], lib.sh("git -C new.git rev-parse main"), "{point}");
        assert_ne!(
            lib.try_sh(&format!("git -C new.git cat-file -e {secret}")).code,
            Some(0),
            "{point}"
        );
    }
}

#[test]
fn a_repository_that_has_only_moved_is_the_same_one() {
    let lib = library("");
    lib.kill_at("before-build");
    lib.sh("mv lib.git moved.git");
    lib.edit("config.toml", "lib.git", "moved.git");
    assert_eq!(lib.release("")["run"], 1);
}

#[test]
fn an_epoch_that_is_added_during_a_build_is_released_after_the_restart() {
    let lib = library("");
    lib.kill_at("after-build");
    lib.set("project.tiny.package", "epoch = 1");
    let _daemon = lib.daemon();
    wait_until("it is released", || history(&lib) == ["release cancelled", "release released"]);
    assert_eq!(offered(&lib, "nightly"), ["1:1919-1"]);
}

#[test]
fn a_killed_run_is_finished_also_after_a_resume_that_could_not_reach_the_remote() {
    for point in ["after-bump", "journalled-bump"] {
        let lib = library("");
        lib.kill_at(point);
        lib.sh("mv lib.git away.git");
        lib.run("release").exits(1).stderr_has("cannot read");
        lib.sh("mv away.git lib.git");
        lib.change();
        assert_eq!(lib.release("")["version"], "1.0.0+1918-1", "{point}");
    }
}

#[test]
fn a_killed_run_of_a_broken_commit_does_not_hold_up_the_repair() {
    let lib = library("");
    lib.push("Break it", "echo false >>build.sh");
    lib.kill_at("before-build");
    lib.push("Mend it", "sed -i '$d' build.sh");
    assert_eq!(lib.release("")["version"], "1.0.0+1919-1");
    assert_eq!(history(&lib), ["release failed", "release released"]);
}

#[test]
fn a_run_that_is_given_up_names_the_true_reason() {
    for (from, to, reason) in [
        (
            "[project.tiny]\n",
            "[project.tiny]\nchannel = 'beta'\n",
            "the config's channel has changed",
        ),
        ("1.0.0", "1.1.0", "the config's version.base has changed"),
        ("compression", "epoch = 2\ncompression", "the config's package.epoch has changed"),
    ] {
        let lib = library("");
        lib.edit("config.toml", "run = [", "run = ['false', ");
        lib.run("release").exits(1);
        lib.edit("config.toml", "'false', ", "");
        lib.edit("config.toml", from, to);
        lib.run("release").ok().stderr_has(reason).never_prints("new sources");
        lib.run("show 1").ok().stdout_has(reason);
    }
}

#[test]
fn another_projects_macro_is_a_change_in_a_header_that_only_has_the_same_path() {
    let lib = library("");
    lib.push("Add a macro", "echo '#define OTHER_BUILD 5' >>versions.hpp");
    let other = "[project.other]\nsource.url = 'other.git'\nversion = { file = 'versions.hpp', macro = 'OTHER_BUILD', base = '1.0.0' }\n";
    lib.append("config.toml", other);
    lib.release("tiny");
    lib.push("Need a newer one", "sed -i 's/OTHER_BUILD 5/OTHER_BUILD 6/' versions.hpp");
    lib.release("tiny");

    lib.edit("config.toml", "other.git", "lib.git");
    lib.push("Its own bump", "sed -i 's/OTHER_BUILD 6/OTHER_BUILD 7/' versions.hpp");
    assert_eq!(lib.json("release tiny")["outcome"], "unchanged");
}
