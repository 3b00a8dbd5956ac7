//! What the hardened unit lets the sandbox and the gates do, and what it hides.

use itertools::Itertools;

use super::machine::{CONFIG, Machine, cached_inside};
use crate::support::{PROGRAM, debian, with_hints};

/// Commands that succeed only inside the sandbox.
const SANDBOXED: &str = "'test -e /proc/self/status', 'test ! -e /var/lib/debwright', \
    'test ! -e /etc/debwright', 'test ! -e /run/credentials'";

/// Returns the root that `sudo debwright root create` creates in a state directory that belongs to
/// `owner`. A machine cannot reach a mirror, so the command runs on the host.
fn root_owned_by(owner: &str) -> String {
    // The script's text is the cache key, so it must not contain a path that differs between
    // checkouts.
    let program = PROGRAM.trim_start_matches(concat!(env!("CARGO_MANIFEST_DIR"), "/"));
    let state = debian::cached(
        "state-with-root",
        &format!(
            r#"mirror=$(apt-get indextargets --format '$(REPO_URI) $(RELEASE)' 'Origin: Debian' |
                sort -u | awk '$2 !~ /-/ {{ print $1; exit }}')
            chown {owner} "$OUT"
            printf '%s\n' 'state_dir = "."' '[project.tiny.root]' 'suite = "bookworm"' \
                "sources = ['deb $mirror bookworm main']" >"$OUT/config.toml"
            {program} -c "$OUT/config.toml" root create"#
        ),
    );
    format!("{}/roots/tiny", cached_inside(&state))
}

#[test]
fn the_sandbox_and_the_install_test_work_in_a_root_inside_the_unit() {
    let machine = Machine::with_package();
    let library = &machine.library;
    let root = root_owned_by(&machine.sh("stat -c %u:%g /var/lib/debwright"));
    machine.serve_from_state_directory();
    library.set("project.tiny.root", &format!("suite = 'bookworm'\npath = '{root}'"));
    library.set("project.tiny.build", "env.TOKEN = { credential = 'debwright_token' }");
    let in_root = "'test -e /.debwright-root', 'test $TOKEN = dummy-token'";
    library.edit("config.toml", "run = [", &format!("run = [{SANDBOXED}, {in_root}, "));
    library.set("project.tiny.verify", &format!("run = [{SANDBOXED}, 'dpkg -s libtiny1']"));
    machine.sh(&format!(
        "cp /mnt/config.toml {CONFIG}; echo dummy-token >/etc/debwright/credentials/token
        systemctl restart debwright"
    ));

    machine.as_user("alice", "debwright check").ok().stdout_has("builds are isolated, in /cache/");
    assert_eq!(machine.json("release")["outcome"], "released");
    let report = machine.json("release --force");
    for name in ["symbols", "install", "load", "upgrade", "smoke", "purge"] {
        let check = report["checks"].as_array().unwrap().iter().find(|check| check["name"] == name);
        assert!(check.is_some_and(|check| check["status"] == "passed"), "{name}: {report:#}");
    }
    assert!(!machine.succeeds("dpkg -s libtiny1"));

    library.edit("config.toml", "dpkg -s libtiny1", "dpkg -s libabsent1");
    machine.reload();
    machine.as_user("alice", "debwright release --force").exits(1).stderr_has("libabsent1");
}

#[test]
fn the_service_never_builds_without_the_sandbox() {
    let machine = Machine::with_package();
    machine.serve_from_state_directory();
    machine.reload();
    machine.sh("rm /usr/bin/bwrap");
    machine
        .as_user("alice", "debwright release")
        .exits(1)
        .stderr_has("the build needs the sandbox");
    assert_eq!(
        machine.sh("runuser -u debwright -- git -C ~debwright/lib.git rev-list --count main"),
        "1"
    );
}

#[test]
fn check_prints_the_drop_in_that_makes_hidden_and_read_only_paths_work() {
    let machine = Machine::with_package();
    let library = &machine.library;
    machine.sh(
        "mkdir -p /home/shared/sdk '/srv/100% apt'; cp -r /mnt/lib.git '/home/shared/a: b.git'
        touch /home/shared/sdk/sdk.h; echo dummy-token >/var/tmp/token
        chown -R debwright: /home/shared '/srv/100% apt'",
    );
    library.edit("config.toml", "\"lib.git\"", "'/home/shared/a: b.git'");
    library.set("apt", "dir = '/srv/100% apt'");
    library.set("project.tiny.build", "read_only = ['/home/shared/sdk']");
    library.set("project.tiny.build", "env.TOKEN = { file = '/var/tmp/token' }");
    let uses_paths = "'test -e /home/shared/sdk/sdk.h', 'test $TOKEN = dummy-token'";
    library.edit("config.toml", "run = [", &format!("run = [{SANDBOXED}, {uses_paths}, "));
    machine.reload();

    let advice = |command: &str| {
        let result = machine.try_sh(&format!("debwright --json {command}")).json();
        let found =
            result["checks"].as_array().unwrap().iter().find(|check| check["name"] == "service");
        found.map(|check| with_hints(check, "detail"))
    };
    let advice_from_service = advice("check").unwrap();
    // Copy the drop-in from the printed table with its indentation, as a person would.
    let printed = machine.as_user("alice", "debwright check").exits(1).stdout;
    let mut lines =
        printed.lines().filter(|line| line.contains("[Service]") || line.contains("Paths="));
    library.write("override.conf", lines.join("\n"));

    machine.sh("systemctl stop debwright");
    assert_eq!(advice("check"), Some(advice_from_service));
    assert_eq!(advice("-c /mnt/config.toml check"), None);

    machine.sh("install -D -m644 -t /etc/systemd/system/debwright.service.d /mnt/override.conf
        systemctl daemon-reload; systemctl start debwright");
    machine.as_user("alice", "debwright check").ok().never_prints("[Service]");
    assert_eq!(machine.json("release")["outcome"], "released");
    machine.sh("test -s '/srv/100% apt/dists/nightly/InRelease'");
}
