//! Jobs on a real Slurm cluster. Its two nodes cannot see the state directory, each other's files
//! or a network.

use nix::sys::signal::Signal;
use serde_json::Value;

use super::{has_passed_check, target_values};
use crate::support::library::Library;
use crate::support::servers::wait_for_server;
use crate::support::{Background, PROGRAM, wait_until};

struct Cluster {
    /// The first process of the cluster. Dropping it ends all others.
    _process: Background,
    library: Library,
}

impl Cluster {
    /// Starts a cluster, and gives the library the executors `cluster` and `gpu`. Scripts can use
    /// Slurm's commands, and `inside COMMAND` to run a command in the cluster's namespaces.
    fn new(library: Library) -> Self {
        library.write("cluster/start", include_str!("cluster.sh"));
        let mut start = library.command("unshare");
        start.current_dir(library.path("cluster"));
        start.args("--net --uts --mount-proc --pid --fork --kill-child bash start".split(' '));
        let process =
            library.start_command("cluster", start.args([PROGRAM, env!("CARGO_TARGET_TMPDIR")]));
        wait_for_server(&library, "cluster", || library.path("cluster/shared/n2.pid").exists());

        let init_pid = library.sh(&format!("pgrep -P {}", process.0.id()));
        library
            .write("commands/inside", format!("#!/bin/sh\nexec nsenter -t {init_pid} -a \"$@\""));
        for name in ["srun", "scancel", "sinfo", "squeue", "scontrol"] {
            let enter = format!("nsenter -t {init_pid} -m -n -u env SLURM_CONF=/mnt/slurm.conf");
            library.write(
                &format!("commands/{name}"),
                format!("#!/bin/sh\nexec {enter} /usr/bin/{name} \"$@\""),
            );
        }
        library.sh("chmod +x commands/*");
        wait_for_server(&library, "cluster", || {
            library.try_sh("sinfo -h -t idle -o %D").stdout == "2\n"
        });

        library.set("executor.cluster", "slurm = ['--partition=build']");
        library.set("executor.gpu", "slurm = ['--gres=gpu:1']");
        library.set("project.tiny", "executor = 'cluster'");
        Self { _process: process, library }
    }

    /// Returns the state and the node of each job in the queue.
    fn jobs(&self) -> String {
        self.library.sh("squeue -h -o '%T %N' --sort=t,N")
    }

    /// Makes builds log `holding`, and wait until the file `cluster/shared/go` exists.
    fn hold_builds(&self) {
        let wait = "echo holding; until [ -e /mnt/go ]; do sleep 0.1; done";
        self.library.set("project.tiny.build", "read_only = ['/mnt']");
        self.library.edit("config.toml", "run = [", &format!("run = ['{wait}', "));
    }

    /// Waits until every target has a job ID and the outcomes are these. Returns the run.
    fn wait_for_state(&self, run: u32, outcomes: &str) -> Value {
        let mut shown = Value::Null;
        wait_until(&format!("the targets are {outcomes}"), || {
            let ran = self.library.run(&format!("--json show {run}"));
            if ran.code != Some(0) {
                return false;
            }
            shown = ran.json();
            let has_ids = !target_values(&shown, "job").contains('-');
            has_ids && target_values(&shown, "outcome") == outcomes
        });
        shown
    }

    fn wait_until_no_job_is_left(&self) {
        wait_until("no job is left", || self.jobs().is_empty());
        let builds = self.library.try_sh("inside pgrep -f '^(debwright job|/bin/sh -ec)'");
        assert_eq!(builds.stdout, "");
    }
}

