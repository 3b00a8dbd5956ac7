"""Promoting a whole stack, on the command line and through the daemon's preview."""

import json

import projects
import servers
from measure import Bench, Side, expect, shell
from report import Result, ratio

SECRET = "dummy-secret-of-the-benchmark"
PROMOTE = "promote --all --from nightly --to stable"


def create_chain(bench: Bench, length: int) -> str:
    """Releases a chain of libraries twice, with the first releases in stable. Returns its config."""
    config = f"chain{length}.toml"
    tables = f'state_dir = "chain{length}.state"\n'
    dependency = None
    for number in range(length):
        name = f"chain{length}link{number}x"
        project = projects.small_library(bench, name).replace("cc -shared", "cc -g -shared")
        if dependency:
            link = f"-Wl,--no-as-needed -l:lib{dependency}x.so.1"
            project = project.replace(" lib.c", f" lib.c {link}")
        tables += f"[project.{name}]\nneeds = {[dependency] if dependency else []}{project}\n"
        dependency = name
    bench.write(config, tables)
    commands = ["release --all", PROMOTE, "release --all --force"]
    bench.sh("\n".join(f'"$DEBWRIGHT" -c {config} {command}' for command in commands))
    bench.sh(f"cp -a chain{length}.state chain{length}.saved")
    return config


def restore(bench: Bench, length: int) -> None:
    bench.sh(f"rm -rf chain{length}.state; cp -a chain{length}.saved chain{length}.state")


def command_side(bench: Bench, length: int) -> Side:
    def check(out: str) -> None:
        outcomes = [run["outcome"] for run in json.loads(out)["runs"]]
        expect(outcomes == ["promoted"] * length, f"not {length} promotions: {outcomes}")

    argv = bench.debwright(create_chain(bench, length), PROMOTE)
    return Side(f"{length} projects", argv, lambda: restore(bench, length), check)


def preview_side(length: int, port: int) -> Side:
    def check(out: str) -> None:
        expect(len(json.loads(out)["moves"]) == length, f"not {length} promotions: {out}")

    action = json.dumps({"action": "promote_all", "from": "nightly", "to": "stable"})
    url = f"http://127.0.0.1:{port}/api/v1/actions/preview"
    request = f"curl -fsS --noproxy '*' -H 'Authorization: Bearer {SECRET}' -d '{action}' {url}"
    return Side(f"a preview of {length}", shell(request), check=check)


def more_projects(bench: Bench) -> Result:
    lengths = (30, 3)
    commands = bench.compare(*(command_side(bench, length) for length in lengths), pairs=5)
    previews = []
    for length in lengths:
        restore(bench, length)
        port = servers.free_port()
        config = f"chain{length}.toml"
        http = f'[http]\nlisten = "127.0.0.1:{port}"\noperators.bench = "{SECRET}"\n'
        bench.write(config, (bench.directory / config).read_text() + http)
        is_ready = f"curl -fs --noproxy '*' http://127.0.0.1:{port}/healthz"
        with servers.running(bench, "daemon", f'"$DEBWRIGHT" -c {config} daemon', is_ready):
            previews += bench.compare(preview_side(length, port), pairs=5)
    figures = [
        ratio("promoting a chain of 30 projects; beside 3", commands[0], commands[1], 10),
        ratio("the preview of that promotion", previews[0], previews[1], 10),
    ]
    return Result(figures, commands + previews)
