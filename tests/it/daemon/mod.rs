//! The daemon as a plain process: its socket, its schedules and its signals.

mod queue;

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

    fn wait_for_daemon_to_say(&self, text: &str) {
        wait_until(&format!("the daemon says {text:?}"), || self.read("daemon.err").contains(text));
    }

    /// Gives the projects a daily schedule, and makes it look as if the daemon was down for three days.
    pub fn miss_three_days(&self, projects: &[&str]) {
        let hour = (Timestamp::now() + SignedDuration::from_hours(12)).strftime("%H").to_string();
        for project in projects {
            self.set(&format!("project.{project}"), &format!("schedule = \"0 {hour} * * *\""));
        }
        let daemon = self.daemon();
        self.wait_for_daemon_to_say("next scheduled run");
        stop(daemon);
        let then = Timestamp::now() - SignedDuration::from_hours(72);
        let journal = rusqlite::Connection::open(self.path("state/journal.sqlite")).unwrap();
        assert_eq!(
            journal.execute("UPDATE projects SET scheduled_until = ?", [then.to_string()]).unwrap(),
            projects.len()
        );
    }
}

fn stop(mut daemon: Background) {
    daemon.signal(Signal::SIGTERM);
    assert_eq!(daemon.wait(), Some(0));
}

#[test]
fn commands_go_to_the_daemon_and_use_its_secrets() {
    let lib = Library::new();
    let long = "a-state-directory-whose-path-is-too-long-for-a-socket-address".repeat(2);
    lib.edit("config.toml", "\"state\"", &format!("{long:?}"));
    lib.edit("config.toml", "\"lib.git\"", "{ env = \"ONLY_THE_DAEMONS\" }");
    let _daemon = lib.start_command(
        "daemon",
        lib.debwright("daemon")
            .env("ONLY_THE_DAEMONS", lib.path("lib.git"))
            .current_dir("/")
            .env("DEBWRIGHT_CONFIG", lib.path("config.toml")),
    );
    lib.wait_for_daemon_to_say("started with");
    assert_eq!(lib.sh(&format!("stat -c %a {long}/daemon.sock")), "600");
    lib.run("daemon").exits(1).stderr_has("another daemon");
    lib.run("release").ok().stderr_has("build    done in").stdout_has("Released tiny 1.0.0+1918-1");
    lib.run("release --bump minor").exits(2).stderr_has("base.macros");

    let built = lib.json("build --out out");
    assert_eq!(lib.packaged_build(&built), 1919);
    lib.sh("cd out; sha256sum --quiet -c SHA256SUMS; $DEBWRIGHT -c ../config.toml repo add libtiny1_*.deb --channel trial");
    lib.run("repo list").ok().stdout_has("1.0.0+1919-1~local");
    lib.run("repo add missing.deb").exits(1).stderr_has("missing.deb");

    lib.write("other.toml", lib.read("config.toml").replace("1.0.0", "9.0.0"));
    lib.run("-c other.toml release").exits(2).stderr_has("another config");
}

#[test]
fn ctrl_c_cancel_and_logs_reach_a_run_in_the_daemon() {
    let lib = Library::new();
    lib.close_gate();
    let _daemon = lib.daemon();
    let mut first = lib.start("first", "release");
    lib.wait_for_log(1, "waiting at the gate", 1);
    first.signal(Signal::SIGINT);
    assert_eq!(first.wait(), Some(1));
    assert_eq!(lib.json("show 1")["resumable"], true);

    let mut second = lib.start("second", "release");
    lib.wait_for_log(1, "waiting at the gate", 2);
    let mut follower = lib.start("follower", "logs 1 -f");
    wait_until("the log is followed", || lib.read("follower.out").contains("at the gate"));
    assert_eq!(lib.json("cancel 1")["outcome"], "cancelled");
    assert_eq!((second.wait(), follower.wait()), (Some(1), Some(0)));
    assert_eq!(lib.read("follower.out"), lib.read("state/runs/1/log"));
}

