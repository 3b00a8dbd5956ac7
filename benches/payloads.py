"""The files to package: Debian's own libraries, which are unpacked once and then cached."""

from collections.abc import Callable
from pathlib import Path

from measure import CACHE, Bench

PACKAGES = {
    "S": "libhsakmt1 libhsakmt-dev",
    "L": "libllvm15 libclang-cpp15",
    "M": "libboost1.74-dev",
}

PACKAGE_TABLE = '''
maintainer = "GPU Team <gpu@example.com>"
description = """Thunk library for a GPU
User-mode interface to the kernel driver."""
'''


def cached(bench: Bench, name: str, fill: Callable[[Path], object]) -> Path:
    """Returns a cached directory. `fill` runs only once, and a partial result is never used."""
    directory = CACHE / name
    partial = CACHE / f"{name}.partial"
    if not directory.exists():
        bench.sh(f"rm -rf '{partial}'; mkdir '{partial}'")
        fill(partial)
        partial.rename(directory)
    return directory


def payload(bench: Bench, name: str) -> Path:
    """Returns a directory with a LICENSE and the staging tree `stage`.

    The files that Debian's packaging added are removed from the tree.
    """
    script = f"""
        apt-get -qq -o APT::Sandbox::User="$(id -un)" download {PACKAGES[name]}
        for deb in *.deb; do dpkg-deb -x "$deb" stage; rm "$deb"; done
        cp stage/usr/share/doc/{PACKAGES[name].split()[0]}/copyright LICENSE
        rm -rf stage/usr/share/doc stage/usr/share/lintian
        find stage -depth -type d -empty -delete"""
    return cached(bench, name, lambda directory: bench.sh(f"cd '{directory}'; {script}"))
