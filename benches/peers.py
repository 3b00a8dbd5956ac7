"""debhelper, aptly and reprepro, each set up to do the same work as debwright and no more."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from measure import Bench

CONTROL = """\
Source: hsakmt
Section: libs
Priority: optional
Maintainer: GPU Team <gpu@example.com>
Build-Depends: debhelper-compat (= 13)
Standards-Version: 4.6.2
Rules-Requires-Root: no

Package: libhsakmt1
Architecture: any
Multi-Arch: same
Depends: ${shlibs:Depends}, ${misc:Depends}
Description: Thunk library for a GPU
 User-mode interface to the kernel driver.

Package: libhsakmt-dev
Section: libdevel
Architecture: any
Multi-Arch: same
Depends: libhsakmt1 (= ${binary:Version}), ${misc:Depends}
Description: Thunk library for a GPU (development files)
 User-mode interface to the kernel driver.
"""

# An empty override makes dh skip a helper, here the helpers that would look for a build system.
RULES = """\
#!/usr/bin/make -f
export DEB_RULES_REQUIRES_ROOT = no
%:
\tdh $@ --without autoreconf
override_dh_auto_clean override_dh_auto_configure override_dh_auto_build override_dh_auto_test:
override_dh_auto_install:
\tmkdir -p debian/tmp && cp -a stage/. debian/tmp
"""

CHANGELOG = """\
hsakmt (6.2.0+1-1) nightly; urgency=medium

  * Release.

 -- GPU Team <gpu@example.com>  Sat, 01 Jan 2000 00:00:00 +0000
"""

# debwright writes neither Contents nor bzip2 indexes, so aptly skips them too.
APTLY_PUBLISH = "-batch -skip-contents -skip-bz2"


def debian_directory(bench: Bench, source: str) -> None:
    """Turns a directory that contains payload S into a debhelper source package."""
    files = {
        "control": CONTROL,
        "rules": RULES,
        "changelog": CHANGELOG,
        "libhsakmt1.install": "usr/lib/*/*.so.*\n",
        "libhsakmt-dev.install": "usr/include\nusr/lib/*/*.so\nusr/lib/*/cmake\nusr/lib/*/pkgconfig\n",
    }
    for name, text in files.items():
        bench.write(f"{source}/debian/{name}", text)
    bench.sh(f"""cd {source}; chmod +x debian/rules; cp LICENSE debian/copyright
        dpkg-gensymbols -q -plibhsakmt1 -v6.2.0 -Pstage -Odebian/libhsakmt1.symbols""")


def debian_directory_of_many(bench: Bench, source: str, names: list[str]) -> None:
    """Writes `debian/` with one package for each library, and one for all development files."""
    head, runtime, development = CONTROL.split("\n\n")
    exact_depends = ", ".join(f"lib{name}1 (= ${{binary:Version}})" for name in names)
    packages = [runtime.replace("hsakmt", name) for name in names]
    packages.append(development.replace("libhsakmt1 (= ${binary:Version})", exact_depends))
    files = {f"lib{name}1.install": f"usr/lib/*/lib{name}.so.*\n" for name in names} | {
        "control": "\n\n".join([head, *packages]),
        # debwright does not run dwz, so debhelper skips it too.
        "rules": RULES + "override_dh_dwz:\n",
        "changelog": CHANGELOG,
        "libhsakmt-dev.install": "usr/include\nusr/lib/*/*.so\nusr/lib/*/pkgconfig\n",
    }
    for name, text in files.items():
        bench.write(f"{source}/debian/{name}", text)
    bench.sh(f"""cd {source}; chmod +x debian/rules; cp LICENSE debian/copyright
        for name in {" ".join(names)}; do
            dpkg-gensymbols -q -plib${{name}}1 -v6.2.0 -e"stage/usr/lib/*/lib$name.so.1" -Odebian/lib${{name}}1.symbols
        done""")


@contextmanager
def signing_key(bench: Bench) -> Iterator[None]:
    """Creates an Ed25519 key like debwright's, and keeps gpg-agent running until the block ends."""
    try:
        bench.sh(
            "gpg -q --batch --passphrase '' --quick-gen-key gpu@example.com ed25519 sign never"
        )
        yield
    finally:
        bench.sh("gpgconf --kill gpg-agent")


def aptly_repository(bench: Bench, packages: str | None = None) -> None:
    """Creates and publishes a repository named `nightly`."""
    architecture = bench.sh("dpkg --print-architecture").strip()
    config = {"rootDir": str(bench.directory / "aptly"), "architectures": [architecture]}
    bench.write(".aptly.conf", json.dumps(config))
    bench.sh("aptly repo create -distribution=nightly nightly")
    if packages:
        bench.sh(f"aptly repo add nightly {packages}")
    bench.sh(f"aptly publish repo {APTLY_PUBLISH} nightly")


def aptly_add(packages: str) -> str:
    return f"aptly repo add nightly {packages}; aptly publish update {APTLY_PUBLISH} nightly"


def reprepro_repository(bench: Bench, packages: str) -> None:
    architecture = bench.sh("dpkg --print-architecture").strip()
    bench.write(
        "reprepro/conf/distributions",
        f"Codename: nightly\nArchitectures: {architecture}\nComponents: main\nSignWith: yes\n",
    )
    bench.sh(f"reprepro -s -b reprepro includedeb nightly {packages}/*.deb")
