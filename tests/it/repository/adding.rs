//! `repo add`: what goes into the pool, and what is refused.

use super::*;
use crate::support::{Background, debian, wait_until};

#[test]
fn the_same_bytes_change_nothing_and_other_bytes_are_refused_in_every_channel() {
    let scratch = repository("");
    add(&scratch, "tool", "1.1");
    let before = snapshot(&scratch);
    assert_eq!(scratch.json("repo add tool_1.1.deb")["packages"][0]["added"], false);
    deb(&scratch, "tool", "1.1", "Section: other");
    deb(&scratch, "tool", "1.01", "");
    for call in ["tool_1.1.deb", "tool_1.1.deb --channel stable", "tool_1.01.deb"] {
        scratch.run(&format!("repo add {call}")).exits(1).stderr_has("with different bytes");
    }
    assert_eq!(snapshot(&scratch), before);
}

#[test]
fn a_version_must_rise_by_debians_ordering() {
    let scratch = repository("");
    let rising = ["1.0~rc1", "1.0", "1.0+999", "1.0+1000", "1:1.0"];
    rising.iter().for_each(|version| add(&scratch, "tool", version));
    for (version, fields) in [("1.0+1001", ""), ("1:1.0~beta", ""), ("9", "Source: other")] {
        let file = deb(&scratch, "tool", version, fields);
        scratch
            .run(&format!("repo add {file}"))
            .exits(1)
            .stderr_has("is not higher than")
            .stderr_has("tool ");
    }
    assert_eq!(offered(&scratch, "nightly"), rising.map(|version| format!("tool {version}")));
    let fetched = Client::on_disk(&scratch, "client").fetch("tool=1.0 tool");
    assert_eq!(fetched, "tool_1%3a1.0_all.deb tool_1.0_all.deb");
}

#[test]
fn a_bad_file_is_refused_by_name_and_keeps_the_good_ones_out_too() {
    let scratch = repository("");
    add(&scratch, "tool", "1");
    let (before, good) = (snapshot(&scratch), deb(&scratch, "tool", "2", ""));
    scratch.sh(
        "head -c -40 tool_2.deb >cut.deb; echo text >text.deb; : >empty.deb; mkfifo pipe.deb
         cp tool_2.deb rotten.deb
         printf xxxx | dd of=rotten.deb bs=1 seek=$(($(stat -c %s rotten.deb) - 40)) conv=notrunc",
    );
    for (file, why) in [
        ("cut.deb".to_owned(), "truncated"),
        ("text.deb".to_owned(), "not an ar archive"),
        ("empty.deb".to_owned(), "empty"),
        ("pipe.deb".to_owned(), "is not a file"),
        ("absent.deb".to_owned(), "No such file"),
        ("rotten.deb".to_owned(), "data.tar.gz is damaged"),
        (deb(&scratch, "needy", "1", "Depends: a (>= 1, b"), "apt cannot read"),
        (deb(&scratch, "multi", "1", "Multi-Arch: same"), "Multi-Arch"),
        (deb(&scratch, "debwright-archive-keyring", "9", ""), "own keyring package"),
    ] {
        scratch.run(&format!("repo add {good} {file}")).exits(1).stderr_has(&file).stderr_has(why);
    }
    assert_eq!(snapshot(&scratch), before);
}

#[test]
fn packages_from_debian_and_in_any_compression_reach_clients_unchanged() {
    let scratch = repository("");
    for compression in ["none", "xz", "zstd"] {
        let name = format!("g++-{compression}");
        let file = deb(&scratch, &name, "1", "Filename: elsewhere.deb\nSHA512: 00\nSize: 1");
        scratch.sh(&format!("dpkg-deb -Z{compression} -b trees/{name} {file}"));
    }
    scratch.sh(&format!(
        "cp {}/*.deb .; $DEBWRIGHT repo add *.deb",
        debian::download("libnuma1 libdrm2 libdrm-common").display()
    ));
    let client = Client::on_disk(&scratch, "client");
    client.fetch("g++-none g++-xz g++-zstd libnuma1 libdrm2 libdrm-common");
    let hashes =
        |directory| scratch.sh(&format!("cd {directory}; sha256sum *.deb | cut -c-64 | sort"));
    assert_eq!(hashes("client/got"), hashes("."));
    let projects: Vec<_> = offered(&scratch, "nightly");
    assert_eq!(
        projects.iter().filter(|name| name.starts_with("libdrm")).count(),
        1,
        "{projects:?}"
    );
}