#[test]
fn a_run_goes_on_at_the_next_start_after_sigterm_or_sigkill() {
    let lib = Library::new();
    lib.close_gate();
    let daemon = lib.daemon();
    let mut release = lib.start("manual", "release");
    lib.wait_for_log(1, "waiting at the gate", 1);
    stop(daemon);
    assert_eq!(
        (release.wait(), lib.json("show 1")["outcome"].clone()),
        (Some(1), json!("interrupted"))
    );

    let daemon = lib.daemon();
    lib.wait_for_log(1, "waiting at the gate", 2);
    drop(daemon);
    let commit = lib.git("rev-parse main");
    lib.change();
    lib.open_gate();
    let _daemon = lib.daemon();
    assert_eq!(lib.wait_for_run(1, "released")["commit"], commit);
    assert_eq!((lib.runs().len(), lib.bumps().len()), (1, 1));
}

#[test]
fn downtime_over_three_firings_gives_one_catch_up_and_an_event() {
    let (lib, receiver) = (Library::new(), Receiver::start());
    lib.append("config.toml", &receiver.table());
    lib.miss_three_days(&["tiny"]);
    let daemon = lib.daemon();
    assert_eq!(receiver.wait_for("schedule.missed")["data"]["count"], 3);
    assert_eq!(receiver.wait_for("release.succeeded")["data"]["trigger"], "schedule");
    stop(daemon);
    let daemon = lib.daemon();
    lib.wait_for_daemon_to_say("next scheduled run");
    assert!(!lib.read("daemon.err").contains("missed"));
    stop(daemon);
    assert_eq!(lib.runs().len(), 1);
}

#[test]
fn a_daemon_that_is_suspended_over_a_firing_catches_up_once() {
    let (lib, receiver) = (Library::new(), Receiver::start());
    lib.append("config.toml", &receiver.table());
    let firing =
        Timestamp::from_second((Timestamp::now().as_second() + 15) / 60 * 60 + 60).unwrap();
    lib.set("project.tiny", &format!("schedule = \"{}\"", firing.strftime("%M %H * * *")));
    let daemon = lib.daemon();
    lib.wait_for_daemon_to_say("next scheduled run");
    daemon.signal(Signal::SIGSTOP);
    wait_until("the firing is past", || Timestamp::now() > firing + SignedDuration::from_secs(6));
    daemon.signal(Signal::SIGCONT);
    assert_eq!(receiver.wait_for("schedule.missed")["data"]["first"], firing.to_string());
    lib.wait_for_run(1, "released");
    assert_eq!(lib.runs().len(), 1);
}

#[test]
fn a_pause_survives_a_restart_and_holds_back_only_automatic_releases() {
    let lib = Library::new();
    lib.miss_three_days(&["tiny"]);
    lib.run("pause tiny").ok();
    let _daemon = lib.daemon();
    lib.wait_for_daemon_to_say("it is paused");
    assert!(lib.runs().is_empty());
    lib.run("status").ok().stdout_has("paused by root");
    lib.release("");
    lib.sh("SUDO_USER=operator $DEBWRIGHT pause tiny");
    lib.run("status").ok().stdout_has("paused by operator");
    lib.run("unpause tiny").ok();
    assert_eq!(lib.json("status")["projects"][0]["paused"], json!(null));
}

#[test]
fn a_passing_failure_is_retried_and_holds_up_no_other_project() {
    let lib = Library::new();
    add_other_project(&lib, "TINY_BUILD");
    lib.edit("config.toml", "lib.git", "later.git");
    lib.miss_three_days(&["tiny", "other"]);
    let _daemon = lib.daemon();
    let released = |project: &str| {
        lib.runs().iter().any(|run| run["project"] == project && run["outcome"] == "released")
    };
    lib.wait_for_daemon_to_say("tiny: trying again in");
    wait_until("the other project is released", || released("other"));
    lib.sh("ln -s lib.git later.git");
    wait_until("the retry succeeds", || released("tiny"));
}

