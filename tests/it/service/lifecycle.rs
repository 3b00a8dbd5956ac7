//! The service from installation to purge. This is a single test, because each part builds on
//! the previous part.

use super::machine::{CONFIG, Machine};
use super::package;
use crate::support::wait_until;

const SCHEDULE: &str = "schedule = \"* * * * *\"";
const HASH_KEYS: &str = "sha256sum /var/lib/debwright/keys/* /etc/debwright/credentials/*";

#[test]
fn the_service_releases_and_survives_a_reload_a_kill_an_upgrade_and_a_purge() {
    let machine = Machine::with_package();
    a_fresh_install_runs_and_releases_nothing(&machine);
    the_schedule_releases(&machine);
    a_member_of_the_group_releases(&machine);
    an_invalid_config_leaves_the_old_config_in_force(&machine);
    a_removed_project_disappears_from_the_status_line(&machine);
    an_interrupted_build_finishes_with_the_same_number(&machine, "kill -s KILL --kill-whom=main");
    assert_eq!(machine.property("NRestarts"), "1");
    an_interrupted_build_finishes_with_the_same_number(&machine, "restart");
    an_upgrade_keeps_config_and_state(&machine);
    let versions: Vec<_> = (1918..=1922).map(|build| format!("1.0.0+{build}-1")).collect();
    assert_eq!(machine.library.bumps(), versions);
    a_purge_keeps_the_keys(&machine);
    a_backup_restores_the_service(&machine);
}

fn wait_for_tags(machine: &Machine, count: usize) {
    wait_until("the release is tagged", || machine.library.tags().len() == count);
    wait_until("the daemon is idle", || machine.property("StatusText").starts_with("idle"));
}

fn a_fresh_install_runs_and_releases_nothing(machine: &Machine) {
    machine.sh("systemctl is-enabled debwright; systemctl is-active debwright");
    machine.sh("systemd-analyze verify --recursive-errors=no --man=no debwright.service");
    wait_until("the daemon is idle", || machine.property("StatusText") == "idle");
    machine.try_sh("journalctl -u debwright").ok().stdout_has("0 project(s)");
    machine.as_user("alice", "debwright check").ok().stdout_has("Next: add a project");
}

fn the_schedule_releases(machine: &Machine) {
    let library = &machine.library;
    machine.serve_over_ssh();
    machine.sh("mkdir /srv/sync");
    library.set("project.tiny.build", "read_only = ['/srv/sync']");
    let wait = "echo the build is blocked; while [ -e /srv/sync/blocked ]; do sleep 0.05; done";
    library.edit("config.toml", "run = [", &format!("run = ['{wait}', "));
    library.set("project.tiny", SCHEDULE);
    machine.reload();
    let last_watchdog_ping = machine.property("WatchdogTimestampMonotonic");
    wait_until("the status shows the next scheduled run", || {
        machine.property("StatusText").contains("next: tiny")
    });
    wait_for_tags(machine, 1);
    wait_until("the daemon pings the watchdog", || {
        machine.property("WatchdogTimestampMonotonic") != last_watchdog_ping
    });
    library.edit("config.toml", SCHEDULE, "");
    machine.reload();

    assert_eq!(machine.json("show 1")["trigger"], "schedule");
    let query = "journalctl DEBWRIGHT_PROJECT=tiny DEBWRIGHT_RUN=1 DEBWRIGHT_OUTCOME=released";
    let version = machine.sh(&format!("{query} -o cat --output-fields=DEBWRIGHT_VERSION"));
    assert_eq!(version, "1.0.0+1918-1");
}

fn a_member_of_the_group_releases(machine: &Machine) {
    machine.library.change();
    let report = machine.json("release");
    assert_eq!(report["version"], "1.0.0+1919-1");
    let started = machine.sh("journalctl DEBWRIGHT_CALLER=alice -o cat");
    assert_eq!(started, format!("tiny: run {} started by alice", report["run"]));
    assert_eq!(machine.json("pause")["paused"], "paused by alice");
    machine.json("unpause");

    // Other users, such as a web server, can read the repository and nothing else.
    machine.as_user("bob", "debwright release").exits(2).stderr_has("Permission denied");
    let find_as_bob = |test: &str| machine.as_user("bob", &format!("find {test}")).stdout;
    assert_eq!(find_as_bob("/var/lib/debwright/apt ! -readable"), "");
    assert!(find_as_bob("/var/lib/debwright/apt").contains("libtiny1_1.0.0+1919-1"));
    assert_eq!(find_as_bob("/var/lib/debwright -writable ! -type l"), "");
    assert_eq!(
        find_as_bob("/var/lib/debwright -name apt -prune -o -type f -readable -print"),
        "/var/lib/debwright/apt-channels.json\n"
    );
    machine.as_user("alice", "ls /var/lib/debwright/keys").exits(2).stderr_has("Permission denied");
}

