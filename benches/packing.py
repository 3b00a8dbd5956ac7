"""Packaging a staging tree: compared with debhelper and dpkg-deb, peak memory, and scaling."""

import os
import random
import shutil
from pathlib import Path

import peers
from measure import Bench, Side, Timing, expect, shell
from payloads import PACKAGE_TABLE, payload
from report import MIB, Figure, Result, ratio, under

HUGE = 3 << 30
LEVELS = {"zstd": 3, "xz": 6}
ENTRIES = "dpkg-deb -c {} | awk '$1 !~ /^d/ && $6 !~ /share.(doc|lintian)/ {{ print $6 }}' | sort"


def pack(bench: Bench, stage: Path, settings: str, name: str = "debwright") -> Side:
    bench.write(
        "pack.toml", f'state_dir = "state"\n[project.hsakmt.package]{PACKAGE_TABLE}{settings}'
    )
    argv = [*bench.debwright("pack.toml", "pack --version 6.2.0+1-1 --out out"), str(stage)]
    return Side(name, argv, prepare=lambda: bench.sh("rm -rf out"), output="out/*.deb")


def unsplit(method: str) -> str:
    return f'split = false\ncompression = "{method}:{LEVELS[method]}"\n'


def expect_same_files(bench: Bench, ours: str, theirs: str) -> None:
    listings = [bench.sh(ENTRIES.format(deb)) for deb in (ours, theirs)]
    expect(listings[0] == listings[1] != "", f"{ours} and {theirs} contain different files")


def split(bench: Bench) -> Result:
    source = payload(bench, "S")
    bench.sh(f"mkdir peer; cp -a '{source}' peer/source; cp '{source}/LICENSE' .")
    peers.debian_directory(bench, "peer/source")
    script = "cd peer/source; debian/rules clean; debian/rules binary"
    debhelper = Side("debhelper", shell(script), output="peer/*.deb")
    ours, theirs = bench.compare(pack(bench, source / "stage", ""), debhelper, pairs=7)
    for name in ("libhsakmt1", "libhsakmt-dev"):
        debs = f"out/{name}_*.deb", f"peer/{name}_*.deb"
        expect_same_files(bench, *debs)
        depends = {bench.sh(f"dpkg-deb -f {deb} Depends") for deb in debs}
        expect(len(depends) == 1, f"the Depends of {name} differ: {depends}")
    work = "S: split, Depends, symbols, xz; beside debhelper"
    return Result([ratio(work, ours, theirs, 0.10)], [ours, theirs])


def many_libraries(bench: Bench) -> Result:
    """Packages 100 libraries. Each has debug information, a header and a pkg-config file."""
    names = [f"part{number}x" for number in range(100)]
    directory = "usr/lib/" + bench.sh("cc -print-multiarch").strip()
    for name in names:
        functions = [f"int {name}_{number}(const char *text)" for number in range(20)]
        bodies = (f' {{ return printf("{number} %s", text); }}\n' for number in range(20))
        bench.write(f"{name}.c", "#include <stdio.h>\n" + "".join(map(str.__add__, functions, bodies)))
        bench.write(f"stage/usr/include/{name}.h", ";\n".join([*functions, ""]))
        module = f"Name: {name}\nDescription: A part\nVersion: 6.2.0\nLibs: -l{name}\n"
        bench.write(f"stage/{directory}/pkgconfig/{name}.pc", module)
        bench.sh(f"""cc -g -O2 -shared -fPIC -Wl,-soname,lib{name}.so.1 -o stage/{directory}/lib{name}.so.1 {name}.c
            ln -s lib{name}.so.1 stage/{directory}/lib{name}.so""")
    bench.write("LICENSE", "Copyright 2000 GPU Team\n\nAnyone may use this for any purpose.\n")
    bench.sh("mkdir -p peer/source; cp -a stage LICENSE peer/source")
    peers.debian_directory_of_many(bench, "peer/source", names)
    script = 'cd peer/source; export DEB_BUILD_OPTIONS=parallel=$(nproc); debian/rules clean; debian/rules binary'
    debhelper = Side("debhelper", shell(script), output="peer/*.deb")
    ours, theirs = bench.compare(pack(bench, bench.directory / "stage", ""), debhelper, pairs=3, slow=True)
    made = [sorted(deb.name for deb in bench.directory.glob(f"{side}/*.deb")) for side in ("out", "peer")]
    expect(made[0] == made[1] and len(made[0]) == 201, f"the packages differ: {made}")
    for name in (f"lib{names[0]}1", f"lib{names[0]}1-dbgsym", "libhsakmt-dev"):
        expect_same_files(bench, f"out/{name}_*.deb", f"peer/{name}_*.deb")
    work = "100 small libraries in one tree: strip, split, Depends, symbols, xz; beside debhelper"
    return Result([ratio(work, ours, theirs, 0.10)], [ours, theirs])


