//! The daemon as a plain process: its socket, its schedules and its signals.

mod queue;

use std::thread;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::notifications::receiver::Receiver;
use crate::release::changes::add_other_project;
use crate::support::library::Library;
use crate::support::{Background, Ran, wait_until};

impl Library {
    fn runs(&self) -> Vec<Value> {
        self.json("history")["runs"].as_array().unwrap().clone()
    }

    fn wait_for_run(&self, run: u32, outcome: &str) -> Value {
        let show = || self.run(&format!("--json show {run}")).json();
        wait_until(&format!("run {run} is {outcome}"), || show()["outcome"] == outcome);
        show()
    }

    fn wait_for_daemon_log(&self, text: &str) {
        wait_until(&format!("the daemon logs {text:?}"), || self.read("daemon.err").contains(text));
    }

    /// Returns a daily schedule that does not come due during a test.
    pub fn distant_schedule() -> String {
        (Timestamp::now() + SignedDuration::from_hours(12)).strftime("0 %H * * *").to_string()
    }

    /// Gives the projects a daily schedule, and edits the journal as if the daemon had been down
    /// for three days.
    pub fn miss_three_days(&self, projects: &[&str]) {
        let schedule = Self::distant_schedule();
        for project in projects {
            self.set(&format!("project.{project}"), &format!("schedule = \"{schedule}\""));
        }
        assert_eq!(self.make_schedules_due(), projects.len());
    }

    /// Makes the next daemon catch up on every schedule. Returns the number of schedules.
    pub fn make_schedules_due(&self) -> usize {
        let daemon = self.daemon();
        self.wait_for_daemon_log("next scheduled run");
        stop(daemon);
        let three_days_ago = Timestamp::now() - SignedDuration::from_hours(72);
        let journal = rusqlite::Connection::open(self.path("state/journal.sqlite")).unwrap();
        let update = "UPDATE projects SET scheduled_until = ? WHERE schedule IS NOT NULL";
        journal.execute(update, [three_days_ago.to_string()]).unwrap()
    }
}

fn stop(mut daemon: Background) {
    daemon.signal(Signal::SIGTERM);
    assert_eq!(daemon.wait(), Some(0));
}

