//! `demo`, `init`, `check`, dry runs, and the commands that inspect runs.

use serde_json::json;

use crate::support::library::Library;
use crate::support::{Ran, Scratch, wait_until};

#[test]
fn the_demo_releases_as_an_ordinary_user_and_leaves_a_usable_config() {
    let scratch = Scratch::new();
    scratch.sh("cp $DEBWRIGHT debwright; chown 65534 .");
    let run = |arguments: &str| {
        scratch.try_sh(&format!(
            "setpriv --reuid=65534 --regid=65534 --clear-groups ./debwright {arguments}"
        ))
    };
    run("demo 'my demo'")
        .ok()
        .stdout_has("+# define GREET_BUILD_NUMBER 1918")
        .stdout_has("$ cc ")
        .stdout_has("libgreet1_1.0.0+1918-1")
        .stdout_has("release.succeeded")
        .stdout_has("Candidate: 1.0.0+1918-1");
    run("-c 'my demo/config.toml' release").ok().stdout_has("unchanged").never_prints("warning");
    run("demo 'my demo'").ok().stdout_has("Candidate: 1.0.0+1919-1");
    run("demo .").exits(2).stderr_has("not empty");
}

#[test]
fn init_writes_a_config_that_releases() {
    let lib = Library::new();
    let makefile = "all:\ninstall:\n\tsh build.sh\n";
    lib.write("lib/Makefile", makefile);
    lib.push("Parts", "printf '#define TINY_%s\\n' 'MAJOR 2' 'MINOR 3' 'PATCH 4' >>versions.hpp");
    let run = |arguments| Ran::of(lib.debwright(arguments).current_dir(lib.path("lib")));
    run("init").ok().stdout_has("the build number is TINY_BUILD in versions.hpp");
    run("init").exits(2).stderr_has("already exists");
    run("check").ok();
    run("release").ok().stdout_has("Released lib 2.3.4+1918-1");
    assert!(lib.path(".local/state/debwright/journal.sqlite").exists());
    lib.run("-c new.toml init").exits(2).stderr_has("in a clone");
}

#[test]
fn check_lists_every_problem_at_once() {
    let lib = Library::new();
    assert_eq!(lib.json("check")["ok"], true);
    lib.set("project.tiny.source", "paths = [\"*.c\", \"scr/**\"]");
    lib.run("check").ok().stdout_has("\"scr/**\" in `paths` matches no file").never_prints("*.c");
    lib.write("clone.toml", lib.read("config.toml").replace("lib.git", "lib"));
    lib.run("-c clone.toml check").exits(1).stdout_has("is a work tree");
    lib.set("project.tiny.version", "url = \"missing.git\"");
    lib.set("project.tiny.package", "license_file = \"COPYING\"");
    lib.set("project.tiny.commit", "signing_key.key.file = \"no-such-key\"");
    lib.append("config.toml", "[[webhook]]\nurl = { env = \"UNSET_URL\" }\n");
    lib.run("check")
        .exits(1)
        .stdout_has("missing.git")
        .stdout_has("COPYING")
        .stdout_has("no-such-key")
        .stdout_has("UNSET_URL")
        .stdout_has("4 problems");
}

#[test]
fn a_dry_run_shows_the_plan_and_leaves_no_trace() {
    let lib = Library::new();
    lib.push("T-5 - Be quicker", "echo >>tiny.c");
    let refs = lib.git("show-ref");
    lib.run("release --dry-run").ok().stdout_has("1917 -> 1918").stdout_has("Be quicker");
    assert_eq!(lib.json("release --dry-run")["outcome"], "planned");
    assert_eq!(lib.git("show-ref"), refs);
    assert_eq!(lib.json("history")["runs"], json!([]));
    assert!(!lib.path("state/keys").exists());
}

#[test]
fn status_history_show_and_logs_report_on_runs_and_old_files_are_pruned() {
    let lib = Library::new();
    lib.set("apt", "keep = 2");
    lib.run("status").ok().stdout_has("none yet");
    for _ in 0..3 {
        lib.release("--force");
    }
    lib.run("release").ok();
    let status = &lib.json("status")["projects"][0];
    assert_eq!(status["channels"], json!([{"name": "nightly", "version": "1.0.0+1920-1"}]));
    assert_eq!(status["last_run"]["run"], 4);
    assert_eq!(status["last_release"]["run"], 3);

    let page = lib.json("history tiny -n 2 --before 4");
    assert_eq!(page["runs"][0]["run"], 3);
    assert_eq!(page["next_before"], 2);

    let steps = lib.json("show 3")["steps"].clone();
    let steps: Vec<_> =
        steps.as_array().unwrap().iter().map(|step| step["step"].as_str().unwrap()).collect();
    assert_eq!(steps, ["plan", "bump", "build", "package", "verify", "publish", "tag"]);
    assert_eq!(lib.json("logs 3")["log"], lib.read("state/runs/3/log"));

    assert_eq!(
        lib.sh("ls state/runs | xargs; ls -I work.setcap state/projects/tiny | xargs"),
        "2 3 4\ncache mirrors"
    );
    lib.run("show 1").ok().stdout_has("1.0.0+1918-1");
    lib.run("logs 1").exits(1).stderr_has("pruned");
    lib.run("show 99").exits(2).stderr_has("no run 99");
}

#[test]
fn a_second_release_reports_that_it_waits_and_logs_can_be_followed() {
    let lib = Library::new();
    lib.block_builds();
    let mut first = lib.start("first", "release");
    lib.wait_for_log(1, "the build is blocked", 1);
    let mut second = lib.start("second", "release");
    let mut follower = lib.start("follower", "logs 1 -f");
    wait_until("both commands have printed their progress", || {
        lib.read("second.err").contains("waiting for another run")
            && lib.read("follower.out").contains("the build is blocked")
    });
    assert_eq!(lib.json("show 1")["outcome"], "running");
    lib.unblock_builds();
    assert_eq!([first.wait(), second.wait(), follower.wait()], [Some(0); 3]);
    assert!(lib.read("second.out").contains("unchanged"));
    assert_eq!(lib.read("follower.out"), lib.read("state/runs/1/log"));
}

#[test]
fn a_terminal_gets_live_progress_and_a_pipe_plain_lines() {
    let lib = Library::new();
    let on_terminal = |variable| {
        lib.try_sh(&format!(
            "TERM=xterm {variable} script -qec \"$DEBWRIGHT release --force\" /dev/null"
        ))
        .ok()
    };
    on_terminal("").stdout_has("\x1b[32m✓").stdout_has("\x1b[2K").stdout_has("Next:");
    on_terminal("NO_COLOR=1")
        .stdout_has("✓ build")
        .never_prints("\x1b[32m")
        .never_prints("\x1b[1m");
    lib.run("release --force")
        .ok()
        .stderr_has("build    done in")
        .never_prints("\x1b")
        .never_prints("\r");
}
