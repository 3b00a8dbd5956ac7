//! Executors that start their jobs through a command, such as ssh.

use super::{has_passed_check, target_values};
use crate::support::library::Library;
use crate::support::servers::sshd;
use crate::support::systems::SYSTEMS;
use crate::support::{PROGRAM, Ran, wait_until};

/// An executor's script that only runs the job.
const RUN_JOB: &str = r#"exec "$@""#;

#[test]
fn targets_release_through_ssh_and_only_new_files_are_sent() {
    let library = Library::for_targets(&[("debian12", "'amd64'"), ("debian13", "'amd64'")]);
    let (_server, port) = sshd(&library, "");
    library.write("known", format!("[127.0.0.1]:{port} {}", library.read("host.pub")));
    let ssh = format!(
        "ssh -F none -i id -o IdentityAgent=none -o UserKnownHostsFile=known -p {port} 127.0.0.1"
    );
    library.executor("far", &format!("exec {ssh} \"$@\""));
    library.set("project.tiny", "executor = 'far'");

    assert_eq!(target_values(&library.release(""), "executor"), "far far");
    library.change();
    let second = library.release("");
    assert!(has_passed_check(&second, "upgrade"));

    let files_sent = |run| {
        library.sh(&format!(
            "sed -n 's/.* UTC sent [0-9]* //p' state/runs/{run}/logs/* | cut -d, -f1 | sort -u"
        ))
    };
    assert!(files_sent(1).contains("files of a root"), "{}", files_sent(1));
    assert_eq!(files_sent(2), "files of the sources");
    library.assert_reproduces_after_edit(2, "executor = 'far'", "");
}

