"""Passes requests on to an S3 server on loopback: s3_proxy.py PORT SERVER_PORT.

It notes each in the file `requests`. If the file `faults` is there, each of its lines, such as
`PUT InRelease lose`, spoils the first request with that method and that text in its path: `busy`
answers 503, `hide` answers 200 with an error in the body, and `lose` hangs up once the server has
done it.

The file `provider` makes it differ from AWS as that provider does: `ceph` refuses a quoted ETag,
`b2` refuses every conditional write, and `gcs` answers in another XML namespace.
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
            self.answer_error(200, "InternalError")
            return
        if provider() == "ceph" and '"' in self.headers.get("If-Match", ""):
            self.answer_error(412, "PreconditionFailed")
            return
        if provider() == "b2" and ("If-Match" in self.headers or "If-None-Match" in self.headers):
            self.answer_error(501, "NotImplemented")
            return
        server = HTTPConnection("127.0.0.1", int(sys.argv[2]))
        server.request(self.command, self.path, body, dict(self.headers))
        answer = server.getresponse()
        content = answer.read()
        if provider() == "gcs" and content.startswith(b"<?xml"):
            # Both addresses have the same length, so Content-Length stays right.
            content = content.replace(b"s3.amazonaws.com/doc/2006-03-01/", b"doc.s3.amazonaws.com/2006-03-01/")
        if fault != "lose":
            self.send_response_only(answer.status)
            for name, value in answer.getheaders():
                if name.lower() != "transfer-encoding":
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    def answer_error(self, status: int, code: str) -> None:
        body = f"<Error><Code>{code}</Code><Message>on purpose</Message></Error>".encode()
        self.send_response_only(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Proxy).serve_forever()
