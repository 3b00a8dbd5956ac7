//! How the next release recovers after a release has died of SIGKILL.

use std::time::Instant;

use itertools::Itertools;
use nix::sys::signal::Signal;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

use crate::notifications::receiver::Receiver;
use crate::release::building::{hang_the_build, unsandboxed, wait_until_gone};
use crate::support::library::Library;
use crate::support::wait_until;

fn library_with_webhook() -> (Library, Receiver) {
    let library = Library::new();
    let receiver = Receiver::start();
    library.append("config.toml", &receiver.table());
    (library, receiver)
}

/// Asserts that there is one bump and one tag, that the packages are in an intact repository, and
/// that each event was delivered. Returns the report of the run.
#[track_caller]
fn assert_released_once(library: &Library, receiver: &Receiver, context: &str) -> Value {
    assert_eq!(library.bumps(), ["1.0.0+1918-1"], "{context}");
    assert_eq!(library.tags(), ["tiny/1.0.0+1918"], "{context}");
    let report = library.json("show 1");
    assert_eq!(report["outcome"], "released", "{context}");
    assert_eq!(report["commit"], library.git("rev-parse tiny/1.0.0+1918^{}"), "{context}");
    assert_eq!(library.packaged_build(&report), 1918, "{context}");

    library.run("repo verify").ok();
    library.sh(r#"for deb in state/runs/1/packages/*.deb; do
            cmp $deb "$(find state/apt/pool -name "${deb##*/}")"
        done"#);

    let types = receiver.types().into_iter().filter(|kind| kind != "release.skipped");
    assert_eq!(
        types.unique().sorted().collect_vec(),
        ["release.bumped", "release.packaged", "release.started", "release.succeeded"],
        "{context}"
    );
    assert_eq!(library.sh("find lib.git state/projects -name '*.lock'"), "", "{context}");
    report
}

/// Kills a release before the step, between its effect and its journal entry, and after that
/// entry. Each time, the next command must finish the same release.
fn assert_survives_kills_around(step: &str) {
    for moment in ["before", "after", "journalled"] {
        let (library, receiver) = library_with_webhook();
        let point = format!("{moment}-{step}");
        library.kill_at(&point);
        let before = library.json("show 1");
        let was_pushed = !library.bumps().is_empty();
        let has_ended = point == "journalled-tag";
        assert_eq!(before["outcome"], if has_ended { "released" } else { "interrupted" });
        let later_commit = if has_ended { library.git("rev-parse main") } else { library.change() };
        library.run("release").ok();

        let after = assert_released_once(&library, &receiver, &point);
        library.git(&format!("merge-base --is-ancestor {later_commit} main"));
        if was_pushed {
            assert_eq!(after["commit"], before["commit"], "{point}");
        }
        if before["packages"] != json!([]) {
            assert_eq!(after["packages"], before["packages"], "{point}");
        }
    }
}

macro_rules! kill_tests {
    ($($name:ident: $step:literal),*) => {
        $(
            #[test]
            fn $name() {
                assert_survives_kills_around($step);
            }
        )*
    };
}

kill_tests!(
    kills_around_the_plan_step_lead_to_one_release: "plan",
    kills_around_the_bump_step_lead_to_one_release: "bump",
    kills_around_the_build_step_lead_to_one_release: "build",
    kills_around_the_package_step_lead_to_one_release: "package",
    kills_around_the_verify_step_lead_to_one_release: "verify",
    kills_around_the_publish_step_lead_to_one_release: "publish",
    kills_around_the_tag_step_lead_to_one_release: "tag"
);

/// `DEBWRIGHT_TEST_KILLS` sets the number of kills. The soak test uses 200.
#[test]
fn kills_at_random_moments_lead_to_one_release() {
    let kills = std::env::var("DEBWRIGHT_TEST_KILLS").map_or(8, |count| count.parse().unwrap());
    let mut random = rand::rngs::StdRng::seed_from_u64(1917);
    let mut killed = 0;
    let (library, _receiver) = library_with_webhook();
    let start = Instant::now();
    library.release("");
    let mut release_duration = start.elapsed();
    while killed < kills {
        let (library, receiver) = library_with_webhook();
        let delay = release_duration.mul_f64(random.r#gen());
        let mut release = library.start("killed", "release");
        std::thread::sleep(delay);
        release.signal(Signal::SIGKILL);
        match release.wait() {
            None => killed += 1,
            // The release had already finished, so releases have become faster.
            Some(_) => release_duration = delay,
        }
        library.run("release").ok();
        assert_released_once(
            &library,
            &receiver,
            &format!("killed after {delay:?}:\n{}", library.read("killed.err")),
        );
    }
}

#[test]
fn a_push_whose_response_is_lost_is_recognised_as_successful() {
    let (library, receiver) = library_with_webhook();
    // The server's process dies once the ref is written, before it can report that.
    library.hook(
        "reference-transaction",
        r#"[ "$1" != committed ] || { echo >>../lost; kill -9 $PPID; }"#,
    );
    library.release("");
    assert_eq!(
        library.read("lost").len(),
        2,
        "the responses for the branch and the tag were both lost"
    );
    assert_released_once(&library, &receiver, "lost responses");
}

#[test]
fn a_changed_config_restarts_the_build_until_the_packages_are_verified() {
    for (point, member) in
        [("journalled-package", "data.tar.gz"), ("journalled-verify", "data.tar.xz")]
    {
        let (library, receiver) = library_with_webhook();
        library.kill_at(point);
        library.set("project.tiny.package", "compression = \"gzip\"");
        library.release("");
        let report = assert_released_once(&library, &receiver, point);
        assert_eq!(
            library.sh(&format!("ar t {} | tail -1", report["packages"][0]["path"])),
            member
        );
        let next_outcome = if member == "data.tar.gz" { "unchanged" } else { "planned" };
        assert_eq!(library.json("release --dry-run")["outcome"], next_outcome);
    }
}

#[test]
fn a_run_with_verified_packages_can_only_be_finished() {
    let (library, receiver) = library_with_webhook();
    library.kill_at("journalled-verify");
    library.run("cancel 1").exits(1).stderr_has("can no longer be cancelled");
    for _ in 0..3 {
        library.kill_at("before-publish");
    }
    library.push("Break the build", "echo false >>build.sh");
    library.run("release --build 5000").ok().stderr_has("do not apply to an earlier run");
    assert_released_once(&library, &receiver, "after many crashes");
}

#[test]
fn verified_packages_that_were_altered_are_never_published() {
    let library = Library::new();
    library.kill_at("journalled-verify");
    library.sh("echo >>state/runs/1/packages/libtiny1_*.deb");
    library.run("release").exits(1).stderr_has("missing or changed");
    library.release("");
    assert_eq!(library.tags(), ["tiny/1.0.0+1919"]);
}

#[test]
fn a_third_crash_ends_the_run_and_sends_a_notification() {
    let (library, receiver) = library_with_webhook();
    for _ in 0..3 {
        library.kill_at("before-build");
    }
    library.run("release").exits(1).stderr_has("died three times");
    assert_eq!(receiver.wait_for("release.failed")["data"]["error"]["step"], "build");
    assert_eq!(library.release("")["build"]["new"], 1919);
}

#[test]
fn a_killed_program_leaves_no_build_running() {
    let library = Library::new();
    let child = hang_the_build(&library);
    for attempt in [1, 2] {
        let mut command = if attempt == 1 {
            library.debwright("release")
        } else {
            unsandboxed(&library, "release")
        };
        let release = library.start_command("killed", &mut command);
        library.wait_for_log(1, "hanging", attempt);
        wait_until("the child runs", || {
            library.try_sh(&format!("pgrep -f '{child}'")).code == Some(0)
        });
        release.signal(Signal::SIGKILL);
        wait_until_gone(&library, &child);
    }
}
