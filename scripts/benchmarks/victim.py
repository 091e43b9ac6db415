"""Runs in a node: gives a trigger its cue, and notes for how long after that it went on working.

Usage: victim.py echo | roles | CUE FAULT ROUND
"""

import os
import socket
import sys
import time
from pathlib import Path

from assertions import Assertion

PEER = ("n2", 7000)
# Longer than any hiccup of the machine, and shorter than the fault.
STALLED_SECONDS = 0.2


def give(cue: str) -> None:
    if cue == "assertion":
        Assertion("Sometimes", "cue").check(True)
        return
    paths = {"output": "/proc/1/fd/1", "file": "/var/log/n/cues.log", "role": "/tmp/roles"}
    with open(paths[cue], "a") as file:
        file.write("n1 cue\n")


def work_until_hit(cue: str, fault: str, number: str) -> None:
    result = os.open(f"/var/log/n/{cue}-{fault}-{number}.seconds", os.O_WRONLY | os.O_CREAT)
    data = os.open("/data/file", os.O_WRONLY | os.O_CREAT)
    peer = socket.socket(type=socket.SOCK_DGRAM)
    peer.connect(PEER)
    peer.settimeout(STALLED_SECONDS)
    Path("/tmp/hit").unlink(missing_ok=True)
    time.sleep(0.7)
    cued = last = time.monotonic()
    give(cue)
    while time.monotonic() - last < STALLED_SECONDS and not os.path.exists("/tmp/hit"):
        last = time.monotonic()
        os.pwrite(result, b"%10.4f" % (last - cued), 0)
        os.pwrite(data, b"x", 0)
        peer.send(b"x")
        peer.recv(1)
        time.sleep(0.001)


if sys.argv[1] == "echo":
    server = socket.socket(type=socket.SOCK_DGRAM)
    server.bind(("", PEER[1]))
    Path("/var/log/n/cues.log").touch()
    while True:
        server.sendto(*server.recvfrom(1))
elif sys.argv[1] == "roles":
    if not os.path.exists("/tmp/roles"):
        os.mkfifo("/tmp/roles")
    while True:
        print("n1 waiting", flush=True)
        print(Path("/tmp/roles").read_text(), end="", flush=True)
else:
    work_until_hit(*sys.argv[1:])
