"""Whole releases: compared with a script, with and without the gates, and with no change."""

import json
import sqlite3
import statistics
from contextlib import closing

import peers
import projects
from measure import CACHE, Bench, Side, expect, shell
from projects import MACRO, NO_GATES, outcome, passed_checks
from report import Result, ratio, under

SCRIPT = f"""
cd script/clone
git pull -q --ff-only --tags
old=$(sed -n 's/^#define {MACRO} //p' versions.hpp); new=$((old + 1))
sed -i "s/{MACRO} $old/{MACRO} $new/" versions.hpp
sed -i "1i hsakmt (6.2.0+$new-1) nightly; urgency=medium\\n\\n  * Release.\\n\\n\
 -- GPU Team <gpu@example.com>  $(date -R)\\n" debian/changelog
git commit -qam "Change the build number from $old to $new"
git push -q
debian/rules clean
debian/rules binary
{peers.aptly_add("../*+$new-1_*.deb")}
git tag -am "hsakmt 6.2.0+$new-1" "hsakmt/6.2.0+$new"
git push -q origin "hsakmt/6.2.0+$new"
"""


def release_side(bench: Bench, name: str, settings: str, gates: tuple[str, ...] = ()) -> Side:
    """Releases one new commit each time, after a first release to compare and upgrade from."""
    directory = name.replace(" ", "-")
    projects.create(bench, directory)
    config = projects.configure(bench, directory, settings)
    if "root" in settings and not (CACHE / "root").exists():
        bench.sh(f'"$DEBWRIGHT" -c {config} root create')
    bench.sh(f'"$DEBWRIGHT" -c {config} release')

    def check(out: str) -> None:
        outcome("released")(out)
        passed = passed_checks(json.loads(out))
        expect(passed >= set(gates), f"of {gates}, only {passed} ran")

    argv = bench.debwright(config, "release")
    return Side(name, argv, lambda: projects.commit(bench, directory, 1), check)


def release(bench: Bench) -> Result:
    projects.create(bench, "script", lambda directory: peers.debian_directory(bench, directory))
    bench.sh("git clone -q script.git script/clone")

    def check(_: str) -> None:
        bench.sh("""version=$(git -C script.git describe --exact-match main | cut -d/ -f2)
            grep -qx "Version: $version-1" aptly/public/dists/nightly/main/*/Packages""")

    script = Side("script", shell(SCRIPT), lambda: projects.commit(bench, "script", 1), check)
    with peers.signing_key(bench):
        peers.aptly_repository(bench)
        ours, theirs = bench.compare(release_side(bench, "debwright", NO_GATES), script, pairs=7)
    work = "a release of S without compiling and gates; beside git, sed, debhelper and aptly"
    return Result([ratio(work, ours, theirs, 0.15)], [ours, theirs])


def suite_and_mirror(bench: Bench) -> tuple[str, str]:
    """Returns the host's suite, and the apt source line for that suite on the host's mirror."""
    suite = bench.sh('. /etc/os-release; echo "$VERSION_CODENAME"').strip()
    mirrors = bench.sh(f"apt-get indextargets --format '$(REPO_URI)' 'Release: {suite}'").split()
    expect(bool(mirrors), f"apt has no source for {suite}; run apt-get update")
    return suite, f"deb {mirrors[0]} {suite} main"


def suite_and_sources(bench: Bench) -> str:
    suite, mirror = suite_and_mirror(bench)
    return f'suite = "{suite}"\nsources = ["{mirror}"]\n'


def root_table(bench: Bench) -> str:
    return f"""[project.hsakmt.root]
{suite_and_sources(bench)}packages = ["libdrm2", "libdrm-amdgpu1", "libnuma1"]
path = "{CACHE / "root"}"
"""


def gates(bench: Bench, with_root: bool) -> Result:
    root = root_table(bench) if with_root else ""
    checks = ("symbols", "depends", "files", "load")
    in_root = ("install", "upgrade", "purge") if with_root else ()
    on, off = bench.compare(
        release_side(bench, "gates on", root, checks + in_root),
        release_side(bench, "gates off", root + NO_GATES),
        pairs=7,
    )
    added = statistics.median(a - b for a, b in zip(on.walls, off.walls, strict=True))
    work = f"what the gates add to a release of S, {'with' if with_root else 'without'} a root"
    return Result([under(work, added, 3, " s")], [on, off])


def in_distributions(bench: Bench, name: str, count: int, executor: str = "") -> Side:
    """Releases for distributions that differ only in name, one job at a time.

    The build only copies files. `executor` contains the keys of an executor's table.
    """
    names = ["first1", "second2"][:count]
    gates = {"symbols", "install", "develop", "upgrade", "purge"}
    projects.create(bench, name)
    tables = "".join(
        f"[distribution.{distribution}]\n{suite_and_sources(bench)}" for distribution in names
    )
    keys = f"distributions = {names}"
    if executor:
        tables += f"[executor.far]\n{executor}"
        keys += '\nexecutor = "far"'
    project = projects.project("hsakmt", name).replace(
        "run = ", 'packages = ["cmake", "libdrm-dev", "libnuma-dev"]\nrun = '
    )
    bench.write(
        f"{name}.toml",
        f'state_dir = "{name}.state"\nparallel_builds = 1\n{tables}[project.hsakmt]\n{keys}{project}',
    )
    bench.sh(f'for call in "root create" release; do "$DEBWRIGHT" -c {name}.toml $call; done')

    def check(out: str) -> None:
        outcome("released")(out)
        for job in json.loads(out)["targets"]:
            ran = {gate["name"] for gate in job["checks"] if gate["status"] != "skipped"}
            expect(ran >= gates, f"of {gates}, only {ran} ran")
            expect(bool(job.get("node")) == bool(executor), f"the job ran on {job.get('node')}")

    argv = bench.debwright(f"{name}.toml", "release")
    return Side(name, argv, lambda: projects.commit(bench, name, 1), check)


