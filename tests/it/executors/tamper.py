"""Forwards a job's output, with the change that the first argument names."""

import json
import struct
import sys

change = sys.argv[1]
source, sink = sys.stdin.buffer, sys.stdout.buffer


def send(kind, body):
    sink.write(kind + struct.pack(">I", len(body)) + body)
    sink.flush()


def tamper_with(message):
    done = message.get("Done", {})
    package = done.get("Packaged", {}).get("packages", [{}])[0]
    if package and change == "name":
        package["name"] = "../../../keys/planted"
    elif package and change == "hash":
        package["sha256"] = "0" * 64
    elif package and change == "size":
        package["size"] -= 1
    elif package and change == "content":
        package["path"] = package["path"].replace(package["name"], "libc6")
        package["name"] = "libc6"
    elif "Verdict" in done and change == "verdict":
        done["Verdict"]["checks"] = []
    elif "Built" in done and change == "request":
        return {"Ask": {"Files": [{"sha256": "../../keys/signing", "size": 1}]}}
    elif "Built" in done and change == "description":
        return {"Ask": {"StoreAbiDescription": ["0" * 64 + "-" + "0" * 32, "00"]}}
    elif "Built" in done and change == "endless":
        sink.write(b"M\xff\xff\xff\xff")
        while True:
            sink.write(bytes(1 << 16))
    return message


sink.write(source.readline() + source.readline())
while head := source.read(5):
    kind, body = head[:1], source.read(struct.unpack(">I", head[1:])[0])
    if kind == b"P" and change == "cut":
        break
    if body.startswith(b"{") and kind == b"M":
        body = json.dumps(tamper_with(json.loads(body))).encode()
    send(kind, body)