def one_package(bench: Bench, name: str, method: str, at_most: float) -> Result:
    source = payload(bench, name)
    bench.sh(f"cp -a '{source}/stage' peer; cp '{source}/LICENSE' .")
    # debwright adds the licence to the package, and Boost's licence is a large file.
    bench.sh("install -D -m 644 LICENSE peer/usr/share/doc/hsakmt/copyright")
    bench.write(
        "peer/DEBIAN/control",
        "Package: hsakmt\nVersion: 6.2.0+1-1\nArchitecture: all\n"
        "Maintainer: GPU Team <gpu@example.com>\nDescription: Thunk library for a GPU\n",
    )
    script = f"""(cd peer; find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)
        dpkg-deb --root-owner-group -Z{method} -z{LEVELS[method]} --build peer peer.deb"""
    dpkg = Side("dpkg-deb", shell(script), lambda: bench.sh("rm -f peer.deb"), output="peer.deb")
    slow = method == "xz"
    ours, theirs = bench.compare(
        pack(bench, source / "stage", unsplit(method)), dpkg, pairs=3 if slow else 11, slow=slow
    )
    expect_same_files(bench, "out/*.deb", "peer.deb")
    work = f"{name} as one package, {method} {LEVELS[method]}; beside dpkg-deb and md5sum"
    figures = [ratio(work, ours, theirs, at_most)]
    if slow and ours.size and theirs.size:
        larger = 100 * (ours.size / theirs.size - 1)
        figures.append(Figure("its size", f"{larger:+.2f}%", "+1%", larger <= 1))
    return Result(figures, [ours, theirs])


def memory(bench: Bench, method: str, limit: int) -> Result:
    stage = bench.directory / "stage"
    if method == "zstd":
        source = payload(bench, "L") / "stage"
        size = sum(path.lstat().st_size for path in source.rglob("*"))
        for number in range(-(-HUGE // size)):
            shutil.copytree(source, stage / f"opt/gpu-{number}", symlinks=True)
    else:
        # Real code would take a quarter of an hour. Random data fills every buffer of xz.
        (stage / "opt").mkdir(parents=True)
        (stage / "opt/noise").write_bytes(random.Random(0).randbytes(128 * MIB))
        with (stage / "opt/zeros").open("wb") as zeros:
            zeros.truncate(HUGE - 128 * MIB)
    side = pack(bench, stage, unsplit(method))
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    wall, cpu, peak = bench.time_with_peak(Side(side.name, ["taskset", "-c", cores, *side.argv]))
    work = f"peak memory for 3 GiB, {method} {LEVELS[method]}, two threads"
    timing = Timing(side.name, [wall], [cpu], peak, bench.size(side))
    return Result([under(work, peak / MIB, limit, " MiB")], [timing])


def more_files(bench: Bench) -> Result:
    sides = []
    rng = random.Random(0)
    for count in (140_000, 14_000):
        for number in range(count):
            path = f"stage-{count}/usr/include/gpu/part{number // 50}/header{number}.h"
            bench.write(path, f"#define GPU_{number} 0x{rng.randbytes(8).hex()}\n" * 20)
        sides.append(
            pack(bench, bench.directory / f"stage-{count}", unsplit("zstd"), f"{count:,} files")
        )
    without_sizes = (Side(side.name, side.argv, side.prepare) for side in sides)
    large, small = bench.compare(*without_sizes, pairs=5)
    return Result([ratio("packing 140,000 files; beside 14,000", large, small, 10)], [large, small])
