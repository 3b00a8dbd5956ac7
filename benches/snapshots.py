"""Freezing and exporting a channel of 2,000 packages, compared with aptly and reprepro."""

import json

import peers
from measure import Bench, Side, expect, shell
from publishing import Packages
from report import Result, ratio

COUNT = 2000


def side(packages: Packages, name: str, command: str, undo: str, suite: str) -> Side:
    """Returns a side whose command writes the directory `suite`. `undo` runs before each run."""
    bench = packages.bench

    def check(_: str) -> None:
        found = bench.sh(f"""cd {suite}; grep -q SIGNATURE InRelease
            grep -c '^Package: libgpu' main/binary-{packages.architecture}/Packages""")
        expect(int(found) == COUNT, f"{name} did not write every package")

    return Side(name, shell(command), lambda: bench.sh(f"[ ! -e {suite} ] || {{ {undo}; }}"), check)


def snapshot_and_export(bench: Bench) -> Result:
    packages = Packages(bench, COUNT)
    with peers.signing_key(bench):
        peers.reprepro_repository(bench, packages.directory)
        peers.aptly_repository(bench, packages.directory)
        aptly_config = json.loads((bench.directory / ".aptly.conf").read_text())
        endpoint = {"rootDir": str(bench.directory / "aptly-export"), "linkMethod": "copy"}
        aptly_config["FileSystemPublishEndpoints"] = {"export": endpoint}
        bench.write(".aptly.conf", json.dumps(aptly_config))
        bench.write("config.toml", 'state_dir = "state"\n')
        bench.sh(f'"$DEBWRIGHT" repo add {packages.directory}/*.deb')

        publish = f"aptly publish snapshot {peers.APTLY_PUBLISH} -distribution=frozen frozen"
        ours, aptly, reprepro = bench.compare(
            side(
                packages,
                "debwright snapshot",
                '"$DEBWRIGHT" repo snapshot frozen --channel nightly',
                '"$DEBWRIGHT" repo snapshot frozen --delete',
                "state/apt/dists/frozen",
            ),
            side(
                packages,
                "aptly snapshot",
                f"aptly snapshot create frozen from repo nightly; {publish}",
                "aptly publish drop frozen; aptly snapshot drop frozen",
                "aptly/public/dists/frozen",
            ),
            side(
                packages,
                "reprepro snapshot",
                "reprepro -b reprepro gensnapshot nightly frozen",
                "reprepro -b reprepro unreferencesnapshot nightly frozen; "
                "rm -r reprepro/dists/nightly/snapshots",
                "reprepro/dists/nightly/snapshots/frozen",
            ),
            pairs=9,
        )
        our_export, aptly_export = bench.compare(
            side(
                packages,
                "debwright export",
                '"$DEBWRIGHT" repo export --channel frozen --out export',
                "rm -r export",
                "export/dists/frozen",
            ),
            side(
                packages,
                "aptly export",
                f"{publish} filesystem:export:",
                "aptly publish drop frozen filesystem:export:; rm -r aptly-export",
                "aptly-export/dists/frozen",
            ),
            pairs=5,
        )
    figures = [
        ratio("a snapshot of 2,000 packages; beside aptly", ours, aptly, 0.5),
        ratio("the same; beside reprepro", ours, reprepro, 0.5),
        ratio("an export of 2,000 packages; beside aptly", our_export, aptly_export, 0.5),
    ]
    return Result(figures, [ours, aptly, reprepro, our_export, aptly_export])