#[test]
fn a_release_survives_a_dead_node_and_matches_a_local_build() {
    let library = Library::for_targets(&[("debian12", "'amd64', 'arm64'")]);
    library.write("token", "dummy-build-token");
    library.write("hook-secret", "dummy-hook-secret");
    library.set("project.tiny.build", "env.TOKEN = { file = 'token' }");
    library.set("[webhook]", "url = 'http://127.0.0.1:9/'\nsecret = { file = 'hook-secret' }");
    library.edit("config.toml", "run = [", "run = ['echo token $TOKEN ${#TOKEN}', ");
    library.set("project.tiny.on.amd64.verify", "executor = 'gpu'\ndevices = ['/mnt/gpu0']");
    library.set(
        "project.tiny.on.amd64.verify",
        "run = ['head -c1 /mnt/gpu0 >/dev/null; echo gpu $CUDA_VISIBLE_DEVICES']",
    );
    let cluster = Cluster::new(library);
    let library = &cluster.library;
    // This creates the build layers, which may take longer than any wait below allows.
    library.run("release --dry-run").ok();
    cluster.hold_builds();

    let mut release = library.debwright("--json release");
    let mut release = library.start_command("release", release.env("DUMMY", "dummy-daemon-secret"));
    let nodes = target_values(&cluster.wait_for_state(1, "running running"), "node");
    assert!(["n1 n2", "n2 n1"].contains(&&*nodes), "{nodes}");
    let log = |architecture| library.read(&format!("state/runs/1/logs/debian12-{architecture}"));
    wait_until("both logs are live", || {
        ["amd64", "arm64"].iter().all(|architecture| log(*architecture).contains("\nholding\n"))
    });

    // Search the jobs' memory and files for secrets. Only the build's token may be in memory.
    library.write(
        "cluster/shared/search",
        r#"for id in $(pgrep -xf 'debwright job'); do
        cat /proc/$id/environ
        grep ' rw-p ' /proc/$id/maps | while IFS='- ' read -r from to _; do
            dd status=none if=/proc/$id/mem bs=4096 \
                skip=$((0x$from / 4096)) count=$(((0x$to - 0x$from) / 4096))
        done
    done | grep -aoE 'dummy-[a-z]+-(token|secret)|PRIVATE KEY' | sort -u"#,
    );
    assert_eq!(library.sh("inside bash /mnt/search"), "dummy-build-token");
    library.try_sh("grep -rl dummy- cluster/n?/debwright/*/{kept,running}").exits(1);

    // Kill the node n1, and let the builds continue.
    library.sh("inside kill -KILL $(cat cluster/shared/n1.pid); touch cluster/shared/go");
    assert_eq!(release.wait(), Some(0), "{}", library.read("release.err"));
    let run: Value = serde_json::from_str(&library.read("release.out")).unwrap();
    assert_eq!(target_values(&run, "node"), "n2 n2");
    assert_eq!(target_values(&run, "executor"), "gpu cluster");

    let (lost, other) = if nodes == "n1 n2" { ("amd64", "arm64") } else { ("arm64", "amd64") };
    assert!(
        log(lost).contains("started again because the job on n1 (cluster, job"),
        "{}",
        log(lost)
    );
    assert_eq!(
        [lost, other].map(|architecture| log(architecture).matches("\nholding\n").count()),
        [2, 1]
    );
    assert!(log(lost).contains("\ntoken *** 17\n"));
    assert!(log("amd64").contains("\ngpu 0\n"), "{}", log("amd64"));
    assert!(has_passed_check(&run, "smoke"));
    cluster.wait_until_no_job_is_left();

    // A local build gives the same bytes.
    library.sh("mkdir sync; touch sync/go");
    library.write("local.sh", "mount --bind sync /mnt; exec \"$DEBWRIGHT\" --json reproduce 1");
    library.edit("config.toml", "executor = 'cluster'", "");
    assert_eq!(library.try_sh("unshare --mount sh local.sh").ok().json()["identical"], true);
}

#[test]
fn no_job_is_left_after_a_cancellation_a_signal_or_a_timeout() {
    let cluster = Cluster::new(Library::new());
    let library = &cluster.library;
    library.run("check").ok().stdout_has("a job ran on n2 (gpu, job");
    library.edit("config.toml", "'--partition=build'", "'--nodelist=n1'");
    cluster.hold_builds();
    let start_release = |run, outcome| {
        let release = library.start("release", "release --force");
        cluster.wait_for_state(run, outcome);
        release
    };

    // The run is cancelled.
    let mut daemon = library.daemon();
    let mut release = start_release(1, "running");
    library.run("cancel 1").ok();
    assert_eq!(release.wait(), Some(1));
    cluster.wait_until_no_job_is_left();

    // The daemon is stopped, and then killed.
    let _release = start_release(2, "running");
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        wait_until("the build runs", || library.try_sh("inside pgrep -f holding").code == Some(0));
        daemon.signal(signal);
        daemon.wait();
        cluster.wait_until_no_job_is_left();
        if signal == Signal::SIGTERM {
            daemon = library.daemon();
        }
    }

    // The command is killed while its job is queued.
    library.sh("scontrol update nodename=n1 state=drain reason=test");
    let mut release = start_release(2, "queued");
    let shown = library.run("show 2").ok().stdout_has("queued at build on cluster (job ");
    assert_eq!(cluster.jobs(), "PENDING", "{}", shown.stdout);
    release.signal(Signal::SIGKILL);
    release.wait();
    cluster.wait_until_no_job_is_left();

    // The build times out.
    library.sh("scontrol update nodename=n1 state=resume");
    library.set("project.tiny.build", "timeout = '1s'");
    library.run("release").exits(1).stderr_has("timed out after 1s (build.timeout)");
    cluster.wait_until_no_job_is_left();

    // Slurm refuses the job.
    library.edit("config.toml", "--nodelist=n1", "--partition=none");
    let failure =
        &library.run("--json release").exits(1).stderr_has("invalid partition").json()["error"];
    assert_eq!(failure["transient"], false);
}
