//! Executors that are a command.

use super::of_targets;
use crate::support::library::Library;
use crate::support::servers::sshd;
use crate::support::wait_until;

const PLAIN: &str = r#"exec "$@""#;

#[test]
fn targets_release_through_ssh_and_only_what_is_new_is_sent() {
    let library = Library::for_targets(&[("debian12", "'amd64'"), ("debian13", "'amd64'")]);
    let (_server, port) = sshd(&library, "");
    library.write("known", format!("[127.0.0.1]:{port} {}", library.read("host.pub")));
    let ssh = format!(
        "ssh -F none -i id -o IdentityAgent=none -o UserKnownHostsFile=known -p {port} 127.0.0.1"
    );
    library.executor("far", &format!("exec {ssh} \"$@\""));
    library.set("project.tiny", "executor = 'far'");

    assert_eq!(of_targets(&library.release(""), "executor"), "far far");
    library.change();
    let second = library.release("");
    assert!(
        second["checks"]
            .as_array()
            .unwrap()
            .iter()
            .any(|it| it["name"] == "upgrade" && it["status"] == "passed")
    );
    let sent = |run| {
        library.sh(&format!(
            "sed -n 's/.* UTC sent [0-9]* //p' state/runs/{run}/logs/* | cut -d, -f1 | sort -u"
        ))
    };
    assert!(sent(1).contains("files of a root"), "{}", sent(1));
    assert_eq!(sent(2), "files of the sources");
    library.reproduces_with(2, "executor = 'far'", "");
}

