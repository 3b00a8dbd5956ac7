//! SIGKILL, and what the next release makes of it.

use std::collections::BTreeSet;
use std::time::Instant;

use nix::sys::signal::Signal;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

use crate::notifications::receiver::Receiver;
use crate::release::building::{hang_the_build, unsandboxed, wait_until_gone};
use crate::support::library::Library;
use crate::support::wait_until;

fn watched() -> (Library, Receiver) {
    let (lib, receiver) = (Library::new(), Receiver::start());
    lib.append("config.toml", &receiver.table());
    (lib, receiver)
}

/// One bump, one tag, its packages in a whole repository, and each of its events delivered.
#[track_caller]
fn assert_released_once(lib: &Library, receiver: &Receiver, when: &str) -> Value {
    assert_eq!(
        (lib.bumps(), lib.tags()),
        (vec!["1.0.0+1918-1".into()], vec!["tiny/1.0.0+1918".into()]),
        "{when}"
    );
    let report = lib.json("show 1");
    assert_eq!(
        (&report["outcome"], &report["commit"]),
        (&json!("released"), &json!(lib.git("rev-parse tiny/1.0.0+1918^{}"))),
        "{when}"
    );
    assert_eq!(lib.packaged_build(&report), 1918, "{when}");
    lib.run("repo verify").ok();
    lib.sh(r#"for deb in state/runs/1/packages/*.deb; do cmp $deb "$(find state/apt/pool -name "${deb##*/}")"; done"#);
    let types: BTreeSet<_> =
        receiver.types().into_iter().filter(|kind| kind != "release.skipped").collect();
    assert_eq!(
        Vec::from_iter(types),
        ["release.bumped", "release.packaged", "release.started", "release.succeeded"],
        "{when}"
    );
    assert_eq!(lib.sh("find lib.git state/projects -name '*.lock'"), "", "{when}");
    report
}

/// Before the step, between its effect and its journal entry, and after that entry.
fn survives_kills_around(step: &str) {
    for moment in ["before", "after", "journalled"] {
        let (lib, receiver) = watched();
        let point = format!("{moment}-{step}");
        lib.kill_at(&point);
        let (before, pushed) = (lib.json("show 1"), !lib.bumps().is_empty());
        let ended = point == "journalled-tag";
        assert_eq!(before["outcome"], if ended { "released" } else { "interrupted" });
        let later = if ended { lib.git("rev-parse main") } else { lib.change() };
        lib.run("release").ok();

        let after = assert_released_once(&lib, &receiver, &point);
        lib.git(&format!("merge-base --is-ancestor {later} main"));
        if pushed {
            assert_eq!(after["commit"], before["commit"], "{point}");
        }
        if before["packages"] != json!([]) {
            assert_eq!(after["packages"], before["packages"], "{point}");
        }
    }
}

macro_rules! each_step {
    ($($name:ident: $step:literal),*) => { $(#[test] fn $name() { survives_kills_around($step) })* };
}

each_step!(
    kills_around_plan_finish_once: "plan",
    kills_around_bump_finish_once: "bump",
    kills_around_build_finish_once: "build",
    kills_around_package_finish_once: "package",
    kills_around_verify_finish_once: "verify",
    kills_around_publish_finish_once: "publish",
    kills_around_tag_finish_once: "tag"
);

/// `DEBWRIGHT_TEST_KILLS` sets how many; the soak command asks for 200.
#[test]
fn kills_at_random_moments_finish_once() {
    let kills = std::env::var("DEBWRIGHT_TEST_KILLS").map_or(8, |count| count.parse().unwrap());
    let mut random = rand::rngs::StdRng::seed_from_u64(1917);
    let mut killed = 0;
    let (lib, _receiver) = watched();
    let start = Instant::now();
    lib.release("");
    let mut whole = start.elapsed();
    while killed < kills {
        let (lib, receiver) = watched();
        let delay = whole.mul_f64(random.r#gen());
        let mut release = lib.start("killed", "release");
        std::thread::sleep(delay);
        release.signal(Signal::SIGKILL);
        match release.wait() {
            None => killed += 1,
            // It was over already: the machine is less busy than it was.
            Some(_) => whole = delay,
        }
        lib.run("release").ok();
        assert_released_once(
            &lib,
            &receiver,
            &format!("killed after {delay:?}:\n{}", lib.read("killed.err")),
        );
    }
}

#[test]
fn a_push_whose_answer_is_lost_is_recognised() {
    let (lib, receiver) = watched();
    // The server's process dies once the ref is written, before it can report that.
    lib.hook(
        "reference-transaction",
        r#"[ "$1" != committed ] || { echo >>../lost; kill -9 $PPID; }"#,
    );
    lib.release("");
    assert_eq!(lib.read("lost").len(), 2, "both the branch's answer and the tag's were lost");
    assert_released_once(&lib, &receiver, "lost answers");
}

#[test]
fn a_changed_config_restarts_the_build_until_the_packages_are_verified() {
    for (point, member) in
        [("journalled-package", "data.tar.gz"), ("journalled-verify", "data.tar.xz")]
    {
        let (lib, receiver) = watched();
        lib.kill_at(point);
        lib.set("project.tiny.package", "compression = \"gzip\"");
        lib.release("");
        let report = assert_released_once(&lib, &receiver, point);
        assert_eq!(lib.sh(&format!("ar t {} | tail -1", report["packages"][0]["path"])), member);
        let next = if member == "data.tar.gz" { "unchanged" } else { "planned" };
        assert_eq!(lib.json("release --dry-run")["outcome"], next);
    }
}

#[test]
fn verified_packages_only_roll_forward() {
    let (lib, receiver) = watched();
    lib.kill_at("journalled-verify");
    lib.run("cancel 1").exits(1).stderr_has("can no longer be cancelled");
    for _ in 0..3 {
        lib.kill_at("before-publish");
    }
    lib.push("Break the build", "echo false >>build.sh");
    lib.run("release --build 5000").ok().stderr_has("do not apply to an earlier run");
    assert_released_once(&lib, &receiver, "after many crashes");
}

#[test]
fn verified_packages_that_were_altered_are_never_published() {
    let lib = Library::new();
    lib.kill_at("journalled-verify");
    lib.sh("echo >>state/runs/1/packages/libtiny1_*.deb");
    lib.run("release").exits(1).stderr_has("missing or changed");
    lib.release("");
    assert_eq!(lib.tags(), ["tiny/1.0.0+1919"]);
}

#[test]
fn a_third_crash_ends_the_run_and_is_posted() {
    let (lib, receiver) = watched();
    for _ in 0..3 {
        lib.kill_at("before-build");
    }
    lib.run("release").exits(1).stderr_has("died three times");
    assert_eq!(receiver.wait_for("release.failed")["data"]["error"]["step"], "build");
    assert_eq!(lib.release("")["build"]["new"], 1919);
}

#[test]
fn a_killed_program_leaves_no_build_running() {
    let lib = Library::new();
    let child = hang_the_build(&lib);
    for time in [1, 2] {
        let mut command =
            if time == 1 { lib.debwright("release") } else { unsandboxed(&lib, "release") };
        let release = lib.start_command("killed", &mut command);
        lib.wait_for_log(1, "hanging", time);
        wait_until("the child runs", || lib.try_sh(&format!("pgrep -f '{child}'")).code == Some(0));
        release.signal(Signal::SIGKILL);
        wait_until_gone(&lib, &child);
    }
}
