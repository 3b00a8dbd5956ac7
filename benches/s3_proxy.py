"""Forwards requests to an S3 server on loopback: s3_proxy.py PORT SERVER_PORT.

The proxy logs each request in the file `requests`. If the file `faults` exists, each of its lines,
such as `PUT InRelease lose`, makes one request fail: the first with that method and with that text
in its path. `busy` responds with 503, `hide` responds with 200 and an error in the body, and `lose`
closes the connection after the server has handled the request.

The file `provider` makes the proxy differ from AWS as that provider does: `ceph` refuses a quoted
ETag, `b2` refuses every conditional write, and `gcs` responds in another XML namespace.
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
            fault_method, text, fault = line.split()
            if fault_method == method and text in path:
                lines.remove(line)
                faults.write_text("".join(f"{rest}\n" for rest in lines))
                return fault
    return ""


def provider() -> str:
    file = Path("provider")
    return file.read_text().strip() if file.exists() else ""


class Proxy(BaseHTTPRequestHandler):
    def relay(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = fault_for(self.command, self.path)
        if fault == "busy":
            self.send_error(503)
            return
        if fault == "hide":
            self.send_s3_error(200, "InternalError")
            return
        if provider() == "ceph" and '"' in self.headers.get("If-Match", ""):
            self.send_s3_error(412, "PreconditionFailed")
            return
        if provider() == "b2" and ("If-Match" in self.headers or "If-None-Match" in self.headers):
            self.send_s3_error(501, "NotImplemented")
            return
        server = HTTPConnection("127.0.0.1", int(sys.argv[2]))
        server.request(self.command, self.path, body, dict(self.headers))
        response = server.getresponse()
        content = response.read()
        if provider() == "gcs" and content.startswith(b"<?xml"):
            # Both namespaces have the same length, so Content-Length stays right.
            content = content.replace(b"s3.amazonaws.com/doc/2006-03-01/", b"doc.s3.amazonaws.com/2006-03-01/")
        if fault != "lose":
            self.send_response_only(response.status)
            for name, value in response.getheaders():
                if name.lower() != "transfer-encoding":
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    def send_s3_error(self, status: int, code: str) -> None:
        body = f"<Error><Code>{code}</Code><Message>on purpose</Message></Error>".encode()
        self.send_response_only(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Proxy).serve_forever()