#[test]
fn the_other_side_keeps_the_cache_mends_its_files_and_prunes_them() {
    let library = Library::through(r#"echo "Welcome"; printf 'no line end'; exec "$@""#);
    // Git compares whole seconds, so it would only sometimes notice a link that has lost its time.
    library.append(
        "lib/build.sh",
        r#"git diff-index --quiet HEAD
        test -z "$(find link -newer .git/index)"
        echo -n x >>$XDG_CACHE_HOME/count; echo count $(cat $XDG_CACHE_HOME/count)"#,
    );
    library.push("Count builds", r"echo a >$'odd\n\377%41'; ln -s tiny.c link; chmod +x build.sh");
    let count = |run: u32| library.sh(&format!("sed -n 's/^count //p' state/runs/{run}/log"));
    library.release("");
    library.sh("cd far/*; test -z \"$(find running kept/*/work -mindepth 1 2>/dev/null)\"; for file in files/*; do echo >$file; done");
    assert_eq!(library.packaged_build(&library.release("--force")), 1919);
    assert_eq!(count(2), "xx");

    library.run("build --ref main --out unreviewed").ok();
    assert!(library.read("unreviewed/build.log").contains("\ncount x\n"));

    library.sh("echo mine >far/notes; echo >far/debwright-store/files/old; find far -exec touch -d '15 days ago' {} +");
    library.sh("mkdir -p far/debwright-store/{kept/gone,running/killed}/work; touch -d '15 days ago' far/*/{kept,running}/*");
    library.release("--force");
    assert_eq!(count(3), "xxx");
    library.sh("cd far; test -e notes; cd debwright-store; for gone in files/old kept/gone running/killed; do test ! -e $gone; done");
}

#[test]
fn a_failed_build_and_an_accepted_break_read_as_they_do_here() {
    let library = Library::through(PLAIN);
    library.release("");
    library.push(
        "Rename",
        "sed -i s/tiny_build/tiny_number/ tiny.[ch]; echo 'echo compiled' >>build.sh",
    );
    library.run("release").exits(1).stderr_has("tiny_build");
    library.release("--accept-abi-break");
    assert_eq!(library.read("state/runs/2/log").matches("\ncompiled\n").count(), 1);

    library.push("Break", "echo 'echo last words; exit 3' >>build.sh");
    let error = &library.run("--json release").exits(1).json()["error"];
    assert_eq!(error["message"], "`sh build.sh` exited with status 3");
    assert_eq!((&error["command"], &error["transient"]), (&"sh build.sh".into(), &false.into()));
    assert_eq!(error["log_tail"].as_array().unwrap().last().unwrap(), "last words");
}

#[test]
fn a_start_that_fails_says_why_and_whether_waiting_may_help() {
    let library = Library::through(PLAIN);
    for (script, words, may_pass) in [
        (
            "echo 'ssh: connect to host far port 22: Connection refused' >&2; exit 255",
            "Connection refused",
            true,
        ),
        ("exit 0", "did not start", true),
        ("exec /nowhere/$1 job", "executor.far.program", false),
        (
            "\"$@\" | sed -u '2s/job [0-9.]*/job 9.9.9/'",
            "another version of debwright, 9.9.9",
            false,
        ),
        ("mkdir -p far; chmod 777 far; exec \"$@\"", "others can write to", false),
        ("chmod 700 far; chown nobody far; exec \"$@\"", "belongs to nobody", false),
    ] {
        library.executor("far", script);
        let error = &library.run("--json release").exits(1).stderr_has(words).json()["error"];
        assert_eq!(error["transient"], may_pass, "{error:#}");
    }
    assert!(library.checked("executor").starts_with("failed"));
    assert_eq!(library.checked("build"), "skipped: it needs the executor far");

    library.executor("far", "chown root far; env >environment; exec \"$@\"");
    library.set("project.tiny.build", "packages = ['no-such-package']");
    library.run("check").exits(1).stdout_has("lacks some of build.packages");
    library.edit("config.toml", "'no-such-package'", "");
    library.sh("DUMMY=dummy-secret $DEBWRIGHT release; ! grep dummy environment");
    assert_eq!(library.bumps().len(), 1);
}

#[test]
fn a_job_that_falls_silent_is_ended_and_may_be_tried_again() {
    let library = Library::through(
        r#"exec 3<&0; "$@" <&3 & echo $! >>jobs
        until grep -qs ^compiling state/runs/1/log; do sleep 0.05; done; kill -STOP $!; wait -f"#,
    );
    library.edit("config.toml", "run = [", "timeout = '1s'\nrun = ['echo compiling; sleep 9', ");
    let error =
        &library.run("--json release").exits(1).stderr_has("was silent for 6s").json()["error"];
    assert_eq!(error["transient"], true);
    library.sh("test $(wc -l <jobs) = 2; for id in $(cat jobs); do ! grep -s 'State:.[RST]' /proc/$id/status; done");
}

#[test]
fn an_executors_jobs_are_counted_apart_from_local_builds() {
    let library = Library::through(PLAIN);
    library.close_gate();
    library.set("executor.far", "jobs = 2");
    let text = library.read("config.toml");
    let tables = text.split_once("[project.tiny]").unwrap().1.split("[executor").next().unwrap();
    library.set("project.tiny.commit", "land = 'local'");
    for name in ["a", "b", "local"] {
        let mut tables = format!(
            "\n[project.tiny]\nchannel = '{name}'{tables}name = '{name}-lib'\nsplit = false\n[project.tiny.commit]\nland = 'local'\n[project.tiny.verify]\ninstall = false\n"
        );
        if name == "local" {
            tables = tables.replace("executor = 'far'", "");
        }
        library.append("config.toml", &tables.replace("project.tiny", &format!("project.{name}")));
    }
    library.edit("config.toml", "state_dir", "parallel_builds = 1\nstate_dir");
    let _daemon = library.daemon();
    let mut releases = Vec::new();
    for (run, name) in (1..).zip(["local", "tiny", "a"]) {
        releases.push(library.start(name, &format!("release {name}")));
        library.wait_for_log(run, "waiting at the gate", 1);
    }
    releases.push(library.start("b", "release b"));
    wait_until("the third is queued", || {
        library.run("show 4").stdout.contains("queued at build on far")
    });
    library.open_gate();
    for release in &mut releases {
        assert_eq!(release.wait(), Some(0), "{}", library.read("daemon.err"));
    }
}

#[test]
fn smoke_tests_get_their_devices_and_their_machine_gets_no_secret_and_no_source() {
    let library = Library::new();
    library.sh("mknod -m 666 card c 1 5");
    library.executor("gpu", "tee -a heard | \"$@\"");
    library.write("token", "dummy-build-token");
    library.set("project.tiny.build", "env.TOKEN = { file = 'token' }");
    let run = format!(
        "run = ['head -c1 {} >/dev/null; test -d /sys/class']",
        library.path("card").display()
    );
    library.set(
        "project.tiny.verify",
        &format!("executor = 'gpu'\ndevices = ['card', 'missing']\n{run}"),
    );
    assert!(library.checked("smoke").starts_with("failed: verify.devices names"));
    library.run("release").exits(1).stderr_has("missing, which");
    library.edit("config.toml", ", 'missing'", "");
    library.release("");
    library.try_sh("grep -a dummy- heard").exits(1);
    library.try_sh("grep -r TINY_BUILD gpu").exits(1);

    library.edit("config.toml", "'card'", "");
    library.run("release --force").exits(1).stderr_has("head -c1");
    assert_eq!(library.tags().len(), 1);
}

#[test]
fn the_compile_cache_lasts_there_also_for_a_cross_build() {
    let library = Library::new();
    library.write("config.toml", "state_dir = 'state'\n");
    library.add_project("kite", &crate::support::systems::SYSTEMS[0]);
    library.release_into("kite", &[("debian12", "'amd64', 'arm64'")]);
    library.executor("far", PLAIN);
    library.set("project.kite", "executor = 'far'");
    library.set("project.kite.verify", "install = false");
    library.release("");
    let report = library.release("--force");
    for target in report["targets"].as_array().unwrap() {
        assert_eq!(target["cache"], serde_json::json!({ "hits": 1, "misses": 1 }), "{target}");
    }
    library.run("show 2").ok().stdout_has("CACHED").stdout_has("1 of 2 (50%)");
    library.reproduces_with(2, "executor = 'far'", "");
}

#[test]
fn the_command_gets_what_kubectl_needs_and_no_other_variable() {
    let library = Library::through(r#"env >seen; exec "$@""#);
    let variables =
        ["KUBECONFIG", "KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT", "HTTPS_PROXY"];
    let mut check = library.debwright("check");
    check.envs(variables.map(|name| (name, "example"))).env("AWS_SECRET_ACCESS_KEY", "dummy");
    crate::support::Ran::of(&mut check).ok();
    let seen = library.read("seen");
    assert!(variables.iter().all(|name| seen.contains(&format!("{name}=example"))), "{seen}");
    assert!(!seen.contains("dummy"), "{seen}");
}

#[test]
fn a_job_that_reaches_slurms_time_limit_is_not_started_again() {
    // Slurm's shortest limit takes over a minute to strike, so this plays what srun prints then.
    let library = Library::quick();
    let srun = r#"#!/bin/bash
        echo started >>LIBRARY/starts
        while [[ $1 == --* ]]; do shift; done
        "$@" <&0 & job=$!
        until grep -qs ^holding LIBRARY/state/runs/1/log; do sleep 0.1; done
        echo 'slurmstepd-n1: error: *** STEP 6.0 ON n1 CANCELLED AT 2026-03-01T03:00:00 DUE TO TIME LIMIT ***' >&2
        kill -KILL $job; exit 143"#;
    library
        .write("commands/srun", srun.replace("LIBRARY", &library.path("").display().to_string()));
    library.write("commands/scancel", "#!/bin/sh\n");
    library.sh("chmod +x commands/*");
    let keys = format!(
        "slurm = []\ndir = {:?}\nprogram = {:?}",
        library.path("node"),
        crate::support::PROGRAM
    );
    library.set("executor.cluster", &keys);
    library.set("project.tiny", "executor = 'cluster'");
    library.edit("config.toml", "run = [", "run = ['echo holding; sleep 600', ");
    let report = library.run("--json release").exits(1).stderr_has("--time=").json();
    assert_eq!(
        (&report["error"]["transient"], library.read("starts")),
        (&false.into(), "started\n".into())
    );
}
