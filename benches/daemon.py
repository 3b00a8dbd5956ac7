"""What the daemon costs while it waits, and how quickly it serves pages."""

import subprocess
import sys
import time
from pathlib import Path

import projects
import servers
from measure import Bench, expect
from report import Figure, Result, under

PROJECTS = 100
WINDOW = 30


def cpu_seconds(process: Path) -> float:
    """Returns the CPU time of all threads. `stat` would count only whole ticks."""
    return sum(int(file.read_text().split()[0]) for file in process.glob("task/*/schedstat")) / 1e9


def measure_idle(pid: int, work: str) -> list[Figure]:
    time.sleep(2)
    process = Path(f"/proc/{pid}")
    before = cpu_seconds(process)
    time.sleep(WINDOW)
    share = 100 * (cpu_seconds(process) - before) / WINDOW
    resident = int((process / "status").read_text().partition("VmRSS:")[2].split()[0]) / 1024
    return [
        under(f"{work}: resident memory", resident, 20, " MiB"),
        under("its share of a core", share, 0.1, "%"),
    ]


def idle(bench: Bench) -> Result:
    projects.create(bench, "library")
    # The schedules are half a day away, so that no scheduled run starts during the measurement.
    hour = (time.gmtime().tm_hour + 12) % 24
    config = 'state_dir = "state"\n[http]\nlisten = "127.0.0.1:0"\n'
    for number in range(PROJECTS):
        config += f'[project.gpu{number}]\nschedule = "{number % 60} {hour} * * *"'
        config += projects.project(f"gpu{number}", "library")
    bench.write("config.toml", config)
    with servers.daemon(bench) as pid:
        bench.sh('"$DEBWRIGHT" status')
        figures = measure_idle(pid, f"the idle daemon with {PROJECTS} projects")
        bench.sh(f'seq -f gpu%g 0 {PROJECTS - 1} | xargs -n 1 "$DEBWRIGHT" release')
        figures += measure_idle(pid, "the same after a release of each")
    return Result(figures, [])


def web(bench: Bench) -> Result:
    argv = [sys.executable, "-B", str(Path(__file__).with_name("web.py")), bench.program]
    finished = subprocess.run(argv, env=bench.env, capture_output=True, text=True, check=False)
    expect(not finished.stderr, finished.stderr)
    work = "the pages, find and diff with 10,000 releases and a 200 MB log"
    figure = Figure(work, "see below", "50 and 100 ms, flat memory", finished.returncode == 0)
    return Result([figure], [], finished.stdout)