fn an_invalid_config_leaves_the_old_config_in_force(machine: &Machine) {
    let daemon_pid = machine.property("MainPID");
    machine.sh(&format!("echo 'not toml' >>{CONFIG}; systemctl reload debwright"));
    wait_until("the status shows the failure", || {
        machine.property("StatusText").contains("reload failed")
    });
    machine.reload();
    assert!(!machine.property("StatusText").contains("reload failed"));
    assert_eq!(machine.property("MainPID"), daemon_pid);
}

fn a_removed_project_disappears_from_the_status_line(machine: &Machine) {
    let config = machine.library.read("config.toml");
    let other = config.replace("project.tiny", "project.other").replace("lib.git", "missing.git");
    machine.library.append("config.toml", &other);
    machine.reload();
    machine.as_user("alice", "debwright release other").exits(1);
    wait_until("the status shows the project", || {
        machine.property("StatusText").contains("other: run")
    });
    machine.library.write("config.toml", config);
    machine.reload();
    assert_eq!(machine.property("StatusText"), "idle");
}

fn an_interrupted_build_finishes_with_the_same_number(machine: &Machine, verb: &str) {
    let library = &machine.library;
    let released = library.tags().len();
    library.change();
    machine.sh("touch /srv/sync/blocked");
    let mut command = machine.command("cd /; runuser -u alice -- debwright release");
    let mut caller = library.start_command("release", &mut command);
    wait_until("the build runs", || machine.succeeds("pgrep -u debwright -x sleep"));
    wait_until("the status shows the build", || machine.property("StatusText") == "tiny: build");
    let daemon_pid = machine.property("MainPID");
    let bumps = library.bumps();
    assert_eq!(bumps.len(), released + 1);

    machine.sh(&format!("systemctl {verb} debwright"));
    assert_eq!(caller.wait(), Some(1));
    wait_until("a new daemon runs", || {
        let pid = machine.property("MainPID");
        pid != daemon_pid && pid != "0"
    });
    machine.sh("rm /srv/sync/blocked");
    wait_for_tags(machine, released + 1);
    assert_eq!(library.bumps(), bumps);
    machine.try_sh("debwright repo list").ok().stdout_has(&bumps[released]);
}

fn an_upgrade_keeps_config_and_state(machine: &Machine) {
    machine.library.write("newer.deb", package::build("--deb-revision 2"));
    machine.sh("echo dummy >/etc/debwright/credentials/apt-key");
    let config_and_state =
        || (machine.sh(&format!("{HASH_KEYS} {CONFIG}")), machine.json("history"));
    let before = config_and_state();
    let daemon_pid = machine.property("MainPID");
    machine.sh("dpkg -i /mnt/newer.deb; systemctl is-active debwright");
    assert!(machine.sh("dpkg-query -W debwright").ends_with("-2"));
    assert_ne!(machine.property("MainPID"), daemon_pid);
    assert_eq!(config_and_state(), before);
    assert_eq!(machine.json("release --force")["outcome"], "released");
}

fn a_purge_keeps_the_keys(machine: &Machine) {
    let keys = machine.sh(HASH_KEYS);
    machine.try_sh("dpkg --purge debwright").ok().stdout_has("Keeping /var/lib/debwright");
    assert!(!machine.succeeds("pgrep -u debwright"));
    assert!(!machine.succeeds(&format!("test -e {CONFIG}")));
    assert_eq!(machine.sh("find /etc/systemd /usr -name '*debwright*'"), "");
    assert_eq!(machine.sh(HASH_KEYS), keys);

    machine.sh("dpkg -i /mnt/newer.deb");
    machine.reload();
    assert_eq!(machine.json("release")["outcome"], "unchanged");
    machine.json("repo verify");
}

fn a_backup_restores_the_service(machine: &Machine) {
    let keys = machine.sh(HASH_KEYS);
    machine.sh("systemctl stop debwright
        tar -C / -czf backup.tar.gz --exclude=var/lib/debwright/{projects,roots} \
            etc/debwright var/lib/debwright
        rm -r /etc/debwright /var/lib/debwright
        tar -C / -xzf backup.tar.gz; systemctl start debwright");
    assert_eq!(machine.json("release --force")["version"], "1.0.0+1923-1");
    machine.json("repo verify");
    assert_eq!(machine.sh(HASH_KEYS), keys);
}