#[test]
fn commands_go_to_the_daemon_and_use_its_secrets() {
    let library = Library::new();
    let long_directory = "a-state-directory-whose-path-is-too-long-for-a-socket-address".repeat(2);
    library.edit("config.toml", "\"state\"", &format!("{long_directory:?}"));
    library.edit("config.toml", "\"lib.git\"", "{ env = \"ONLY_THE_DAEMONS\" }");
    let _daemon = library.start_command(
        "daemon",
        library
            .debwright("daemon")
            .env("ONLY_THE_DAEMONS", library.path("lib.git"))
            .current_dir("/")
            .env("DEBWRIGHT_CONFIG", library.path("config.toml")),
    );
    library.wait_for_daemon_log("started with");
    assert_eq!(library.sh(&format!("stat -c %a {long_directory}/daemon.sock")), "600");
    library.run("daemon").exits(1).stderr_has("another daemon");
    library
        .run("release")
        .ok()
        .stderr_has("build    done in")
        .stdout_has("Released tiny 1.0.0+1918-1");
    library.run("release --bump minor").exits(2).stderr_has("base.macros");

    let built = library.json("build --out out");
    assert_eq!(library.packaged_build(&built), 1919);
    library.sh("cd out; sha256sum --quiet -c SHA256SUMS
        $DEBWRIGHT -c ../config.toml repo add libtiny1_*.deb --channel trial");
    library.run("repo list").ok().stdout_has("1.0.0+1919-1~local");
    library.run("repo add missing.deb").exits(1).stderr_has("missing.deb");

    library.write("other.toml", library.read("config.toml").replace("1.0.0", "9.0.0"));
    library.run("-c other.toml release").exits(2).stderr_has("another config");
}

#[test]
fn ctrl_c_cancel_and_logs_reach_a_run_in_the_daemon() {
    let library = Library::new();
    library.block_builds();
    let _daemon = library.daemon();
    let mut first = library.start("first", "release");
    library.wait_for_log(1, "the build is blocked", 1);
    first.signal(Signal::SIGINT);
    assert_eq!(first.wait(), Some(1));
    assert_eq!(library.json("show 1")["resumable"], true);

    let mut second = library.start("second", "release");
    library.wait_for_log(1, "the build is blocked", 2);
    let mut follower = library.start("follower", "logs 1 -f");
    wait_until("the log is followed", || {
        library.read("follower.out").contains("the build is blocked")
    });
    assert_eq!(library.json("cancel 1")["outcome"], "cancelled");
    assert_eq!((second.wait(), follower.wait()), (Some(1), Some(0)));
    assert_eq!(library.read("follower.out"), library.read("state/runs/1/log"));
}

#[test]
fn a_run_resumes_at_the_next_start_after_sigterm_or_sigkill() {
    let library = Library::new();
    library.block_builds();
    let daemon = library.daemon();
    let mut release = library.start("manual", "release");
    library.wait_for_log(1, "the build is blocked", 1);
    stop(daemon);
    assert_eq!(release.wait(), Some(1));
    assert_eq!(library.json("show 1")["outcome"], "interrupted");

    let daemon = library.daemon();
    library.wait_for_log(1, "the build is blocked", 2);
    drop(daemon);
    let commit = library.git("rev-parse main");
    library.change();
    library.unblock_builds();
    let _daemon = library.daemon();
    assert_eq!(library.wait_for_run(1, "released")["commit"], commit);
    assert_eq!((library.runs().len(), library.bumps().len()), (1, 1));
}

#[test]
fn three_missed_scheduled_runs_cause_one_catch_up_run_and_an_event() {
    let library = Library::new();
    let receiver = Receiver::start();
    library.append("config.toml", &receiver.table());
    library.miss_three_days(&["tiny"]);
    let daemon = library.daemon();
    assert_eq!(receiver.wait_for("schedule.missed")["data"]["count"], 3);
    assert_eq!(receiver.wait_for("release.succeeded")["data"]["trigger"], "schedule");
    stop(daemon);
    let daemon = library.daemon();
    library.wait_for_daemon_log("next scheduled run");
    assert!(!library.read("daemon.err").contains("missed"));
    stop(daemon);
    assert_eq!(library.runs().len(), 1);
}

#[test]
fn a_daemon_that_is_suspended_at_the_scheduled_time_catches_up_once() {
    let library = Library::new();
    let receiver = Receiver::start();
    library.append("config.toml", &receiver.table());
    // The first whole minute that is more than 15 seconds away.
    let scheduled_at =
        Timestamp::from_second((Timestamp::now().as_second() + 15) / 60 * 60 + 60).unwrap();
    library
        .set("project.tiny", &format!("schedule = \"{}\"", scheduled_at.strftime("%M %H * * *")));
    let daemon = library.daemon();
    library.wait_for_daemon_log("next scheduled run");
    daemon.signal(Signal::SIGSTOP);
    wait_until("the scheduled time has passed", || {
        Timestamp::now() > scheduled_at + SignedDuration::from_secs(6)
    });
    daemon.signal(Signal::SIGCONT);
    assert_eq!(receiver.wait_for("schedule.missed")["data"]["first"], scheduled_at.to_string());
    library.wait_for_run(1, "released");
    assert_eq!(library.runs().len(), 1);
}

#[test]
fn a_pause_survives_a_restart_and_blocks_only_automatic_releases() {
    let library = Library::new();
    library.miss_three_days(&["tiny"]);
    library.run("pause tiny").ok();
    let _daemon = library.daemon();
    library.wait_for_daemon_log("it is paused");
    assert!(library.runs().is_empty());
    library.run("status").ok().stdout_has("paused by root");
    library.release("");
    library.sh("SUDO_USER=operator $DEBWRIGHT pause tiny");
    library.run("status").ok().stdout_has("paused by operator");
    library.run("unpause tiny").ok();
    assert_eq!(library.json("status")["projects"][0]["paused"], json!(null));
}

#[test]
fn a_transient_failure_is_retried_and_does_not_delay_other_projects() {
    let library = Library::new();
    add_other_project(&library, "TINY_BUILD");
    library.edit("config.toml", "lib.git", "later.git");
    library.miss_three_days(&["tiny", "other"]);
    let _daemon = library.daemon();
    let is_released = |project: &str| {
        library.runs().iter().any(|run| run["project"] == project && run["outcome"] == "released")
    };
    library.wait_for_daemon_log("tiny: trying again in");
    wait_until("the other project is released", || is_released("other"));
    library.sh("ln -s lib.git later.git");
    wait_until("the retry succeeds", || is_released("tiny"));
}

#[test]
fn parallel_builds_are_limited_and_a_manual_release_waits_for_a_scheduled_one() {
    let library = Library::new();
    library.block_builds();
    add_other_project(&library, "TINY_BUILD");
    library.edit("config.toml", "state_dir", "parallel_builds = 1\nstate_dir");
    library.miss_three_days(&["tiny"]);
    let _daemon = library.daemon();
    library.wait_for_log(1, "the build is blocked", 1);
    let mut same = library.start("same", "release tiny --force");
    let mut other = library.start("other", "release other");
    wait_until("both commands wait", || {
        library.read("same.err").contains("waiting for another run")
            && library.read("other.err").contains("parallel_builds")
    });
    library.unblock_builds();
    assert_eq!((same.wait(), other.wait()), (Some(0), Some(0)));
    assert_eq!(library.tags(), ["other/1.0.0+1919", "tiny/1.0.0+1918", "tiny/1.0.0+1920"]);
    library
        .run("repo list")
        .ok()
        .stdout_has("1.0.0+1918-1")
        .stdout_has("1.0.0+1919-1")
        .stdout_has("1.0.0+1920-1");
}

#[test]
fn sighup_applies_a_valid_config_and_keeps_the_old_config_after_an_invalid_one() {
    let library = Library::new();
    let daemon = library.daemon();
    library.set("project.tiny", "channel = \"edge\"");
    library
        .run("status --json")
        .ok()
        .stderr_has("has changed since the daemon read it")
        .never_prints("edge");
    daemon.signal(Signal::SIGHUP);
    library.wait_for_daemon_log("reloaded");
    let valid_config = library.read("config.toml");
    library.set("project.tiny", "chanel = \"typo\"");
    daemon.signal(Signal::SIGHUP);
    library.wait_for_daemon_log("did you mean `channel`");
    library.run("pause").ok().stderr_has("has changed since");
    library.run("check").exits(2).stderr_has("did you mean `channel`");
    library.write("config.toml", valid_config);
    assert_eq!(library.release("")["channel"], "edge");
    library.wait_for_daemon_log("run 1 released");
}

#[test]
fn an_expiring_key_is_notified_without_any_release() {
    let library = Library::new();
    let receiver = Receiver::start();
    library.sh("gpg -q --batch --passphrase '' \
        --quick-generate-key 'Tiny <tiny@example.com>' ed25519 sign 20d
        gpg --armor --export-secret-keys >key; gpgconf --kill gpg-agent");
    library.set("apt", "signing_keys = [{ key = { file = \"key\" } }]");
    library.append("config.toml", &receiver.table());
    let _daemon = library.daemon();
    assert_eq!(receiver.wait_for("key.expiring")["data"]["expired"], false);
    library.run("status").ok().stdout_has("expires");
    assert!(library.runs().is_empty());
}

#[test]
fn root_acts_as_the_states_owner_and_others_are_refused() {
    let library = Library::new();
    library.sh("cp $DEBWRIGHT program; mkdir state; chown -R 65534 state lib.git; chmod 755 .");
    library.run("release").ok().stderr_has("acting as nobody");
    assert_eq!(library.sh("find state ! -uid 65534"), "");
    let as_other_user = "--reuid=1 --regid=1 --clear-groups ./program status".split(' ');
    Ran::of(library.command("setpriv").args(as_other_user))
        .exits(1)
        .stderr_has("belongs to nobody")
        .stderr_has("sudo");
}

#[test]
fn the_daemon_exits_with_an_error_when_its_state_directory_vanishes() {
    let library = Library::new();
    let mut daemon = library.daemon();
    library.sh("mv state away");
    assert_eq!(daemon.wait(), Some(1));
    library.wait_for_daemon_log("has vanished");
}

#[test]
fn a_daemon_notices_that_bubblewrap_has_stopped_working() {
    let library = Library::new();
    library.sh("mkdir bin; ln -s \"$(command -v bwrap)\" bin/bwrap");
    let mut command = library.debwright("daemon");
    command.env("PATH", format!("{}:/usr/bin:/bin", library.path("bin").display()));
    let _daemon = library.start_command("daemon", &mut command);
    library.wait_for_daemon_log("started with");
    library.release("");

    library.sh("ln -sf /bin/false bin/bwrap");
    // The daemon reuses the result of its last sandbox probe for five seconds.
    thread::sleep(Duration::from_secs(5));
    library.run("release --force").exits(1).stderr_has("the build needs the sandbox");
}
