"""Measured figures with their targets, and the tables that show them."""

import os
import platform
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from measure import Timing

MIB = 1 << 20


@dataclass(frozen=True)
class Figure:
    work: str
    shown: str
    target: str
    met: bool


@dataclass(frozen=True)
class Result:
    figures: list[Figure]
    timings: list[Timing]
    # Printed below the tables.
    details: str = ""


def ratio(work: str, ours: Timing, theirs: Timing, at_most: float) -> Figure:
    """Returns the median of the pairs' ratios, with the lowest and the highest ratio."""
    ratios = [a / b for a, b in zip(ours.walls, theirs.walls, strict=True)]
    median = statistics.median(ratios)
    digits = 3 if median < 0.2 else 2
    shown = f"{median:.{digits}f}× ({min(ratios):.{digits}f} to {max(ratios):.{digits}f})"
    return Figure(work, shown, f"{at_most:g}×", median <= at_most)


def under(work: str, value: float, limit: float, unit: str) -> Figure:
    return Figure(work, f"{value:.3g}{unit}", f"under {limit:g}{unit}", value < limit)


def seconds(value: float) -> str:
    return f"{value * 1000:.3g} ms" if value < 0.9995 else f"{value:.3g} s"


def table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [head, ["---"] * len(head), *rows])


def machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / (1 << 30)
    return (
        f"{len(os.sched_getaffinity(0))} cores of {next(models, platform.machine())}, "
        f"{memory:.0f} GiB, Linux {platform.release()}, "
        f"{platform.freedesktop_os_release()['PRETTY_NAME']}"
    )


def render(results: dict[str, Result]) -> str:
    figures = [
        [f"`{row}`", figure.work, figure.shown, figure.target, "met" if figure.met else "MISSED"]
        for row, result in results.items()
        for figure in result.figures
    ]
    timings = [
        [
            f"`{row}`",
            timing.name,
            str(len(timing.walls)),
            seconds(timing.wall),
            seconds(timing.cpu),
            f"{timing.peak / MIB:.0f} MiB",
            "" if timing.size is None else f"{timing.size:,}",
        ]
        for row, result in results.items()
        for timing in result.timings
    ]
    return "\n".join(
        [
            table(["row", "work", "measured", "target", "verdict"], figures),
            table(
                ["row", "command", "runs", "wall", "CPU", "peak memory", "output, bytes"], timings
            ),
            *(result.details for result in results.values() if result.details),
        ]
    )
