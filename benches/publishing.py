"""Adding a package to a signed repository: compared with reprepro and aptly, and scaling."""

import io
import itertools
import random
import tarfile
from pathlib import Path

import peers
from measure import Bench, Side, expect, shell
from report import Result, ratio

WORDS = [random.Random(n).randbytes(4).hex()[: 3 + n % 6] for n in range(2000)]


def tar(name: str, content: bytes) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", format=tarfile.GNU_FORMAT) as archive:
        entry = tarfile.TarInfo(name)
        entry.size = len(content)
        archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def write_package(path: Path, number: int, architecture: str) -> None:
    """Writes a small package whose index entry is about as long as a typical entry in Debian."""
    rng = random.Random(number)
    depends = ", ".join(f"lib{word} (>= 1.{number % 40})" for word in rng.sample(WORDS, 5))
    description = "\n ".join(" ".join(rng.sample(WORDS, 10)) for _ in range(5))
    control = (
        f"Package: libgpu{number}\nVersion: 1.{number}-1\nArchitecture: {architecture}\n"
        "Maintainer: GPU Team <gpu@example.com>\nInstalled-Size: 4\nSection: libs\n"
        f"Priority: optional\nDepends: {depends}\nDescription: {description}\n"
    )
    members = {
        "debian-binary": b"2.0\n",
        "control.tar.gz": tar("./control", control.encode()),
        "data.tar.gz": tar(f"./libgpu{number}", rng.randbytes(2048)),
    }
    with path.open("wb") as deb:
        deb.write(b"!<arch>\n")
        for name, content in members.items():
            deb.write(f"{name:16}{0:<12}{0:<6}{0:<6}{100644:<8}{len(content):<10}`\n".encode())
            deb.write(content + b"\n" * (len(content) % 2))


class Packages:
    """A directory of packages to start from, and commands that each add one more."""

    def __init__(self, bench: Bench, count: int) -> None:
        self.bench = bench
        self.count = count
        self.directory = f"debs-{count}"
        self.architecture = bench.sh("dpkg --print-architecture").strip()
        (bench.directory / self.directory).mkdir()
        for number in range(count):
            write_package(bench.directory / self.directory / f"{number}.deb", number, self.architecture)

    def side(self, name: str, argv: list[str], repository: str) -> Side:
        """Returns a side in which `argv` adds `new.deb` to the directory `repository`."""
        bench = self.bench
        numbers = itertools.count(self.count)
        listed = itertools.count(self.count + 1)

        def prepare() -> None:
            write_package(bench.directory / "new.deb", next(numbers), self.architecture)

        def check(_: str) -> None:
            index = f"main/binary-{self.architecture}/Packages"
            found = bench.sh(f"""cd {repository}/dists/nightly; grep -c '^Package: libgpu' {index}
                grep -q "$(sha256sum <{index} | cut -c-64)" InRelease; grep -q SIGNATURE InRelease""")
            expect(int(found) == next(listed), f"{name} did not publish the package")

        return Side(name, argv, prepare, check)

    def at_once(self) -> Side:
        """Returns a side that adds all packages to a new repository."""
        self.bench.write("import.toml", 'state_dir = "import"\n')
        script = f'"$DEBWRIGHT" -c import.toml repo add {self.directory}/*.deb'
        return Side(f"{self.count:,} at once", shell(script), lambda: self.bench.sh("rm -rf import"))

    def debwright_side(self, name: str, tables: str = "") -> Side:
        config = f"apt-{self.count}.toml"
        state = f"state-{self.count}"
        self.bench.write(config, f'state_dir = "{state}"\n{tables}')
        self.bench.sh(f'"$DEBWRIGHT" -c {config} repo add {self.directory}/*.deb')
        return self.side(name, self.bench.debwright(config, "repo add new.deb"), f"{state}/apt")


def add(bench: Bench) -> Result:
    packages = Packages(bench, 2000)
    with peers.signing_key(bench):
        peers.reprepro_repository(bench, packages.directory)
        peers.aptly_repository(bench, packages.directory)
        include = ["reprepro", "-b", "reprepro", "includedeb", "nightly", "new.deb"]
        ours, reprepro, aptly = bench.compare(
            packages.debwright_side("debwright"),
            packages.side("reprepro", include, "reprepro"),
            packages.side("aptly", shell(peers.aptly_add("new.deb")), "aptly/public"),
            pairs=15,
        )
    figures = [
        ratio("add one package to 2,000 and sign; beside reprepro", ours, reprepro, 0.5),
        ratio("the same; beside aptly", ours, aptly, 0.15),
    ]
    return Result(figures, [ours, reprepro, aptly])


def more_packages(bench: Bench) -> Result:
    sets = [Packages(bench, count) for count in (20_000, 2000)]
    many, few = bench.compare(*(packages.at_once() for packages in sets), pairs=3, slow=True)
    sides = [packages.debwright_side(f"{packages.count:,} packages") for packages in sets]
    large, small = bench.compare(*sides, pairs=9)
    figures = [
        ratio("adding one package to 20,000; beside 2,000", large, small, 10),
        ratio("adding 20,000 packages in one call; beside 2,000", many, few, 10),
    ]
    return Result(figures, [large, small, many, few])
