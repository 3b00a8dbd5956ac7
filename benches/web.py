#!/usr/bin/env python3
"""Times the status pages with 10,000 releases in the journal and a 200 MB log, and watches memory.

Usage: benches/web.py PATH_TO_DEBWRIGHT
"""

import argparse
import contextlib
import hashlib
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
QUERY_TARGET_MS = 100
CHANGES = 10
# The demo's real release, which is published in its channel, becomes the last release.
DEMO_BUILD = 1918
FIRST_BUILD = 100_001
# The allowed growth of memory, for the allocator and one more worker thread. It is 5% of the log.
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
    "/projects/greet",
    f"/projects/greet/releases/{FIRST_BUILD}",
]
WORDS = ["queue", "doorbell", "memory", "event", "topology", "fence", "mapping", "signal", "agent", "cache"]


def commit(run: int, change: int) -> str:
    return hashlib.sha1(f"{run} {change}".encode()).hexdigest()


QUERIES = [
    "/api/v1/find?text=GPU-9000",
    f"/api/v1/find?text={commit(RUNS // 2, 0)[:10]}",
    "/api/v1/find?text=mend",
    "/api/v1/find?text=doorbell+fence+9999",
    "/api/v1/find?text=nothing+says+this",
    "/find?text=mend",
    f"/api/v1/diff?from={FIRST_BUILD + RUNS - 32}&to=nightly",
    f"/api/v1/diff?from={FIRST_BUILD}&to=nightly",
    f"/diff?from={FIRST_BUILD}&to=nightly",
]


def notes(run: int) -> str:
    """Returns release notes. Every three changes share a ticket, and all changes share a word."""
    changes = [
        {
            "commit": commit(run, n),
            "author": "Developer",
            "summary": f"Mend the {WORDS[n]} of the {WORDS[run % len(WORDS)]}, part {run}",
            "tickets": [{"id": f"GPU-{(run * CHANGES + n) // 3}", "url": None}],
            "reviews": [],
            "files": ["greet.c"],
            "more_files": 0,
        }
        for n in range(CHANGES)
    ]
    return json.dumps({"changes": changes})


def renumber(db: sqlite3.Connection) -> None:
    """Gives each copied run its own version and changes, and rebuilds the search index."""
    for table in ["tickets", "changes"]:
        db.execute(f"DELETE FROM {table}")
    db.execute("INSERT INTO words (words) VALUES ('delete-all')")
    db.execute("DELETE FROM releases")
    for run in range(1, RUNS + 1):
        build = DEMO_BUILD if run == RUNS else FIRST_BUILD + run - 1
        db.execute(
            "UPDATE runs SET reserved_build = ?, report = replace(report, ?, ?) WHERE id = ?",
            (build, f"+{DEMO_BUILD}", f"+{build}", run),
        )
        query = "UPDATE documents SET body = ? WHERE run = ? AND name = 'notes'"
        db.execute(query, (notes(run), run))
    db.execute("INSERT INTO releases (run, project, version, channel) SELECT * FROM published")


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
            "contents": {"run": "n"},
            "events": {"id": f"id + {shift}", "run": "n"},
            "deliveries": {"id": "NULL", "event": f"event + {shift}"},
        }
        for table, changed in changes.items():
            columns = [row[1] for row in db.execute(f"PRAGMA table_info({table})")]
            values = ", ".join(changed.get(column, column) for column in columns)
            db.execute(f"INSERT INTO {table} SELECT {values} FROM copies, {table}")
        renumber(db)
    log = state / "runs" / str(RUNS) / "log"
    log.parent.mkdir()
    block = (b"[ 42%] Building C object <src/greet.c.o> ".ljust(99, b".") + b"\n") * 10_000
    with log.open("wb") as file:
        file.writelines(block for _ in range(LOG_BYTES // len(block)))


@contextlib.contextmanager
def daemon(program: Path, directory: Path) -> Iterator[tuple[int, str]]:
    """Yields the daemon's process id and address."""
    log = directory / "daemon.log"
    with log.open("w") as file:
        process = subprocess.Popen([program, "-c", directory / "config.toml", "daemon"], stderr=file)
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
    """Returns the milliseconds from connecting to the last byte, and the size."""
    start = time.perf_counter()
    with contextlib.closing(http.client.HTTPConnection(address)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        if response.status != http.client.OK:
            sys.exit(f"{path}: {response.status} {response.read()!r}")
        size = sum(map(len, iter(lambda: response.read(1 << 20), b"")))
    return (time.perf_counter() - start) * 1000, size


def peak_mb(pid: int) -> float:
    """Returns the peak resident memory of the process."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM:")) * 1024 / 1e6


def measure(program: Path, directory: Path) -> bool:
    """Prints the figures, and returns whether they meet the targets."""
    subprocess.run([program, "demo", directory], check=True, capture_output=True)
    with (directory / "config.toml").open("a") as config:
        config.write('\n[http]\nlisten = "127.0.0.1:0"\n')
    with daemon(program, directory) as (pid, address):
        for path in PAGES * 5:
            fetch(address, path.replace(str(FIRST_BUILD), str(DEMO_BUILD)).replace(str(RUNS), "1"))
        before = peak_mb(pid)

    fill(directory / "state")
    command = [str(program), "-c", str(directory / "config.toml"), "--json"]
    history = [*command, "history", "-n", "1"]
    if json.loads(subprocess.check_output(history))["runs"][0]["run"] != RUNS:
        sys.exit("the journal was not filled")
    search = [*command, "find", "GPU-9000"]
    found = json.loads(subprocess.check_output(search))["matches"]
    if [(match["release"]["run"], len(match["channels"])) for match in found] != [(2700, 1)] * 3:
        sys.exit(f"unexpected search results: {found}")
    in_time = True
    with daemon(program, directory) as (pid, address):
        print("| request | median, ms | 95th percentile, ms |\n|---|---|---|")
        for path in PAGES + QUERIES:
            times = [fetch(address, path)[0] for _ in range(REQUESTS)]
            percentile_95 = statistics.quantiles(times, n=20)[-1]
            in_time &= percentile_95 <= (QUERY_TARGET_MS if path in QUERIES else TARGET_MS)
            print(f"| `{path}` | {statistics.median(times):.1f} | {percentile_95:.1f} |")
        if any(fetch(address, f"/runs/{RUNS}/log")[1] != LOG_BYTES for _ in range(DOWNLOADS)):
            sys.exit("the log was cut short")
        after = peak_mb(pid)
    print(f"\nPeak memory: {before:.1f} MB with one run; {after:.1f} MB with {RUNS:,} runs,")
    print(f"after these requests and {DOWNLOADS} downloads of the whole log.")
    flat = after - before <= FLAT_MB
    print(f"In time: {'yes' if in_time else 'NO'}. Flat: {'yes' if flat else 'NO'}.")
    return in_time and flat


def main() -> None:
    """Exits with 1 if a target is missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    program = parser.parse_args().program.resolve()
    with tempfile.TemporaryDirectory(prefix="debwright-bench-") as directory:
        sys.exit(0 if measure(program, Path(directory)) else 1)


if __name__ == "__main__":
    main()
