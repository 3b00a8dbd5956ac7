"""Forwards a job's streams, with the fault that the file `fault` names, and removes that file.

dies:   the job is killed once it has begun its work.
stalls: the job gets no more input from that point, but its output is still forwarded.
orphan: the connection ends at that point, but the job keeps running with both streams open.
"""

import os
import select
import subprocess
import sys
import time

with open("fault") as file:
    fault = file.read().strip()
os.remove("fault")
job = subprocess.Popen(
    sys.argv[1:], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL,
    start_new_session=True,
)
to_job, from_job = job.stdin.fileno(), job.stdout.fileno()
output = b""

while b'"Ready"' not in output:
    for stream in select.select([0, from_job], [], [])[0]:
        data = os.read(stream, 1 << 16)
        if not data:
            sys.exit(1)
        os.write(to_job if stream == 0 else 1, data)
        output += data if stream == from_job else b""

if fault == "dies":
    job.kill()
    sys.exit(255)

if fault == "orphan":
    with open("orphans", "a") as file:
        file.write(f"{job.pid}\n")
    if os.fork():
        sys.exit(255)
    os.setsid()
    null = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(null, stream)

# The test's directory is removed when the test ends, and the job's streams close with this process.
deadline = time.time() + 600
while os.path.exists("config.toml") and time.time() < deadline:
    if select.select([from_job], [], [], 0.2)[0]:
        data = os.read(from_job, 1 << 16)
        if not data:
            break
        os.write(1, data)
