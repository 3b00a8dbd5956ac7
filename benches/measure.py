"""Runs commands: untimed for the setup, and timed in alternating pairs for the comparisons."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

# Downloads and the Debian root, which are kept between invocations.
CACHE = Path(__file__).resolve().parent.parent / "target" / "bench"


class Failed(Exception):
    """A command failed, or did not do the work that it is timed for."""


@dataclass(frozen=True)
class Side:
    """One of the commands that are compared."""

    name: str
    argv: list[str]
    # Called before each run, and not timed.
    prepare: Callable[[], object] = lambda: None
    # Called with the standard output after each run, and not timed. Fails if the work was not done.
    check: Callable[[str], object] = lambda _: None
    # A glob for the packages that the command leaves in the scratch directory.
    output: str | None = None


@dataclass(frozen=True)
class Timing:
    """One side's runs, in the order of the pairs."""

    name: str
    walls: list[float]
    cpus: list[float]
    # The peak memory of the largest process, in bytes.
    peak: int
    size: int | None

    @property
    def wall(self) -> float:
        return statistics.median(self.walls)

    @property
    def cpu(self) -> float:
        return statistics.median(self.cpus)


@dataclass(frozen=True)
class Bench:
    """A row's empty scratch directory, in which all of the row's commands run."""

    directory: Path
    program: str
    # Overrides the row's default number of pairs.
    pairs: int | None

    @property
    def env(self) -> dict[str, str]:
        """The environment of both sides, without the user's git, GnuPG or debhelper settings."""
        proxies = {name: value for name, value in os.environ.items() if name.endswith("_proxy")}
        return proxies | {
            "PATH": f"{self.directory}/commands:/usr/sbin:/usr/bin:/sbin:/bin",
            "HOME": str(self.directory),
            "LC_ALL": "C.UTF-8",
            "DEBWRIGHT": self.program,
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_AUTHOR_NAME": "GPU Team",
            "GIT_AUTHOR_EMAIL": "gpu@example.com",
            "GIT_COMMITTER_NAME": "GPU Team",
            "GIT_COMMITTER_EMAIL": "gpu@example.com",
        }

    def debwright(self, config: str, arguments: str) -> list[str]:
        return [self.program, "-c", config, "--json", *arguments.split()]

    def write(self, name: str, text: str) -> None:
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def sh(self, script: str, stdin: str = "") -> str:
        finished = subprocess.run(
            shell(script),
            cwd=self.directory,
            env=self.env,
            input=stdin,
            capture_output=True,
            text=True,
            check=False,
        )
        if finished.returncode != 0:
            raise Failed(f"{script}\n{finished.stdout[-2000:]}{finished.stderr[-2000:]}")
        return finished.stdout

    def time(self, side: Side, wrapper: tuple[str, ...] = ()) -> tuple[float, float]:
        """Returns the wall and CPU seconds of one run, including child processes."""
        side.prepare()
        out, err = self.directory / "stdout", self.directory / "stderr"
        with out.open("wb") as stdout, err.open("wb") as stderr:
            # Neither side pays for writing what the other side left in the page cache.
            self.sh("sync -f .")
            argv = [*wrapper, *side.argv]
            env = self.env
            started = time.perf_counter()
            child = subprocess.Popen(
                argv,
                cwd=self.directory,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
            )
            _, status, usage = os.wait4(child.pid, 0)
            wall = time.perf_counter() - started
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode != 0:
            raise Failed(f"{side.name} failed:\n{out.read_text()[-2000:]}{err.read_text()[-2000:]}")
        side.check(out.read_text())
        return wall, usage.ru_utime + usage.ru_stime

    def time_with_peak(self, side: Side) -> tuple[float, float, int]:
        """Also returns the peak memory in bytes.

        It is measured with GNU time, because a direct child would inherit this interpreter's peak.
        """
        wall, cpu = self.time(side, ("/usr/bin/time", "-f", "%M", "-o", "peak"))
        return wall, cpu, int((self.directory / "peak").read_text()) * 1024

    def compare(self, *sides: Side, pairs: int, slow: bool = False) -> list[Timing]:
        """Runs the sides one after another, and reverses their order in every round.

        The first round warms the caches and measures the peak memory. Its times count only if the
        sides are `slow`, because caches do not affect those.
        """
        first = [self.time_with_peak(side) for side in sides]
        runs = [[(wall, cpu)] if slow else [] for wall, cpu, _ in first]
        order = list(enumerate(sides))
        while len(runs[0]) < (self.pairs or pairs):
            order.reverse()
            for index, side in order:
                runs[index].append(self.time(side))
        return [
            Timing(
                side.name,
                [wall for wall, _ in times],
                [cpu for _, cpu in times],
                peak,
                self.size(side),
            )
            for side, times, (_, _, peak) in zip(sides, runs, first, strict=True)
        ]

    def size(self, side: Side) -> int | None:
        if side.output is None:
            return None
        sizes = [path.stat().st_size for path in self.directory.glob(side.output)]
        expect(bool(sizes), f"{side.name} left no {side.output}")
        return sum(sizes)


def shell(script: str) -> list[str]:
    return ["/bin/sh", "-ec", script]


def expect(condition: bool, message: str) -> None:
    if not condition:
        raise Failed(message)
