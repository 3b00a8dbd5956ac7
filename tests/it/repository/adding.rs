//! The command `repo add`. The tests of `debwright-repository` cover which packages are refused.

use super::*;
use crate::support::{Background, debian, wait_until};

#[test]
fn a_repeated_file_is_reported_as_not_added_and_a_refused_file_fails_the_command() {
    let scratch = repository("");
    add(&scratch, "tool", "1.1");
    let before = snapshot(&scratch);
    assert_eq!(scratch.json("repo add tool_1.1.deb")["packages"][0]["added"], false);

    build_deb(&scratch, "tool", "1.1", "Section: other");
    scratch
        .run("repo add tool_1.1.deb --channel stable")
        .exits(1)
        .stderr_has("with different bytes");

    // The command reads the files before the writer does, and must not block on a pipe.
    let good = build_deb(&scratch, "tool", "2", "");
    scratch.sh("mkfifo pipe.deb");
    scratch
        .run(&format!("repo add {good} pipe.deb"))
        .exits(1)
        .stderr_has("pipe.deb")
        .stderr_has("is not a file");
    assert_eq!(snapshot(&scratch), before);
}

#[test]
fn packages_from_debian_and_in_any_compression_reach_clients_unchanged() {
    let scratch = repository("");
    for compression in ["none", "xz", "zstd"] {
        let name = format!("g++-{compression}");
        let file = build_deb(&scratch, &name, "1", "Filename: elsewhere.deb\nSHA512: 00\nSize: 1");
        scratch.sh(&format!("dpkg-deb -Z{compression} -b trees/{name} {file}"));
    }
    scratch.sh(&format!(
        "cp {}/*.deb .; $DEBWRIGHT repo add *.deb",
        debian::download("libnuma1 libdrm2 libdrm-common").display()
    ));
    let client = AptClient::on_disk(&scratch, "client");
    client.fetch("g++-none g++-xz g++-zstd libnuma1 libdrm2 libdrm-common");
    let hashes =
        |directory| scratch.sh(&format!("cd {directory}; sha256sum *.deb | cut -c-64 | sort"));
    assert_eq!(hashes("client/downloads"), hashes("."));

    let releases = published_releases(&scratch, "nightly");
    let libdrm_count = releases.iter().filter(|release| release.starts_with("libdrm")).count();
    assert_eq!(libdrm_count, 1, "{releases:?}");
}

#[test]
fn the_repository_is_world_readable_and_the_secret_key_is_private_under_any_umask() {
    for umask in ["077", "000"] {
        let scratch = repository("");
        let file = build_deb(&scratch, "tool", "1", "");
        scratch.sh(&format!("umask {umask}; $DEBWRIGHT repo add {file}"));
        assert_eq!(scratch.sh("find apt -printf '%y %m\\n' | sort -u"), "d 755\nf 644");
        assert_eq!(scratch.sh("stat -c %a state/keys state/keys/apt.asc"), "700\n600");
        scratch.try_sh("grep -r 'PRIVATE KEY' apt").exits(1);
    }
}

#[test]
fn concurrent_publishers_lose_no_package_even_with_different_state_directories() {
    let scratch = repository("");
    let names: Vec<_> = (1..=8).map(|number| format!("tool{number}")).collect();
    let add_all_at_once = |version: &str, configs: [&str; 2]| {
        let files: Vec<_> =
            names.iter().map(|name| build_deb(&scratch, name, version, "")).collect();
        std::thread::scope(|scope| {
            for (file, config) in files.iter().zip(configs.iter().cycle()) {
                let scratch = &scratch;
                scope.spawn(move || {
                    scratch.run(&format!("-c {config} repo add {file}")).ok();
                });
            }
        });
    };
    add_all_at_once("1", ["config.toml"; 2]);

    let other_config = scratch.read("config.toml").replace("'state'", "'other'");
    let same_key = "signing_keys = [{ key = { file = 'state/keys/apt.asc' } }]";
    scratch.write("other.toml", other_config + same_key);
    add_all_at_once("2", ["config.toml", "other.toml"]);

    assert_eq!(published_releases(&scratch, "nightly").len(), 16);
    scratch.run("repo verify").ok().stdout_has("17 package files");
}

#[test]
fn a_change_reports_that_it_waits_for_the_repositorys_lock() {
    let scratch = repository("");
    add(&scratch, "tool", "1");
    let lock = std::fs::File::open(scratch.path("apt/.lock")).unwrap();
    lock.lock().unwrap();
    let log = std::fs::File::create(scratch.path("log")).unwrap();
    let mut command =
        scratch.debwright(&format!("repo add {}", build_deb(&scratch, "tool", "2", "")));
    let mut waiting = Background::start(command.stdout(log.try_clone().unwrap()).stderr(log));
    wait_until("the command reports that it is waiting", || {
        scratch.read("log").contains("waiting for another change")
    });
    assert_eq!(published_releases(&scratch, "nightly"), ["tool 1"]);

    lock.unlock().unwrap();
    assert_eq!(waiting.wait(), Some(0));
    assert_eq!(published_releases(&scratch, "nightly"), ["tool 1", "tool 2"]);
}

#[test]
fn after_publish_follows_every_change_and_its_failure_is_reported_and_can_be_retried() {
    let scratch = repository(
        "after_publish = 'test -e online || { echo no route; exit 7; }; \
         cp -aT \"$DEBWRIGHT_APT_DIR\" public'",
    );
    let command = format!("repo add {}", build_deb(&scratch, "tool", "1", ""));
    scratch
        .run(&command)
        .exits(1)
        .stderr_has("no route")
        .stderr_has("status 7")
        .stderr_has("debwright repo sync");
    assert_eq!(published_releases(&scratch, "nightly"), ["tool 1"]);

    scratch.write("online", "");
    scratch.run("repo sync").ok();
    scratch.sh("diff -r apt public");
    for command in ["promote 1 --to stable", "rollback", "repo sign"] {
        scratch.run(command).ok();
        scratch.sh("diff -r apt public");
    }
}