#[test]
fn an_executor_keeps_the_cache_repairs_damaged_files_and_prunes_old_files() {
    let library = Library::with_executor(r#"echo "Welcome"; printf 'no line end'; exec "$@""#);
    // Git compares whole seconds, so it would only sometimes notice a symlink with the wrong time.
    library.append(
        "lib/build.sh",
        r#"git diff-index --quiet HEAD
        test -z "$(find link -newer .git/index)"
        echo -n x >>$XDG_CACHE_HOME/count; echo count $(cat $XDG_CACHE_HOME/count)"#,
    );
    library.push("Count builds", r"echo a >$'odd\n\377%41'; ln -s tiny.c link; chmod +x build.sh");
    let build_count = |run: u32| library.sh(&format!("sed -n 's/^count //p' state/runs/{run}/log"));
    library.release("");

    // The job has left no work files. Damage the stored files, which the next job must repair.
    library.sh("cd far/*; test -z \"$(find running kept/*/work -mindepth 1 2>/dev/null)\"
        for file in files/*; do echo >$file; done");
    assert_eq!(library.packaged_build(&library.release("--force")), 1919);
    assert_eq!(build_count(2), "xx");

    // A build of unreviewed code does not share the cache.
    library.run("build --ref main --out unreviewed").ok();
    assert!(library.read("unreviewed/build.log").contains("\ncount x\n"));

    // Old files are pruned, but only inside debwright's store.
    library.sh("echo mine >far/notes; echo >far/debwright-store/files/old
        find far -exec touch -d '15 days ago' {} +");
    library.sh("mkdir -p far/debwright-store/{kept/gone,running/killed}/work
        touch -d '15 days ago' far/*/{kept,running}/*");
    library.release("--force");
    assert_eq!(build_count(3), "xxx");
    library.sh("cd far; test -e notes; cd debwright-store
        for gone in files/old kept/gone running/killed; do test ! -e $gone; done");
}

#[test]
fn a_failed_build_and_an_accepted_break_are_reported_as_for_a_local_job() {
    let library = Library::with_executor(RUN_JOB);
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
    assert_eq!(error["command"], "sh build.sh");
    assert_eq!(error["transient"], false);
    assert_eq!(error["log_tail"].as_array().unwrap().last().unwrap(), "last words");
}

#[test]
fn a_failed_start_reports_its_cause_and_whether_it_is_transient() {
    let library = Library::with_executor(RUN_JOB);
    let assert_start_fails = |script: &str, fragment: &str| {
        library.executor("far", script);
        library.run("--json release").exits(1).stderr_has(fragment).json()["error"].take()
    };

    let transient_failures = [
        (
            "echo 'ssh: connect to host far port 22: Connection refused' >&2; exit 255",
            "Connection refused",
        ),
        ("exit 0", "did not start"),
    ];
    for (script, fragment) in transient_failures {
        let error = assert_start_fails(script, fragment);
        assert_eq!(error["transient"], true, "{error:#}");
    }

    let permanent_failures = [
        ("exec /nowhere/$1 job", "executor.far.program"),
        ("\"$@\" | sed -u '2s/job [0-9.]*/job 9.9.9/'", "another version of debwright, 9.9.9"),
        ("mkdir -p far; chmod 777 far; exec \"$@\"", "others can write to"),
        ("chmod 700 far; chown nobody far; exec \"$@\"", "belongs to nobody"),
    ];
    for (script, fragment) in permanent_failures {
        let error = assert_start_fails(script, fragment);
        assert_eq!(error["transient"], false, "{error:#}");
    }
    assert!(library.check_result("executor").starts_with("failed"));
    assert_eq!(library.check_result("build"), "skipped: it needs the executor far");

    library.executor("far", "chown root far; env >environment; exec \"$@\"");
    library.set("project.tiny.build", "packages = ['no-such-package']");
    library.run("check").exits(1).stdout_has("lacks some of build.packages");
    library.edit("config.toml", "'no-such-package'", "");
    library.sh("DUMMY=dummy-secret $DEBWRIGHT release; ! grep dummy environment");
    assert_eq!(library.bumps().len(), 1);
}

#[test]
fn a_silent_job_is_stopped_and_counts_as_a_transient_failure() {
    let library = Library::with_executor(
        r#"exec 3<&0; "$@" <&3 & echo $! >>jobs
        until grep -qs ^compiling state/runs/1/log; do sleep 0.05; done; kill -STOP $!; wait -f"#,
    );
    library.edit("config.toml", "run = [", "timeout = '1s'\nrun = ['echo compiling; sleep 9', ");
    let error =
        &library.run("--json release").exits(1).stderr_has("was silent for 6s").json()["error"];
    assert_eq!(error["transient"], true);
    library.sh("test $(wc -l <jobs) = 2
        for id in $(cat jobs); do ! grep -s 'State:.[RST]' /proc/$id/status; done");
}

#[test]
fn an_executors_jobs_are_counted_apart_from_local_builds() {
    let library = Library::with_executor(RUN_JOB);
    library.block_builds();
    library.set("executor.far", "jobs = 2");

    // Copy the project three times. Only `local` does not use the executor.
    let text = library.read("config.toml");
    let tables = text.split_once("[project.tiny]").unwrap().1.split("[executor").next().unwrap();
    library.set("project.tiny.commit", "land = 'local'");
    for name in ["a", "b", "local"] {
        let mut tables = format!(
            "\n[project.tiny]\nchannel = '{name}'{tables}\
             name = '{name}-lib'\nsplit = false\n\
             [project.tiny.commit]\nland = 'local'\n\
             [project.tiny.verify]\ninstall = false\n"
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
        library.wait_for_log(run, "the build is blocked", 1);
    }
    releases.push(library.start("b", "release b"));
    wait_until("the executor's third job is queued", || {
        library.run("show 4").stdout.contains("queued at build on far")
    });
    library.unblock_builds();
    for release in &mut releases {
        assert_eq!(release.wait(), Some(0), "{}", library.read("daemon.err"));
    }
}

#[test]
fn smoke_tests_get_their_devices_and_their_machine_gets_no_secret_and_no_source() {
    let library = Library::new();
    library.sh("mknod -m 666 card c 1 5");
    library.executor("gpu", "tee -a received | \"$@\"");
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
    assert!(library.check_result("smoke").starts_with("failed: verify.devices names"));
    library.run("release").exits(1).stderr_has("missing, which");
    library.edit("config.toml", ", 'missing'", "");
    library.release("");
    library.try_sh("grep -a dummy- received").exits(1);
    library.try_sh("grep -r TINY_BUILD gpu").exits(1);

    library.edit("config.toml", "'card'", "");
    library.run("release --force").exits(1).stderr_has("head -c1");
    assert_eq!(library.tags().len(), 1);
}

#[test]
fn the_compile_cache_persists_on_an_executor_for_native_and_cross_builds() {
    let library = Library::new();
    library.write("config.toml", "state_dir = 'state'\n");
    library.add_project("kite", &SYSTEMS[0]);
    library.add_distributions("kite", &[("debian12", "'amd64', 'arm64'")]);
    library.executor("far", RUN_JOB);
    library.set("project.kite", "executor = 'far'");
    library.set("project.kite.verify", "install = false");
    library.release("");
    let report = library.release("--force");
    for target in report["targets"].as_array().unwrap() {
        assert_eq!(target["cache"], serde_json::json!({ "hits": 1, "misses": 1 }), "{target}");
    }
    library.run("show 2").ok().stdout_has("CACHED").stdout_has("1 of 2 (50%)");
    library.assert_reproduces_after_edit(2, "executor = 'far'", "");
}

#[test]
fn the_command_gets_what_kubectl_needs_and_no_other_variable() {
    let library = Library::with_executor(r#"env >seen; exec "$@""#);
    let variables =
        ["KUBECONFIG", "KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT", "HTTPS_PROXY"];
    let mut check = library.debwright("check");
    check.envs(variables.map(|name| (name, "example"))).env("AWS_SECRET_ACCESS_KEY", "dummy");
    Ran::of(&mut check).ok();
    let seen = library.read("seen");
    assert!(variables.iter().all(|name| seen.contains(&format!("{name}=example"))), "{seen}");
    assert!(!seen.contains("dummy"), "{seen}");
}

#[test]
fn a_job_that_reaches_slurms_time_limit_is_not_retried() {
    // Slurm's shortest time limit is over a minute, so a fake srun prints the same message at once.
    let library = Library::quick();
    let srun = r#"#!/bin/bash
        echo started >>LIBRARY/starts
        while [[ $1 == --* ]]; do shift; done
        "$@" <&0 & job=$!
        until grep -qs ^holding LIBRARY/state/runs/1/log; do sleep 0.1; done
        echo 'slurmstepd-n1: error: *** STEP 6.0 ON n1 CANCELLED AT 2026-03-01T03:00:00' \
            'DUE TO TIME LIMIT ***' >&2
        kill -KILL $job; exit 143"#;
    library
        .write("commands/srun", srun.replace("LIBRARY", &library.path("").display().to_string()));
    library.write("commands/scancel", "#!/bin/sh\n");
    library.sh("chmod +x commands/*");
    let keys = format!("slurm = []\ndir = {:?}\nprogram = {:?}", library.path("node"), PROGRAM);
    library.set("executor.cluster", &keys);
    library.set("project.tiny", "executor = 'cluster'");
    library.edit("config.toml", "run = [", "run = ['echo holding; sleep 600', ");
    let report = library.run("--json release").exits(1).stderr_has("--time=").json();
    assert_eq!(report["error"]["transient"], false);
    assert_eq!(library.read("starts"), "started\n");
}
