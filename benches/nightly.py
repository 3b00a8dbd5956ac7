"""The total time from a commit to an installable package, with compilation and every gate."""

import itertools
import json
from collections.abc import Callable

import library
import peers
import sbuild
from measure import Bench, Side, expect, shell
from payloads import PACKAGE_TABLE
from projects import MACRO, outcome, passed_checks
from releasing import suite_and_sources
from report import Result, ratio

ON_HOST = {"symbols", "types", "depends", "files", "contents", "distribution", "load", "develop", "smoke"}
IN_ROOT = ON_HOST | {"install", "upgrade", "purge"}

# The floor uses the same compiler flags and the same xz level as debwright, and every core.
CONFIGURE = """export DEB_BUILD_MAINT_OPTIONS=hardening=+bindnow; eval "$(dpkg-buildflags --export=sh)"
CXXFLAGS="$CXXFLAGS $CPPFLAGS" cmake -S floor -B floor.objects -DCMAKE_BUILD_TYPE=None -DCMAKE_INSTALL_PREFIX=/usr"""
FLOOR = """cmake --build floor.objects --parallel "$(nproc)"
DESTDIR=floor.stage cmake --install floor.objects
tar -C floor.stage -c . | xz -6 -T0 >floor.tar.xz"""

SCRIPT = f"""
cd script.clone
git pull -q --ff-only --tags
old=$(sed -n 's/^#define {MACRO} //p' versions.hpp); new=$((old + 1))
sed -i "s/{MACRO} $old/{MACRO} $new/" versions.hpp
sed -i "1i kite (6.2.0+$new) nightly; urgency=medium\\n\\n  * Release.\\n\\n\
 -- GPU Team <gpu@example.com>  $(date -R)\\n" debian/changelog
git commit -qam "Change the build number from $old to $new"
git push -q
{sbuild.BUILD}
{sbuild.test("../*+${new}_*.deb")}
{peers.aptly_add("../*+${new}_*.deb")}
git tag -am "kite 6.2.0+$new" "kite/6.2.0+$new"
git push -q origin "kite/6.2.0+$new"
"""


def repository(bench: Bench, name: str) -> Callable[[], None]:
    """Creates `NAME.git` from the directory `NAME`. Returns a function that pushes one change."""
    library.write(bench, name)
    bench.sh(f"""git init -q --bare -b main {name}.git; cd {name}; git init -q -b main; git add .
        git commit -qm 'Add the library'; git remote add origin ../{name}.git; git push -qu origin main""")
    nights = itertools.count(1)

    def commit() -> None:
        bench.sh(f"git -C {name} pull -q")
        library.change(bench, name, next(nights))
        bench.sh(f"cd {name}; git commit -qam 'Raise the limit of a queue'; git push -q")

    return commit


def debwright_side(bench: Bench, in_root: bool) -> Side:
    commit = repository(bench, "kite")
    root = f"""[distribution.first1]
{suite_and_sources(bench)}[project.kite]
distributions = ["first1"]
build.packages = ["cmake"]"""
    bench.write(
        "config.toml",
        f"""state_dir = "state"
{root if in_root else "[project.kite]"}
source = {{ url = "kite.git", branch = "main" }}
version = {{ file = "versions.hpp", macro = "{MACRO}", base = "6.2.0" }}
verify.run = ["kite-info"]
[project.kite.package]{PACKAGE_TABLE}""",
    )
    if in_root:
        bench.sh('"$DEBWRIGHT" -c config.toml root create')
    bench.sh('"$DEBWRIGHT" -c config.toml release')

    def check(out: str) -> None:
        outcome("released")(out)
        passed = passed_checks(json.loads(out))
        gates = IN_ROOT if in_root else ON_HOST
        expect(passed >= gates, f"these gates did not pass: {gates - passed}")

    return Side("debwright", bench.debwright("config.toml", "release"), commit, check)


def beside_sbuild(bench: Bench) -> Result:
    sbuild.debian_directory(bench, "script")
    commit = repository(bench, "script")
    bench.sh("git clone -q script.git script.clone")

    def check(out: str) -> None:
        bench.sh("""version=$(git -C script.git describe --exact-match main | cut -d/ -f2)
            grep -qx "Version: $version" aptly/public/dists/nightly/main/*/Packages""")
        sbuild.expect_upgrade(out)
        sbuild.expect_cached(bench)

    script = Side("script", sbuild.set_up(bench, SCRIPT), commit, check)
    with peers.signing_key(bench):
        peers.aptly_repository(bench)
        bench.time(Side("its first release", script.argv))
        ours, theirs = bench.compare(debwright_side(bench, in_root=True), script, pairs=3)
    work = "a nightly in a root, with every gate; beside git, sbuild with ccache, piuparts and aptly"
    return Result([ratio(work, ours, theirs, 0.2)], [ours, theirs])


def beside_cold(bench: Bench) -> Result:
    """Both sides release the same project, so each cold run fills the cache for a warm run."""
    warm = debwright_side(bench, in_root=True)

    def drop_cache() -> None:
        warm.prepare()
        bench.sh("rm -rf state/projects/kite/cache")

    cold = Side("debwright, cold", warm.argv, drop_cache, warm.check)
    cold_nights, warm_nights = bench.compare(cold, warm, pairs=3, slow=True)
    work = "a nightly in a root, with every gate; beside one with a cold cache"
    return Result([ratio(work, warm_nights, cold_nights, 0.15)], [warm_nights, cold_nights])


def beside_floor(bench: Bench) -> Result:
    commit = repository(bench, "floor")
    bench.sh(f"{CONFIGURE}\n{FLOOR}")

    def check(out: str) -> None:
        compiled = out.count("Building CXX")
        expect(compiled == 1, f"the floor did not compile exactly one file: {out[-2000:]}")

    floor = Side("floor", shell(FLOOR), commit, check, "floor.tar.xz")
    ours, theirs = bench.compare(debwright_side(bench, in_root=False), floor, pairs=5)
    work = "a nightly on the host, with every gate; beside cmake --build in a kept tree, install and xz"
    return Result([ratio(work, ours, theirs, 2)], [ours, theirs])
