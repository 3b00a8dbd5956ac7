"""sbuild and piuparts at their fastest: in overlays of cached roots with all build dependencies."""

import os
from pathlib import Path

from measure import Bench, expect
from payloads import cached
from releasing import suite_and_mirror

CONTROL = """\
Source: kite
Section: libs
Priority: optional
Maintainer: GPU Team <gpu@example.com>
Build-Depends: debhelper-compat (= 13), cmake
Standards-Version: 4.6.2
Rules-Requires-Root: no
"""

PACKAGE = """
Package: {}
Architecture: any
Depends: ${{shlibs:Depends}}, ${{misc:Depends}}{}
Description: Queues for a GPU
 User-mode interface to the kernel driver.
"""

CHANGELOG = """\
kite (6.2.0+1) nightly; urgency=medium

  * Release.

 -- GPU Team <gpu@example.com>  Sat, 01 Jan 2000 00:00:00 +0000
"""

# debwright does not run dwz, so debhelper skips it too.
RULES = """\
#!/usr/bin/make -f
export DEB_BUILD_MAINT_OPTIONS = hardening=+bindnow
%:
\tdh $@ --without autoreconf
override_dh_dwz:
"""

# ccache hashes the path of the build directory, so the path must not contain the version.
SBUILDRC = """\
$build_environment = { CCACHE_DIR => '/ccache', CMAKE_CXX_COMPILER_LAUNCHER => 'ccache' };
$build_path = '/build/kite';
$dsc_dir = 'source';
$apt_clean = $apt_update = $apt_upgrade = $apt_distupgrade = 0;
$clean_source = $run_lintian = 0;
$purge_build_deps = 'never';
1;
"""

BUILD = 'sbuild --dist=nightly --chroot=build --jobs="$(nproc)" --nolog'


def test(packages: str) -> str:
    """Returns a command that tests installation, purging, and the upgrade from the last release."""
    return f"""piuparts --schroot bare --keep-sources-list --no-adequate --allow-database \
        --bindmount "$HOME/aptly/public" {packages}"""


def expect_upgrade(out: str) -> None:
    expect("PASS: Installation, upgrade and purging tests." in out, f"no upgrade: {out[-2000:]}")


def expect_cached(bench: Bench) -> None:
    """Checks that the build has used ccache, and resets the statistics for the next build."""
    lines = bench.sh("ccache -d ccache --print-stats; ccache -d ccache --zero-stats >/dev/null").splitlines()
    counts = dict(line.split("\t") for line in lines)
    expect(int(counts["direct_cache_hit"]) >= 198, f"sbuild has compiled too much: {counts}")


def debian_directory(bench: Bench, source: str) -> None:
    packages = {
        "libkite6": ("", "usr/lib/*/*.so.*"),
        "libkite-dev": (
            ", libkite6 (= ${binary:Version})",
            "usr/include\nusr/lib/*/*.so\nusr/lib/*/cmake\nusr/lib/*/pkgconfig",
        ),
        "kite-tools": ("", "usr/bin"),
    }
    stanzas = (PACKAGE.format(name, depends) for name, (depends, _) in packages.items())
    control = CONTROL + "".join(stanzas)
    files = {"control": control, "changelog": CHANGELOG, "rules": RULES, "source/format": "3.0 (native)\n"}
    files |= {f"{name}.install": f"{paths}\n" for name, (_, paths) in packages.items()}
    for name, text in (files | {"copyright": "Copyright 2000 GPU Team\n"}).items():
        bench.write(f"{source}/debian/{name}", text)
    bench.sh(f"chmod +x {source}/debian/rules")


def root(bench: Bench, name: str, options: str) -> Path:
    """Returns a cached root. It has no apt sources, so neither tool waits for the network."""
    suite, mirror = suite_and_mirror(bench)
    script = f"unshare --mount mmdebstrap --quiet {options} {suite} \"$root\" '{mirror}'"
    script += '; : >"$root/etc/apt/sources.list"; mkdir -p "$root/build"'
    return cached(bench, f"schroot-{name}", lambda directory: bench.sh(f"root='{directory}'; {script}"))


def set_up(bench: Bench, script: str) -> list[str]:
    """Returns a command that runs the script with the benchmark's own schroot settings."""
    expect(os.geteuid() == 0, "this row requires root, as schroot and piuparts do")
    roots = {
        "build": root(bench, "build", "--variant=buildd --include=ccache,cmake,debhelper,fakeroot"),
        "bare": root(bench, "bare", "--variant=apt"),
    }
    bench.sh("cp -a /etc/schroot .; rm -f schroot/chroot.d/*; mkdir -m 1777 ccache")
    bench.sh('echo "$PWD/ccache /ccache none rw,bind 0 0" >>schroot/sbuild/fstab')
    bench.write("sources/ours.list", f"deb [trusted=yes] file:{bench.directory}/aptly/public nightly main\n")
    bench.sh('echo "$PWD/sources /etc/apt/sources.list.d none ro,bind 0 0" >>schroot/minimal/fstab')
    table = "[{}]\ntype=directory\ndirectory={}\nunion-type=overlay\nprofile={}\n"
    profiles = {"build": "sbuild", "bare": "minimal"}
    tables = (table.format(name, directory, profiles[name]) for name, directory in roots.items())
    bench.write("schroot/schroot.conf", "".join(tables))
    bench.write(".sbuildrc", SBUILDRC)
    return ["unshare", "--mount", "/bin/sh", "-ec", f"mount --bind schroot /etc/schroot\n{script}"]
