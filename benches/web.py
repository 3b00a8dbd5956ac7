#!/usr/bin/env python3
"""Times the status pages with 10,000 runs in the journal and a 200 MB log, and watches memory.

Usage: benches/web.py PATH_TO_DEBWRIGHT
"""

import argparse
import contextlib
import http.client
import json
import re
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

RUNS = 10_000
LOG_BYTES = 200_000_000
REQUESTS = 100
DOWNLOADS = 5
TARGET_MS = 50
# Room for the allocator and one more worker thread; a twentieth of the log.
FLAT_MB = 10
PAGES = [
    "/",
    "/runs",
    "/runs?project=greet&before=100",
    "/runs/1",
    f"/runs/{RUNS}",
    "/api/v1/projects",
    "/api/v1/runs",
    f"/api/v1/runs/{RUNS}",
    "/metrics",
]


def fill(state: Path) -> None:
    """Copies the demo's real run, with its steps, packages, notes and deliveries."""
    with contextlib.closing(sqlite3.connect(state / "journal.sqlite")) as db, db:
        db.execute("CREATE TEMP TABLE copies (n INTEGER)")
        db.executemany("INSERT INTO copies VALUES (?)", [(n,) for n in range(2, RUNS + 1)])
        (events,) = db.execute("SELECT max(id) FROM events").fetchone()
        shift = f"(n - 1) * {events}"
        changes = {
            "runs": {"id": "n"},
            "attempts": {"run": "n"},
            "steps": {"run": "n"},
            "artifacts": {"run": "n"},
            "documents": {"run": "n"},
            "events": {"id": f"id + {shift}", "run": "n"},
            "deliveries": {"id": "NULL", "event": f"event + {shift}"},
        }
        for table, changed in changes.items():
            columns = [row[1] for row in db.execute(f"PRAGMA table_info({table})")]
            values = ", ".join(changed.get(column, column) for column in columns)
            db.execute(f"INSERT INTO {table} SELECT {values} FROM copies, {table}")
    log = state / "runs" / str(RUNS) / "log"
    log.parent.mkdir()
    block = (b"[ 42%] Building C object <src/greet.c.o> ".ljust(99, b".") + b"\n") * 10_000
    with log.open("wb") as file:
        file.writelines(block for _ in range(LOG_BYTES // len(block)))


@contextlib.contextmanager
def daemon(program: Path, folder: Path) -> Iterator[tuple[int, str]]:
    """Yields the daemon's process id and address."""
    log = folder / "daemon.log"
    with log.open("w") as file:
        process = subprocess.Popen([program, "-c", folder / "config.toml", "daemon"], stderr=file)
    try:
        while not (found := re.search(r"listening on http://(\S+)\n", log.read_text())):
            if process.poll() is not None:
                sys.exit(log.read_text())
            time.sleep(0.05)
        yield process.pid, found[1]
    finally:
        process.terminate()
        process.wait()


def fetch(address: str, path: str) -> tuple[float, int]:
    """Milliseconds from connecting to the last byte, and the size."""
    start = time.perf_counter()
    with contextlib.closing(http.client.HTTPConnection(address)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        if response.status != http.client.OK:
            sys.exit(f"{path}: {response.status} {response.read()!r}")
        size = sum(map(len, iter(lambda: response.read(1 << 20), b"")))
    return (time.perf_counter() - start) * 1000, size


def peak_mb(pid: int) -> float:
    """The most memory that the process has ever had resident."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM:")) * 1024 / 1e6


def measure(program: Path, folder: Path) -> bool:
    """Prints the figures, and returns whether they meet the targets."""
    subprocess.run([program, "demo", folder], check=True, capture_output=True)
    with (folder / "config.toml").open("a") as config:
        config.write('\n[http]\nlisten = "127.0.0.1:0"\n')
    with daemon(program, folder) as (pid, address):
        for path in PAGES * 5:
            fetch(address, path.replace(str(RUNS), "1"))
        before = peak_mb(pid)

    fill(folder / "state")
    call = [str(program), "-c", str(folder / "config.toml"), "--json", "history", "-n", "1"]
    if json.loads(subprocess.check_output(call))["runs"][0]["run"] != RUNS:
        sys.exit("the journal was not filled")
    slowest = 0.0
    with daemon(program, folder) as (pid, address):
        print("| request | median, ms | 95th percentile, ms |\n|---|---|---|")
        for path in PAGES:
            times = [fetch(address, path)[0] for _ in range(REQUESTS)]
            high = statistics.quantiles(times, n=20)[-1]
            slowest = max(slowest, high)
            print(f"| `{path}` | {statistics.median(times):.1f} | {high:.1f} |")
        if any(fetch(address, f"/runs/{RUNS}/log")[1] != LOG_BYTES for _ in range(DOWNLOADS)):
            sys.exit("the log was cut short")
        after = peak_mb(pid)
    print(f"\nPeak memory: {before:.1f} MB with one run; {after:.1f} MB with {RUNS:,} runs,")
    print(f"after these requests and {DOWNLOADS} downloads of the whole log.")
    quick, flat = slowest <= TARGET_MS, after - before <= FLAT_MB
    print(f"Within {TARGET_MS} ms: {'yes' if quick else 'NO'}. Flat: {'yes' if flat else 'NO'}.")
    return quick and flat


def main() -> None:
    """Exits with 1 if a target is missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    program = parser.parse_args().program.resolve()
    with tempfile.TemporaryDirectory(prefix="debwright-bench-") as folder:
        sys.exit(0 if measure(program, Path(folder)) else 1)


if __name__ == "__main__":
    main()
