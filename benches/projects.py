"""Git repositories that contain payload S and a generated history, and their configs."""

import json
from collections.abc import Callable
from typing import Any

from measure import Bench, expect
from payloads import PACKAGE_TABLE, payload

MACRO = "GPU_BUILD_NUMBER"
NO_GATES = '[project.hsakmt.verify]\nabi = "off"\ninstall = false\n'


def create(bench: Bench, name: str, add_files: Callable[[str], object] = lambda _: None) -> None:
    """Creates the bare repository `NAME.git`. A build only copies the committed libraries."""
    bench.sh(f"cp -a '{payload(bench, 'S')}' {name}.first")
    bench.write(f"{name}.first/versions.hpp", f"#define {MACRO} 1\n")
    add_files(f"{name}.first")
    bench.sh(f"""git init -q --bare -b main {name}.git; cd {name}.first
        git init -q -b main; git add .; git commit -qm 'Add the library'; git push -q ../{name}.git main""")


def commit(bench: Bench, name: str, count: int, old_job: bool = False) -> None:
    """Adds commits that each change one of 1,000 files.

    With `old_job`, the history looks as if an earlier release job had run: every seventh commit is
    a bump instead, and every hundredth commit has a tag.
    """
    first = int(bench.sh(f"git -C {name}.git rev-list --count main"))
    now = int(bench.sh(f"git -C {name}.git log -1 --format=%ct main"))
    stream = []
    for number in range(first, first + count):
        path, text = f"src/part{number % 40}/file{number % 1000}.c", f"int step = {number};\n"
        message = f"Handle case {number} of the queue\n\nThe queue stalled on it.\n"
        if old_job and number % 7 == 0:
            path, text, message = "versions.hpp", f"#define {MACRO} {number // 7 + 1}\n", "Bump\n"
        stream.append(
            f"commit refs/heads/main\ncommitter Dev <dev@example.com> {now} +0000\n"
            f"data {len(message)}\n{message}{'from main^0' + chr(10) if number == first else ''}"
            f"M 644 inline {path}\ndata {len(text)}\n{text}\n"
        )
        if old_job and number % 100 == 0:
            stream.append(f"reset refs/tags/v{number // 100}\nfrom refs/heads/main\n\n")
    bench.sh(f"git -C {name}.git fast-import --quiet", "".join(stream))


def project(name: str, repository: str) -> str:
    return f"""
[project.{name}.source]
url = "{repository}.git"
branch = "main"
[project.{name}.version]
file = "versions.hpp"
macro = "{MACRO}"
base = "6.2.0"
[project.{name}.build]
run = ['cp -a stage/. "$DESTDIR"']
[project.{name}.package]{PACKAGE_TABLE}"""


def small_library(bench: Bench, name: str, then: str = "true") -> str:
    """Creates `NAME.git` with one C file, and returns its config. The build ends with `then`."""
    bench.write(f"{name}/versions.hpp", f"#define {MACRO} 1\n")
    bench.write(f"{name}/lib.c", f"int {name}(void) {{ return 1; }}\n")
    bench.sh(f"""git init -q --bare -b main {name}.git; cd {name}
        git init -q -b main; git add .; git commit -qm Start; git push -q ../{name}.git main""")
    soname = f"lib{name}x.so.1"
    build = f'mkdir -p "$DESTDIR$LIBDIR"; cc -shared -Wl,-soname,{soname} -o "$DESTDIR$LIBDIR/{soname}" lib.c'
    return project(name, name).replace('cp -a stage/. "$DESTDIR"', f"{build}; {then}")


def configure(bench: Bench, name: str, extra_config: str) -> str:
    """Writes a config for `NAME.git`, with a state directory of its own, and returns its name."""
    tables = project("hsakmt", name) + extra_config
    bench.write(f"{name}.toml", f'state_dir = "{name}.state"{tables}')
    return f"{name}.toml"


def passed_checks(report: dict[str, Any]) -> set[str]:
    return {check["name"] for check in report["checks"] if check["status"] == "passed"}


def outcome(wanted: str) -> Callable[[str], None]:
    """Returns a check that a command's JSON output has this outcome."""
    return lambda out: expect(json.loads(out)["outcome"] == wanted, f"not {wanted}: {out}")
