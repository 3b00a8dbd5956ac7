"""Passes requests on to an S3 server on loopback: s3_proxy.py PORT SERVER_PORT.

It notes each in the file `requests`. If the file `faults` is there, each of its lines, such as
`PUT InRelease lose`, spoils the first request with that method and that text in its path: `busy`
answers 503, and `lose` hangs up once the server has done it.
"""

import sys
import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

LOCK = threading.Lock()


def fault_for(method: str, path: str) -> str:
    with LOCK:
        with open("requests", "a") as log:
            log.write(f"{method} {path.split('?')[0]}{' part' if 'partNumber=' in path else ''}\n")
        faults = Path("faults")
        lines = faults.read_text().splitlines() if faults.exists() else []
        for line in lines:
            its_method, text, fault = line.split()
            if its_method == method and text in path:
                lines.remove(line)
                faults.write_text("".join(f"{rest}\n" for rest in lines))
                return fault
    return ""


class Proxy(BaseHTTPRequestHandler):
    def relay(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = fault_for(self.command, self.path)
        if fault == "busy":
            self.send_error(503)
            return
        server = HTTPConnection("127.0.0.1", int(sys.argv[2]))
        server.request(self.command, self.path, body, dict(self.headers))
        answer = server.getresponse()
        content = answer.read()
        if fault != "lose":
            self.send_response_only(answer.status)
            for name, value in answer.getheaders():
                if name.lower() != "transfer-encoding":
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Proxy).serve_forever()
