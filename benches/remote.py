"""What it costs to run jobs on other machines, and to keep a copy on S3."""

import fcntl
import json
import statistics
import subprocess
from pathlib import Path

import projects
import servers
from measure import Bench, expect
from publishing import Packages
from releasing import in_distributions, suite_and_sources
from report import Figure, Result, under

JOBS = 64


def job(bench: Bench) -> Result:
    has_servers = servers.succeeds(bench, "test $(id -u) = 0 -a -x /usr/sbin/sshd -a -x /usr/sbin/slurmd")
    expect(has_servers, "this row requires root, and the sshd and Slurm that tests/run installs")
    with servers.sshd(bench) as ssh, servers.slurm(bench) as slurm:
        local, *others = bench.compare(
            in_distributions(bench, "local", 1),
            in_distributions(bench, "ssh", 1, ssh),
            in_distributions(bench, "slurm", 1, slurm),
            pairs=9,
        )
    figures = [
        under(
            f"what a job through {other.name} adds to a release of S",
            statistics.median(a - b for a, b in zip(other.walls, local.walls, strict=True)),
            2,
            " s",
        )
        for other in others
    ]
    return Result(figures, [local, *others])


def many_jobs(bench: Bench) -> Result:
    """Measures the daemon's peak memory while many remote jobs run at once.

    Each project has one job, which costs the daemon more than fewer projects with several targets.
    The executor's directory starts empty. The builds wait for each other. Then each build prints
    100,000 lines and packs 4 MB of random bytes, so that all streams are busy at once.
    """
    here = bench.directory
    names = [f"gpu{number}x" for number in range(JOBS)]
    config = f"""state_dir = "state"
[distribution.first1]
{suite_and_sources(bench)}
[executor.far]
command = ["env"]
jobs = {JOBS}
dir = "{here}/far"
program = "{bench.program}"
"""
    for name in names:
        wait = f"echo waiting; flock -s {here}/gate/lock true"
        data = f"$DESTDIR/usr/share/{name}"
        work = f"seq 100000; mkdir -p {data}; head -c 4M /dev/urandom >{data}/data"
        tables = projects.small_library(bench, name, f"{wait}; {work}")
        config += f'[project.{name}]\nexecutor = "far"\ndistributions = ["first1"]'
        config += tables.replace("run = ", f'read_only = ["{here}/gate"]\nrun = ')
        config += 'compression = "zstd"\n'
    bench.write("config.toml", config)
    bench.write("gate/lock", "")
    bench.sh('"$DEBWRIGHT" root create')

    def waiting() -> int:
        return int(bench.sh("grep -rsx waiting state/runs | wc -l"))

    with servers.daemon(bench) as pid:
        with (here / "gate/lock").open() as gate:
            fcntl.flock(gate, fcntl.LOCK_EX)
            argv = bench.debwright("config.toml", "release --all")
            client = subprocess.Popen(
                argv, cwd=here, env=bench.env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
            )
            servers.wait_until(
                "the start of all builds",
                lambda: client.poll() is not None or waiting() == JOBS,
                900,
            )
        out = client.communicate()[0]
        outcomes = [run["outcome"] for run in json.loads(out).get("runs", [])]
        expect(outcomes == ["released"] * JOBS, f"not {JOBS} releases: {out[:2000]!r}")
        status = Path(f"/proc/{pid}/status").read_text()
    peak = int(status.partition("VmHWM:")[2].split()[0]) / 1024
    return Result([under(f"the daemon's peak memory with {JOBS} jobs at once", peak, 100, " MiB")], [])


def s3(bench: Bench) -> Result:
    def requests(table: str, count: int) -> int:
        packages = Packages(bench, count)
        side = packages.debwright_side(str(count), f'{table}url = "s3://apt/{count}"\n')
        bench.sh("rm requests")
        bench.time(side)
        return int(bench.sh("wc -l <requests"))

    with servers.s3(bench) as table:
        few, many = requests(table, 20), requests(table, 2000)
    work = "requests of a publish to S3, with 20 and with 2,000 packages there"
    return Result([Figure(work, f"{few} and {many}", "the same", few == many)], [])
