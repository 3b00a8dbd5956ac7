"""Servers that run for the duration of a row: sshd, Slurm, an S3 server and the daemon."""

import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from measure import Bench, expect, shell

TOP = Path(__file__).resolve().parent.parent
MINIO = TOP / "target/minio/bin/minio"


def wait_until(event: str, condition: Callable[[], object], seconds: int = 60) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        expect(time.monotonic() < deadline, f"{event} has not happened after {seconds} s")
        time.sleep(0.1)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def succeeds(bench: Bench, script: str) -> bool:
    return bench.sh(f"if {script} >/dev/null 2>&1; then echo yes; fi") != ""


@contextmanager
def running(bench: Bench, name: str, command: str, ready: str) -> Iterator[int]:
    """Runs a server that logs to `NAME.log`. Yields its process id once `ready` succeeds."""
    log = bench.directory / f"{name}.log"
    with log.open("wb") as output:
        argv = shell(f"exec {command}")
        child = subprocess.Popen(argv, cwd=bench.directory, env=bench.env, stdout=output, stderr=output)
    try:
        wait_until(f"the start of {name}", lambda: child.poll() is not None or succeeds(bench, ready))
        expect(child.poll() is None, f"{name} exited: {log.read_text()}")
        yield child.pid
    finally:
        child.kill()
        child.wait()


def daemon(bench: Bench) -> AbstractContextManager[int]:
    return running(bench, "daemon", '"$DEBWRIGHT" daemon', "test -S state/daemon.sock")


@contextmanager
def sshd(bench: Bench) -> Iterator[str]:
    """Runs sshd, and yields the config keys for an executor that uses it."""
    here = bench.directory
    port = free_port()
    bench.sh("for key in host id; do ssh-keygen -qt ed25519 -N '' -f $key; done; mkdir -p /run/sshd")
    bench.write("known", f"[127.0.0.1]:{port} {(here / 'host.pub').read_text()}")
    server = f"""/usr/sbin/sshd -De -f /dev/null -h {here}/host -o ListenAddress=127.0.0.1:{port} \
        -o AuthorizedKeysFile={here}/id.pub -o StrictModes=no -o PidFile=none"""
    ssh = f"ssh -F none -i {here}/id -o UserKnownHostsFile={here}/known -p {port} 127.0.0.1"
    with running(bench, "sshd", server, f"{ssh} true"):
        yield f'command = {ssh.split()}\ndir = "{here}/far"\nprogram = "{bench.program}"\n'


@contextmanager
def slurm(bench: Bench) -> Iterator[str]:
    """Runs the tests' Slurm cluster, and yields the config keys for an executor that uses it.

    Wrappers for the cluster's commands go into the directory `commands`.
    """
    bench.sh("mkdir cluster commands")
    start = f"""env -C cluster unshare --net --uts --mount-proc --pid --fork --kill-child \
        bash {TOP}/tests/it/executors/cluster.sh "$DEBWRIGHT" /srv"""
    with running(bench, "slurm", start, "test -e cluster/shared/n2.pid") as parent:
        enter = f"nsenter -t $(pgrep -P {parent}) -m -n -u env SLURM_CONF=/mnt/slurm.conf"
        bench.sh(f"""for name in srun scancel sinfo; do
            printf '#!/bin/sh\\nexec %s "$@"' "{enter} /usr/bin/$name" >commands/$name; done
            chmod +x commands/*""")
        wait_until("an idle node", lambda: succeeds(bench, "sinfo -h -t idle -n n1 | grep n1"))
        yield 'slurm = ["--nodelist=n1"]\n'


@contextmanager
def s3(bench: Bench) -> Iterator[str]:
    """Runs MinIO behind a proxy that logs to `requests`. Yields `[apt.s3]` without its `url`."""
    expect(MINIO.exists(), f"there is no {MINIO}; tests/run installs it, with micromamba")
    port, proxy = free_port(), free_port()
    server = f"""env MINIO_ROOT_USER=dummy-id MINIO_ROOT_PASSWORD=dummy-secret MINIO_UPDATE=off \
        MINIO_BROWSER=off {MINIO} server --quiet --address 127.0.0.1:{port} objects"""
    curl = "curl -f --aws-sigv4 aws:amz:us-east-1:s3 -u dummy-id:dummy-secret -H x-amz-content-sha256:UNSIGNED-PAYLOAD"
    relay = f"python3 -B {TOP}/benches/s3_proxy.py {proxy} {port}"
    with (
        running(bench, "minio", server, f"{curl} -X PUT http://127.0.0.1:{port}/apt"),
        running(bench, "proxy", relay, f"{curl} http://127.0.0.1:{proxy}/apt"),
    ):
        yield f"""[apt.s3]
endpoint = "http://127.0.0.1:{proxy}"
access_key = "dummy-id"
secret_key = "dummy-secret"
"""
