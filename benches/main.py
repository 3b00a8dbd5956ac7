"""The benchmark rows and the command line.

The exit status is 1 if a target is missed, and 2 if a row fails.
"""

import argparse
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import abi
import daemon
import nightly
import packing
import promoting
import publishing
import releasing
import remote
import report
import snapshots
from measure import CACHE, Bench, Failed

ROWS: dict[str, Callable[[Bench], report.Result]] = {
    "nightly": nightly.beside_sbuild,
    "nightly-cold": nightly.beside_cold,
    "nightly-floor": nightly.beside_floor,
    "libraries": packing.many_libraries,
    "split": packing.split,
    "release": releasing.release,
    "l-zstd": lambda bench: packing.one_package(bench, "L", "zstd", 0.8),
    "m-zstd": lambda bench: packing.one_package(bench, "M", "zstd", 0.6),
    "l-xz": lambda bench: packing.one_package(bench, "L", "xz", 1.0),
    "m-xz": lambda bench: packing.one_package(bench, "M", "xz", 1.0),
    "add": publishing.add,
    "snapshot": snapshots.snapshot_and_export,
    "night": releasing.night,
    "gates": lambda bench: releasing.gates(bench, with_root=False),
    "gates-root": lambda bench: releasing.gates(bench, with_root=True),
    "abi": abi.beside_abidiff,
    "target": releasing.target,
    "stack": releasing.stack,
    "remote": remote.job,
    "many-jobs": remote.many_jobs,
    "s3": remote.s3,
    "memory-zstd": lambda bench: packing.memory(bench, "zstd", 100),
    "memory-xz": lambda bench: packing.memory(bench, "xz", 400),
    "idle": daemon.idle,
    "web": daemon.web,
    "more-files": packing.more_files,
    "more-packages": publishing.more_packages,
    "more-commits": releasing.more_commits,
    "more-runs": releasing.more_runs,
    "more-projects": promoting.more_projects,
}


def main() -> int:
    parser = argparse.ArgumentParser("benches/run", description="Measures debwright.")
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"default: {' '.join(ROWS)}")
    parser.add_argument("--pairs", type=int, metavar="N", help="how often to run each side")
    parser.add_argument(
        "--keep", action="store_true", help="keep each row's directory for profiling"
    )
    arguments = parser.parse_args()
    for row in arguments.rows:
        if row not in ROWS:
            parser.error(f"unknown row {row}; the rows are: {' '.join(ROWS)}")
    if arguments.pairs is not None and arguments.pairs < 1:
        parser.error("--pairs must be at least 1")
    program = shutil.which(os.environ.get("DEBWRIGHT", ""))
    if program is None:
        parser.error("DEBWRIGHT is not set to an executable program")

    CACHE.mkdir(parents=True, exist_ok=True)
    results = {}
    failed = False
    for row in arguments.rows or ROWS:
        directory = Path(tempfile.mkdtemp(prefix=f"{row}-", dir=CACHE))
        print(f"{row}: in {directory}, at load {os.getloadavg()[0]:.1f}", file=sys.stderr)
        try:
            results[row] = ROWS[row](Bench(directory, os.path.abspath(program), arguments.pairs))
            print(*(f"  {figure.shown}" for figure in results[row].figures), file=sys.stderr)
        except Failed as error:
            print(f"{row} failed: {error}", file=sys.stderr)
            failed = True
        finally:
            if not arguments.keep:
                shutil.rmtree(directory)
    print(f"{report.machine()}\n\n{report.render(results)}", end="")
    missed = any(not figure.met for result in results.values() for figure in result.figures)
    return 2 if failed else int(missed)


if __name__ == "__main__":
    sys.exit(main())
