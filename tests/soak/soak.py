"""Many releases through one daemon, with random kills and a flaky webhook.

The daemon is killed only in the first third, so that a leak has time to show.
"""

import argparse
import json
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from statistics import median

from rig import KEEP, TIMEOUT_SECONDS, Rig, Webhook

Sample = dict[str, int]

# How much each figure may grow: a fixed amount for noise, and an amount per release for the history
# that is kept.
LIMITS = {
    "memory": (2 << 20, 0),
    "file handles": (0, 0),
    "threads": (0, 0),
    "files, without mirror": (10, 0),
    "repository": (32 << 10, 0),
    # The catalog remembers the last 1,000 deleted files, so it grows during the first 340 releases.
    "catalog": (200 << 10, 0),
    "indexes kept too long": (0, 0),
    "runs": (64 << 10, 0),
    "other state": (16 << 10, 0),
    "temporary files": (0, 0),
    "journal": (128 << 10, 8 << 10),
    "journal's write-ahead log": (4 << 20, 0),
    "mirror": (512 << 10, 4 << 10),
}


class Soak:
    def __init__(self, rig: Rig, webhook: Webhook, seed: int) -> None:
        self.rig = rig
        self.webhook = webhook
        self.random = random.Random(seed)
        self.seconds: list[float] = []
        self.samples: list[Sample] = []
        self.kills = self.done = self.last_kill = 0
        self.failed = False

    def query(self, sql: str) -> list[tuple[str, ...]]:
        path = self.rig.state / "journal.sqlite"
        with closing(sqlite3.connect(path, TIMEOUT_SECONDS)) as journal:
            return journal.execute(sql).fetchall()

    def release(self, may_kill: bool) -> None:
        self.rig.commit({"change": b"%d\n" % self.done})
        # A third crash would end the run, and use up a build number.
        kills = self.random.choices([0, 1, 2], [5, 4, 1])[0] if may_kill and self.seconds else 0
        for _ in range(kills):
            self.kill_during_release(self.random.random() * median(self.seconds[-9:]))
        started = time.monotonic()
        client = self.rig.start_release()
        report = json.loads(client.communicate(timeout=TIMEOUT_SECONDS)[0])
        # A restarted daemon may have finished the run by itself.
        if report["outcome"] != "released" and not (kills and report["outcome"] == "unchanged"):
            sys.exit(f"release {self.done + 1} failed: {report}")
        if self.rig.daemon.poll() is not None:
            sys.exit(f"the daemon exited unexpectedly during release {self.done + 1}")
        if not kills:
            self.seconds.append(time.monotonic() - started)
        self.done += 1
        self.samples.append(self.measure())

    def kill_during_release(self, delay: float) -> None:
        client = self.rig.start_release()
        with suppress(subprocess.TimeoutExpired):
            client.wait(delay)
        # Stop the client first, so that it neither cancels the run nor releases without the daemon.
        client.send_signal(signal.SIGSTOP)
        for process in self.rig.daemon, client:
            process.kill()
            process.communicate()
        self.kills += 1
        self.last_kill = self.done + 1
        self.rig.start_daemon()

    def measure(self) -> Sample:
        process = Path(f"/proc/{self.rig.daemon.pid}")
        status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
        sample = dict.fromkeys(LIMITS, 0)
        sample["memory"] = sum(int(status[key].split()[0]) for key in ["RssAnon", "VmSwap"]) << 10
        sample["file handles"] = len(list((process / "fd").iterdir()))
        sample["threads"] = int(status["Threads"])
        figures = {
            "state/apt/dists/nightly/catalog.json": "catalog",
            "state/apt/": "repository",
            "state/runs/": "runs",
            "state/journal": "journal's write-ahead log",
            "state/projects/tiny/mirrors/": "mirror",
            "state/": "other state",
            "tmp/": "temporary files",
        }
        find = "find state tmp -ignore_readdir_race -mindepth 1 -printf"
        for line in self.rig.run(*find.split(), "%s %Ts %p\n").splitlines():
            size, written, path = line.split(" ", 2)
            # Old indexes stay for a minute, for clients in the middle of an update, so their
            # number follows the pace of releases.
            if "/by-hash/" in path:
                sample["indexes kept too long"] += time.time() - int(written) > 120
            elif path != "state/journal.sqlite":
                figure = next(name for prefix, name in figures.items() if path.startswith(prefix))
                sample[figure] += int(size)
                sample["files, without mirror"] += figure != "mirror"
        pages = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        sample["journal"] = int(self.query(pages)[0][0])
        return sample

    def check(self, passed: bool, text: str) -> None:
        print("ok    " if passed else "FAILED", text)
        self.failed |= not passed

    def check_numbers(self) -> None:
        rig = self.rig
        expected = list(range(1, self.done + 1))
        reports = self.query("SELECT report FROM runs WHERE outcome = 'released' ORDER BY id")
        runs = [json.loads(report) for (report,) in reports]
        numbers = [run["build"]["new"] for run in runs]
        self.check(numbers == expected, f"{len(set(numbers))} distinct numbers, rising by one")
        tags = rig.git("tag", "--format=%(refname:strip=2) %(*objectname)").splitlines()
        wanted = sorted(f"{run['tag']} {run['commit']}" for run in runs)
        self.check(sorted(tags) == wanted, f"{len(tags)} tags, each on its release's commit")
        bumps = rig.git("rev-list", "--reverse", "--grep=^Debwright-Run:", "main").split()
        self.check(bumps == [run["commit"] for run in runs], f"{len(bumps)} bumps, in that order")
        others = int(rig.git("rev-list", "--count", "main")) - len(bumps)
        self.check(others == rig.commits, f"{others} of {rig.commits} other commits are present")
        rig.run(rig.program, "repo", "verify")
        index = "".join(path.read_text() for path in rig.state.glob("apt/dists/*/*/*/Packages"))
        published = {line for line in index.splitlines() if line.startswith("Version: 1.0.0+")}
        newest = {f"Version: {run['version']}" for run in runs[-KEEP:]}
        self.check(published == newest, f"the repository verifies, and publishes the last {KEEP}")

    def check_deliveries(self) -> None:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        waiting = "SELECT id FROM deliveries WHERE state = 'waiting'"
        while self.query(waiting) and time.monotonic() < deadline:
            time.sleep(0.5)
        undelivered = self.query("SELECT id FROM deliveries WHERE state != 'delivered'")
        responses = dict(self.webhook.answers)
        self.check(not undelivered, f"{len(undelivered)} undelivered; responses: {responses}")
        runs = self.query("SELECT id FROM runs WHERE outcome = 'released' ORDER BY id")
        for step in "started", "bumped", "packaged", "succeeded":
            received = [(run,) for kind, run in self.webhook.events.values() if kind.endswith(step)]
            released = [run for run in received if run in set[object](runs)]
            self.check(released == list[object](runs), f"{len(released)} release.{step}, in order")

    def check_growth(self) -> None:
        """Compares two windows of samples after the last kill.

        Work in progress can only raise a figure, so the minimum of each window is used.
        """
        samples = self.samples[self.last_kill :]
        width = len(samples) // 5
        early = samples[width : 2 * width]
        late = samples[4 * width :]
        between = 3 * width
        print(f"the last daemon made {len(samples)} releases; over {between} of them:")
        if not width:
            return self.check(False, "too few releases to measure growth")
        for name, (noise, per_release) in LIMITS.items():
            before, after = (min(sample[name] for sample in window) for window in (early, late))
            rise = after - before
            peak = max(sample[name] for sample in samples)
            figures = f"{before} -> {after}, {rise / between:+.1f} per release, peak {peak}"
            self.check(rise <= noise + per_release * between, f"{name}: {figures}")

    def report(self, releases: int) -> None:
        self.check(self.done == releases, f"{self.done} of {releases} releases")
        repeated = Counter(
            step for (step,) in self.query("SELECT step FROM steps WHERE attempts > 1")
        )
        self.check(bool(repeated), f"{self.kills} kills; repeated steps: {dict(repeated)}")
        first, last = median(self.seconds[:50]), median(self.seconds[-50:])
        print(f"a release took {first:.2f} s at first and {last:.2f} s at last (medians)")
        self.check_numbers()
        self.check_growth()
        self.check_deliveries()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("releases", type=int, nargs="?", default=1000)
    parser.add_argument("--seed", type=int, default=1917)
    args = parser.parse_args()
    if args.releases < 1:
        parser.error("there must be at least one release")
    stop: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: stop.append(number))
    directory = Path(tempfile.mkdtemp(prefix="debwright-soak-"))
    print(f"seed {args.seed}; {directory} is kept on failure; SIGTERM ends the test with a report")
    webhook = Webhook(args.seed)
    rig = Rig(args.program.resolve(), directory, webhook.server_port)
    soak = Soak(rig, webhook, args.seed)
    try:
        while soak.done < args.releases and not (stop and soak.done):
            soak.release(may_kill=soak.done < args.releases // 3)
            if soak.done % 25 == 0:
                print(f"{soak.done} releases, {soak.kills} kills: {soak.samples[-1]}", flush=True)
        soak.report(args.releases)
    finally:
        rig.daemon.terminate()
        rig.daemon.wait()
    if soak.failed:
        sys.exit(1)
    shutil.rmtree(directory)


if __name__ == "__main__":
    main()