#[test]
fn everything_served_is_world_readable_and_the_key_is_not_whatever_the_umask() {
    for umask in ["077", "000"] {
        let scratch = repository("");
        let file = deb(&scratch, "tool", "1", "");
        scratch.sh(&format!("umask {umask}; $DEBWRIGHT repo add {file}"));
        assert_eq!(scratch.sh("find apt -printf '%y %m\\n' | sort -u"), "d 755\nf 644");
        assert_eq!(scratch.sh("stat -c %a state/keys state/keys/apt.asc"), "700\n600");
        scratch.try_sh("grep -r 'PRIVATE KEY' apt").exits(1);
    }
}

#[test]
fn publishers_that_start_together_lose_nothing_also_from_different_state_directories() {
    let scratch = repository("");
    let names: Vec<_> = (1..=8).map(|n| format!("tool{n}")).collect();
    let race = |version: &str, configs: [&str; 2]| {
        let files: Vec<_> = names.iter().map(|name| deb(&scratch, name, version, "")).collect();
        let calls = files.iter().zip(configs.iter().cycle());
        let calls = calls.map(|(file, config)| format!("-c {config} repo add {file}"));
        std::thread::scope(|scope| {
            for call in calls {
                let scratch = &scratch;
                scope.spawn(move || drop(scratch.run(&call).ok()));
            }
        });
    };
    race("1", ["config.toml"; 2]);
    let other = scratch.read("config.toml").replace("'state'", "'other'");
    scratch
        .write("other.toml", other + "signing_keys = [{ key = { file = 'state/keys/apt.asc' } }]");
    race("2", ["config.toml", "other.toml"]);
    assert_eq!(offered(&scratch, "nightly").len(), 16);
    scratch.run("repo verify").ok().stdout_has("17 package files");
}

#[test]
fn a_change_waits_for_the_repositorys_lock_and_says_so() {
    let scratch = repository("");
    add(&scratch, "tool", "1");
    let lock = std::fs::File::open(scratch.path("apt/.lock")).unwrap();
    lock.lock().unwrap();
    let log = std::fs::File::create(scratch.path("log")).unwrap();
    let mut call = scratch.debwright(&format!("repo add {}", deb(&scratch, "tool", "2", "")));
    let mut waiting = Background::start(call.stdout(log.try_clone().unwrap()).stderr(log));
    wait_until("it says that it waits", || {
        scratch.read("log").contains("waiting for another change")
    });
    assert_eq!(offered(&scratch, "nightly"), ["tool 1"]);
    lock.unlock().unwrap();
    assert_eq!(waiting.wait(), Some(0));
    assert_eq!(offered(&scratch, "nightly"), ["tool 1", "tool 2"]);
}

#[test]
fn after_publish_copies_the_tree_and_its_failure_is_loud_and_can_be_retried() {
    let scratch = repository(
        r#"after_publish = 'test -e online || { echo no route; exit 7; }; cp -aT "$DEBWRIGHT_APT_DIR" public'"#,
    );
    let call = format!("repo add {}", deb(&scratch, "tool", "1", ""));
    scratch
        .run(&call)
        .exits(1)
        .stderr_has("no route")
        .stderr_has("status 7")
        .stderr_has("debwright repo sync");
    assert_eq!(offered(&scratch, "nightly"), ["tool 1"]);
    scratch.write("online", "");
    scratch.run("repo sync").ok();
    scratch.sh("diff -r apt public");
    for call in ["promote 1 --to stable", "rollback", "repo sign"] {
        scratch.run(call).ok();
        scratch.sh("diff -r apt public");
    }
}
