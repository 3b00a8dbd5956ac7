"""Git repositories that hold payload S and a generated history, and their configs."""

import json
from collections.abc import Callable

from measure import Bench, expect
from payloads import PACKAGE_TABLE, payload

MACRO = "GPU_BUILD_NUMBER"
NO_GATES = '[project.hsakmt.verify]\nabi = "off"\ninstall = false\n'


def create(bench: Bench, name: str, furnish: Callable[[str], object] = lambda _: None) -> None:
    """The bare repository `NAME.git`. Its libraries are committed, so a build only copies them."""
    bench.sh(f"cp -a '{payload(bench, 'S')}' {name}.first")
    bench.write(f"{name}.first/versions.hpp", f"#define {MACRO} 1\n")
    furnish(f"{name}.first")
    bench.sh(f"""git init -q --bare -b main {name}.git; cd {name}.first
        git init -q -b main; git add .; git commit -qm 'Add the library'; git push -q ../{name}.git main""")


def commit(bench: Bench, name: str, count: int, old_job: bool = False) -> None:
    """Adds commits that each change one of 1,000 files.

    With `old_job`, every seventh is a bump instead, and every hundredth has a tag.
    """
    first = int(bench.sh(f"git -C {name}.git rev-list --count main"))
    now, stream = int(bench.sh(f"git -C {name}.git log -1 --format=%ct main")), []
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
    """Makes `NAME.git` with one C file, and returns its tables. `then` ends the build."""
    bench.write(f"{name}/versions.hpp", f"#define {MACRO} 1\n")
    bench.write(f"{name}/lib.c", f"int {name}(void) {{ return 1; }}\n")
    bench.sh(f"""git init -q --bare -b main {name}.git; cd {name}
        git init -q -b main; git add .; git commit -qm Start; git push -q ../{name}.git main""")
    soname = f"lib{name}x.so.1"
    build = f'mkdir -p "$DESTDIR$LIBDIR"; cc -shared -Wl,-soname,{soname} -o "$DESTDIR$LIBDIR/{soname}" lib.c'
    return project(name, name).replace('cp -a stage/. "$DESTDIR"', f"{build}; {then}")


def configure(bench: Bench, name: str, more: str) -> str:
    """Writes a config for `NAME.git`, with a state directory of its own, and returns its name."""
    bench.write(f"{name}.toml", f'state_dir = "{name}.state"{project("hsakmt", name)}{more}')
    return f"{name}.toml"


def outcome(wanted: str) -> Callable[[str], None]:
    return lambda out: expect(json.loads(out)["outcome"] == wanted, f"not {wanted}: {out}")
