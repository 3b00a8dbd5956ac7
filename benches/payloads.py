"""What is packaged: Debian's own libraries, unpacked once and kept."""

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
    """A directory that is filled once, whole or not at all."""
    directory, partial = CACHE / name, CACHE / f"{name}.partial"
    if not directory.exists():
        bench.sh(f"rm -rf '{partial}'; mkdir '{partial}'")
        fill(partial)
        partial.rename(directory)
    return directory


def payload(bench: Bench, name: str) -> Path:
    """A directory with the staging tree `stage`, less what Debian's packaging added, and a LICENSE."""
    script = f"""
        apt-get -qq -o APT::Sandbox::User="$(id -un)" download {PACKAGES[name]}
        for deb in *.deb; do dpkg-deb -x "$deb" stage; rm "$deb"; done
        cp stage/usr/share/doc/{PACKAGES[name].split()[0]}/copyright LICENSE
        rm -rf stage/usr/share/doc stage/usr/share/lintian
        find stage -depth -type d -empty -delete"""
    return cached(bench, name, lambda directory: bench.sh(f"cd '{directory}'; {script}"))
