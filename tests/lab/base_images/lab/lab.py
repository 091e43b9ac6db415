"""A node that echoes datagrams, and the ways to see what a fault does to it from inside."""

import os
import signal
import socket
import sys
import time
from pathlib import Path

PORT = 7000
PATTERN = b"".join(bytes([chunk]) * 16 for chunk in range(6))


def note(event):
    with open("/data/history", "a") as history:
        history.write(event + " ")


def serve():
    signal.signal(signal.SIGTERM, lambda *_: (note("stopped"), sys.exit(0)))
    server = socket.socket(type=socket.SOCK_DGRAM)
    server.bind(("", PORT))
    note("started")
    print("serving", flush=True)
    heard = set()
    while True:
        data, sender = server.recvfrom(2000)
        heard.add(data)
        answers = {b"time": time.time(), b"heard": b"whisper" in heard}
        server.sendto(str(answers[data]).encode() if data in answers else data, sender)


def ask(peer, messages, patience):
    """The answers that come in time, each with how long it took."""
    client = socket.socket(type=socket.SOCK_DGRAM)
    start, answers = time.monotonic(), []
    try:
        address = (socket.gethostbyname(peer), PORT)
        for message in messages:
            client.sendto(message, address)
        while len(answers) < len(messages):
            client.settimeout(max(start + patience - time.monotonic(), 0.001))
            answers.append((client.recv(2000), time.monotonic() - start))
    except OSError:
        pass
    return answers


def reach(*peers):
    return [peer for peer in peers if ask(peer, [b"whisper"], 1)]


def heard(peer):
    return ask(peer, [b"heard"], 5)[0][0].decode()


def arriving(peer):
    return {0: "none", 60: "all"}.get(len(ask(peer, [b"x"] * 60, 2)), "some")


def delayed(peer):
    return min(ask(peer, [b"x"], 5)[0][1] for _ in range(2)) > 0.7


def congested(peer):
    return ask(peer, [b"x" * 1000] * 8, 2)[-1][1] > 0.7


def minutes_ahead(peer):
    time.sleep(2)
    return round((float(ask(peer, [b"time"], 5)[0][0]) - time.time()) / 60)


def throttled():
    """By the kernel's own count, since a busy machine also slows a process down."""
    stat = next(
        filter(Path.exists, map(Path, ["/sys/fs/cgroup/cpu/cpu.stat", "/sys/fs/cgroup/cpu.stat"]))
    )

    def count():
        return [line for line in stat.read_text().splitlines() if "nr_throttled" in line]

    before, start = count(), time.process_time()
    while time.process_time() - start < 0.1:
        pass
    return count() != before


def history():
    ask(socket.gethostname(), [b"x"], 1)
    time.sleep(0.5)
    return Path("/data/history").read_text().strip()


def fill():
    return Path("/data/file").write_bytes(PATTERN)


def damage():
    """The file's length, and how many bits differ in each of its chunks."""
    if not os.path.exists("/data/file"):
        return "gone"
    data = Path("/data/file").read_bytes()
    flipped = [(one ^ other).bit_count() for one, other in zip(data, PATTERN, strict=False)]
    return len(data), [sum(flipped[start : start + 16]) for start in range(0, len(data), 16)]


if __name__ == "__main__":
    print(f"<{globals()[sys.argv[1]](*sys.argv[2:])}>".replace("'", ""))
