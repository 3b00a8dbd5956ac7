"""The ABI gates on a large C++ library, beside abidiff."""

import json
import statistics
import time
from collections.abc import Callable
from typing import Any

import library
from measure import Bench, Timing, expect
from nightly import repository
from payloads import PACKAGE_TABLE
from projects import MACRO, passed_checks
from report import Result, ratio

# Only the ABI gates run, so the verify step consists of unpacking the packages and those gates.
CONFIG = f"""state_dir = "state"
[project.kite]
source = {{ url = "kite.git", branch = "main" }}
version = {{ file = "versions.hpp", macro = "{MACRO}", base = "6.2.0" }}
verify.install = false
[project.kite.package]{PACKAGE_TABLE}"""

# An exit status of 4 reports changes that are compatible.
ABIDIFF = """abidiff --d1 old/usr/lib/debug --d2 new/usr/lib/debug --hd1 old/usr/include \
    --hd2 new/usr/include old/usr/lib/*/libkite.so.6 new/usr/lib/*/libkite.so.6 || [ $? = 4 ]"""


def release(bench: Bench) -> float:
    """Releases the library, unpacks it into `new`, and returns the seconds of the verify step."""
    report: dict[str, Any] = json.loads(bench.sh('"$DEBWRIGHT" -c config.toml --json release'))
    bench.sh("rm -rf old; [ ! -e new ] || mv new old")
    for package in report["packages"]:
        bench.sh(f"dpkg-deb -x '{package['path']}' new")
    if report["previous_version"]:
        expect(passed_checks(report) == {"symbols", "types"}, f"the gates did not pass: {report}")
    shown = bench.sh(f'"$DEBWRIGHT" -c config.toml --json show {report["run"]}')
    steps = json.loads(shown)["steps"]
    return next(float(step["seconds"]) for step in steps if step["step"] == "verify")


def beside_abidiff(bench: Bench) -> Result:
    change_source = repository(bench, "kite")
    bench.write("config.toml", CONFIG)
    release(bench)

    def declare_function_in(header: str) -> Callable[[], None]:
        def change() -> None:
            bench.sh(f"""cd kite; git pull -q
                echo "namespace kite {{ int added_$(git rev-list --count main)(); }}" >>{header}
                git commit -qam 'Declare a function'; git push -q""")

        return change

    changes = {
        "one source file": change_source,
        "one header": declare_function_in("include/kite/queue7.hpp"),
        f"the header that all {library.MODULES} others include": declare_function_in(
            "include/kite/kite.hpp"
        ),
    }
    figures = []
    for subject, change in changes.items():
        ours, theirs = [], []
        for _ in range(bench.pairs or 3):
            change()
            ours.append(release(bench))
            started = time.perf_counter()
            bench.sh(ABIDIFF)
            theirs.append(time.perf_counter() - started)
        times = f"{statistics.median(ours):.1f} s, abidiff {statistics.median(theirs):.1f} s"
        work = f"the ABI gates after a change in {subject}: {times}"
        gates = Timing("the gates", ours, [], 0, None)
        figures.append(ratio(work, gates, Timing("abidiff", theirs, [], 0, None), 0.25))
    return Result(figures, [])