def target(bench: Bench) -> Result:
    sides = [in_distributions(bench, f"targets-{count}", count) for count in (2, 1)]
    two, one = bench.compare(*sides, pairs=7)
    added = statistics.median(a - b for a, b in zip(two.walls, one.walls, strict=True))
    return Result([under("what one more target adds to a release of S", added, 5, " s")], [two, one])


def unchanged_release(bench: Bench, name: str, history: int, branch: bool = True) -> Side:
    """Releases with no change, after enough such runs that each further run prunes an old run."""
    projects.create(bench, name)
    projects.commit(bench, name, history, old_job=True)
    bench.sh(f"git -C {name}.git gc -q")
    config = projects.configure(bench, name, NO_GATES)
    if not branch:
        bench.sh(f"sed -i /^branch/d {config}")
    bench.sh(f'for night in $(seq 32); do "$DEBWRIGHT" -c {config} release; done')
    return Side(name, bench.debwright(config, "release"), check=outcome("unchanged"))


def night(bench: Bench) -> Result:
    sides = [
        unchanged_release(bench, "debwright", 13_000),
        unchanged_release(bench, "debwright-no-branch", 13_000, branch=False),
    ]
    bench.sh("git clone -q --no-local debwright.git clone")
    fetch = Side("git fetch", ["git", "-C", "clone", "fetch"])
    listing, fetching, theirs = bench.compare(*sides, fetch, pairs=101)
    figures = [
        ratio("a night with no change, on 13,000 commits; beside git fetch", listing, theirs, 2),
        ratio("the same with no `branch` in the config, so that we fetch", fetching, theirs, 2),
    ]
    return Result(figures, [listing, fetching, theirs])


def stack(bench: Bench) -> Result:
    """The projects form a chain, so that no two of them are probed in parallel."""
    count = 50

    def tables(name: str, needs: list[str]) -> str:
        project = projects.small_library(bench, name)
        return f"[project.{name}]\nneeds = {needs}{project}{NO_GATES.replace('hsakmt', name)}\n"

    chain = [
        tables(f"link{number}", [f"link{number - 1}"] if number else []) for number in range(count)
    ]
    bench.write("stack.toml", 'state_dir = "stack.state"\n' + "".join(chain))
    bench.write("single.toml", 'state_dir = "single.state"\n' + tables("single", []))
    bench.sh("""for night in $(seq 32); do
        "$DEBWRIGHT" -c stack.toml release --all; "$DEBWRIGHT" -c single.toml release; done""")

    def check(out: str) -> None:
        outcomes = [run["outcome"] for run in json.loads(out)["runs"]]
        expect(outcomes == ["unchanged"] * count, f"not {count} unchanged runs: {outcomes}")

    batch = Side("release --all", bench.debwright("stack.toml", "release --all"), check=check)
    loop = f'for night in $(seq {count}); do "$DEBWRIGHT" -c single.toml release; done'
    ours, singles = bench.compare(batch, Side(f"{count} single nights", shell(loop)), pairs=15)
    work = f"a night with no change for a stack of {count}; beside {count} single ones"
    return Result([ratio(work, ours, singles, 1.2)], [ours, singles])


def more_commits(bench: Bench) -> Result:
    def side(count: int) -> Side:
        base = release_side(bench, f"{count} commits", NO_GATES)
        name = f"{count:,} commits"
        return Side(
            name, base.argv, lambda: projects.commit(bench, f"{count}-commits", count), base.check
        )

    large, small = bench.compare(side(2000), side(200), pairs=5)
    return Result([ratio("releasing 2,000 commits; beside 200", large, small, 10)], [large, small])


def more_runs(bench: Bench) -> Result:
    def side(count: int) -> Side:
        name = f"runs-{count}"
        unchanged_release(bench, name, 10)
        with closing(sqlite3.connect(bench.directory / f"{name}.state/journal.sqlite")) as db, db:
            copy = """INSERT INTO runs (project, kind, outcome, open, pruned, report)
                SELECT project, kind, outcome, open, pruned, report FROM runs WHERE id = 2"""
            db.executemany(copy, [()] * count)
        script = f'for call in release status history; do "$DEBWRIGHT" -c {name}.toml $call; done'
        return Side(f"{count:,} runs", shell(script))

    large, small = bench.compare(side(100_000), side(10_000), pairs=15)
    work = "a quiet night, status and history with 100,000 runs in the journal; beside 10,000"
    return Result([ratio(work, large, small, 10)], [large, small])