#[test]
fn parallel_builds_are_limited_and_a_manual_release_waits_for_a_scheduled_one() {
    let lib = Library::new();
    lib.close_gate();
    add_other_project(&lib, "TINY_BUILD");
    lib.edit("config.toml", "state_dir", "parallel_builds = 1\nstate_dir");
    lib.miss_three_days(&["tiny"]);
    let _daemon = lib.daemon();
    lib.wait_for_log(1, "waiting at the gate", 1);
    let (mut same, mut other) =
        (lib.start("same", "release tiny --force"), lib.start("other", "release other"));
    wait_until("both wait", || {
        lib.read("same.err").contains("waiting for another run")
            && lib.read("other.err").contains("parallel_builds")
    });
    lib.open_gate();
    assert_eq!((same.wait(), other.wait()), (Some(0), Some(0)));
    assert_eq!(lib.tags(), ["other/1.0.0+1919", "tiny/1.0.0+1918", "tiny/1.0.0+1920"]);
    lib.run("repo list")
        .ok()
        .stdout_has("1.0.0+1918-1")
        .stdout_has("1.0.0+1919-1")
        .stdout_has("1.0.0+1920-1");
}

#[test]
fn sighup_applies_a_good_config_and_a_bad_one_leaves_the_old_running() {
    let lib = Library::new();
    let daemon = lib.daemon();
    lib.set("project.tiny", "channel = \"edge\"");
    lib.run("status --json")
        .ok()
        .stderr_has("has changed since the daemon read it")
        .never_prints("edge");
    daemon.signal(Signal::SIGHUP);
    lib.wait_for_daemon_to_say("reloaded");
    let good = lib.read("config.toml");
    lib.set("project.tiny", "chanel = \"typo\"");
    daemon.signal(Signal::SIGHUP);
    lib.wait_for_daemon_to_say("did you mean `channel`");
    lib.run("pause").ok().stderr_has("has changed since");
    lib.run("check").exits(2).stderr_has("did you mean `channel`");
    lib.write("config.toml", good);
    assert_eq!(lib.release("")["channel"], "edge");
    lib.wait_for_daemon_to_say("run 1 released");
}

#[test]
fn an_expiring_key_is_posted_without_any_release() {
    let (lib, receiver) = (Library::new(), Receiver::start());
    lib.sh("gpg -q --batch --passphrase '' --quick-generate-key 'Tiny <tiny@example.com>' ed25519 sign 20d
        gpg --armor --export-secret-keys >key; gpgconf --kill gpg-agent");
    lib.set("apt", "signing_keys = [{ key = { file = \"key\" } }]");
    lib.append("config.toml", &receiver.table());
    let _daemon = lib.daemon();
    assert_eq!(receiver.wait_for("key.expiring")["data"]["expired"], false);
    lib.run("status").ok().stdout_has("expires");
    assert!(lib.runs().is_empty());
}

#[test]
fn root_acts_as_the_states_owner_and_others_are_refused() {
    let lib = Library::new();
    lib.sh("cp $DEBWRIGHT program; mkdir state; chown -R 65534 state lib.git; chmod 755 .");
    lib.run("release").ok().stderr_has("acting as nobody");
    assert_eq!(lib.sh("find state ! -uid 65534"), "");
    let stranger = "--reuid=1 --regid=1 --clear-groups ./program status".split(' ');
    Ran::of(lib.command("setpriv").args(stranger))
        .exits(1)
        .stderr_has("belongs to nobody")
        .stderr_has("sudo");
}

#[test]
fn the_daemon_ends_with_an_error_when_its_state_directory_vanishes() {
    let lib = Library::new();
    let mut daemon = lib.daemon();
    lib.sh("mv state away");
    assert_eq!(daemon.wait(), Some(1));
    lib.wait_for_daemon_to_say("has vanished");
}

#[test]
fn a_daemon_notices_that_bubblewrap_has_stopped_working() {
    let lib = Library::new();
    lib.sh("mkdir bin; ln -s \"$(command -v bwrap)\" bin/bwrap");
    let mut command = lib.debwright("daemon");
    command.env("PATH", format!("{}:/usr/bin:/bin", lib.path("bin").display()));
    let _daemon = lib.start_command("daemon", &mut command);
    lib.wait_for_daemon_to_say("started with");
    lib.release("");

    lib.sh("ln -sf /bin/false bin/bwrap");
    // For so long, the last trial holds.
    std::thread::sleep(std::time::Duration::from_secs(5));
    lib.run("release --force").exits(1).stderr_has("the build needs the sandbox");
}
