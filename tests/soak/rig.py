"""The fixtures of the soak test: a tiny library's remote, a flaky webhook and the daemon."""

import json
import os
import random
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

KEEP = 5
TIMEOUT_SECONDS = 600

CONFIG = """
state_dir = "state"

[project.tiny]
source = { url = "remote.git", branch = "main" }
version = { file = "version.h", macro = "TINY_BUILD", base = "1.0.0" }
build.run = [
    'install -D libtiny.so.1.0.0 "$DESTDIR$LIBDIR/libtiny.so.1.0.0"',
    'install -D -m 644 tiny.h "$DESTDIR$PREFIX/include/tiny.h"',
]
package.maintainer = "Tiny Team <tiny@example.com>"
package.description = "tiny library\\nIt is released over and over."

[apt]
keep = KEEP
grace = "1s"

[[webhook]]
name = "flaky"
url = "http://127.0.0.1:PORT/"
"""


class Webhook(HTTPServer):
    """A webhook endpoint that refuses some requests, and records each event that it accepts."""

    def __init__(self, seed: int) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.random = random.Random(seed)
        self.answers: Counter[str] = Counter()
        self.refusals: Counter[str] = Counter()
        self.events: dict[str, tuple[str, int]] = {}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def choose_answer(self, event: str) -> str:
        answer = self.random.choices(["204", "429", "500", "hang up"], [94, 5, 0.5, 0.5])[0]
        # More refusals of one event would only make the test wait through minutes of back-off.
        if self.refusals[event] == 2:
            answer = "204"
        self.refusals[event] += answer != "204"
        self.answers[answer] += 1
        return answer


class Handler(BaseHTTPRequestHandler):
    server: Webhook

    def do_POST(self) -> None:
        length = int(self.headers["content-length"])
        body = self.rfile.read(length)
        if len(body) < length:
            return
        event = self.headers["webhook-id"]
        answer = self.server.choose_answer(event)
        if answer == "hang up":
            return
        if answer == "204":
            sent = json.loads(body)
            self.server.events[event] = (sent["type"], sent["data"]["run"])
        self.send_response(int(answer))
        if answer == "429":
            self.send_header("retry-after", "0")
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        pass


class Rig:
    """A directory with a config, a git remote and a running daemon."""

    def __init__(self, program: Path, directory: Path, port: int) -> None:
        self.program = program
        self.directory = directory
        self.state = directory / "state"
        self.env = {"PATH": os.environ["PATH"], "HOME": str(directory), "TMPDIR": f"{directory}/tmp"}
        (directory / "tmp").mkdir()
        config = CONFIG.replace("KEEP", str(KEEP)).replace("PORT", str(port))
        (directory / "config.toml").write_text(config)
        self.run("git", "init", "-q", "--bare", "-b", "main", "remote.git")
        self.git("config", "gc.autoDetach", "false")
        (directory / "tiny.c").write_text("int tiny(void) { return 1; }\n")
        self.run("cc", "-g", "-fPIC", "-shared", "-Wl,-soname,libtiny.so.1", "-o", "so", "tiny.c")
        self.commits = 0
        self.commit(
            {
                "libtiny.so.1.0.0": (directory / "so").read_bytes(),
                "tiny.h": b"int tiny(void);\n",
                "version.h": b"#define TINY_BUILD 0\n",
                "LICENSE": b"Copyright Tiny Team. Use it as you like.\n",
            }
        )
        self.start_daemon()

    def run(self, *argv: str | Path, stdin: bytes = b"") -> str:
        finished = subprocess.run(
            argv,
            input=stdin,
            cwd=self.directory,
            env=self.env,
            stdout=subprocess.PIPE,
            timeout=TIMEOUT_SECONDS,
            check=True,
        )
        return finished.stdout.decode()

    def git(self, *argv: str, stdin: bytes = b"") -> str:
        return self.run("git", "-C", "remote.git", *argv, stdin=stdin)

    def commit(self, files: dict[str, bytes]) -> None:
        def data(content: bytes) -> bytes:
            return b"data %d\n%s\n" % (len(content), content)

        stream = b"commit refs/heads/main\ncommitter Developer <dev@example.com> now\n"
        stream += data(b"TINY-%d - Change the library" % self.commits)
        stream += b"from refs/heads/main^0\n" if self.commits else b""
        for name, content in files.items():
            stream += b"M 644 inline %s\n%s" % (name.encode(), data(content))
        self.git("fast-import", "--quiet", "--date-format=now", stdin=stream)
        self.commits += 1

    def start_daemon(self) -> None:
        """Returns once the daemon listens. Before that, a command would do the work itself."""
        with (self.directory / "daemon.log").open("ab") as log:
            self.daemon = subprocess.Popen(
                [self.program, "daemon"], cwd=self.directory, env=self.env, stdout=log, stderr=log
            )
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while self.daemon.poll() is None and time.monotonic() < deadline:
            with socket.socket(socket.AF_UNIX) as probe:
                if probe.connect_ex(str(self.state / "daemon.sock")) == 0:
                    # A child that the killed daemon had just forked may still hold the old socket.
                    peer = probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
                    if int.from_bytes(peer[:4], sys.byteorder) == self.daemon.pid:
                        return
            time.sleep(0.01)
        self.daemon.kill()
        sys.exit(f"the daemon did not start; see {log.name}")

    def start_release(self) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(
            [self.program, "--json", "release"],
            cwd=self.directory,
            env=self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
