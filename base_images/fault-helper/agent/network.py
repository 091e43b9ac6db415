"""Acts on the packets that arrive from some peers."""

import ctypes
import os
import random
import select
import socket
import struct
import subprocess
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from refusal import refuse
from resident import Request, serve

Job = dict[str, Any]

NETLINK_NETFILTER = 12
QUEUE_SUBSYSTEM = 3 << 8
PACKET, VERDICT, CONFIGURE = QUEUE_SUBSYSTEM, QUEUE_SUBSYSTEM + 1, QUEUE_SUBSYSTEM + 2
REQUEST, ACKNOWLEDGE = 1, 4
DROP, ACCEPT = 0, 1
PACKET_HEADER, PAYLOAD = 1, 10
# A congested link drops what would wait longer than this.
LONGEST_BACKLOG_SECONDS = 1.0
IDLE_SECONDS = 0.05


def run(*command: str) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        refuse(f"this kernel refuses `{' '.join(command)}`: {done.stderr}")


class Nftables:
    """Through the library, since starting `nft` would take most of a trigger's time."""

    def __init__(self) -> None:
        self.library = ctypes.CDLL("libnftables.so.1")
        self.library.nft_ctx_new.restype = ctypes.c_void_p
        self.library.nft_ctx_get_error_buffer.restype = ctypes.c_char_p
        # It would exit without a word.
        netfilter_socket().close()
        self.context = ctypes.c_void_p(self.library.nft_ctx_new(0))
        self.library.nft_ctx_buffer_output(self.context)
        self.library.nft_ctx_buffer_error(self.context)

    def run(self, command: str) -> None:
        if self.library.nft_run_cmd_from_buffer(self.context, command.encode()):
            said = self.library.nft_ctx_get_error_buffer(self.context).decode()
            refuse(f"this kernel refuses `nft {command}`: {said}")


def netfilter_socket() -> socket.socket:
    try:
        return socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_NETFILTER)
    except OSError as error:
        refuse(f"this kernel has no netfilter sockets: {error.strerror}")


@contextmanager
def dropping(job: Job, nftables: Nftables) -> Iterator[None]:
    table = f"table ip topo{job['number']}"
    chance = f"numgen random mod 100 < {job['percent']}" if job["percent"] < 100 else ""
    rule = f"ip saddr {{ {', '.join(job['peers'])} }} {chance} drop"
    nftables.run(f"{table} {{ chain arriving {{ type filter hook input priority 0; {rule}; }}; }}")
    try:
        nftables.run(f"list {table}")
        yield
    finally:
        nftables.run(f"delete {table}")


class PacketQueue:
    """The kernel holds each packet until it is given a verdict. This needs no netem."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.socket = netfilter_socket()
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 << 20)
        bind, only_headers, longest = (
            struct.pack("!BxH", 1, 0),
            struct.pack("!IB3x", 20, 2),
            1 << 16,
        )
        for kind, value in [(1, bind), (2, only_headers), (3, struct.pack("!I", longest))]:
            self.send(CONFIGURE, kind, value, ACKNOWLEDGE)
            (status,) = struct.unpack_from("i", self.socket.recv(4096), 16)
            if status:
                refuse(f"this kernel has no packet queue: {os.strerror(-status)}")

    def send(self, message: int, attribute: int, value: bytes, flags: int = 0) -> None:
        body = struct.pack("!BBH", 0, 0, self.number) + struct.pack("HH", 4 + len(value), attribute)
        body += value
        self.socket.send(
            struct.pack("IHHII", 16 + len(body), message, REQUEST | flags, 0, 0) + body
        )

    def decide(self, packet: int, verdict: int) -> None:
        self.send(VERDICT, 2, struct.pack("!II", verdict, packet))

    def receive(self, timeout: float | None) -> tuple[int, int] | None:
        """The next packet's id and size."""
        if not select.select([self.socket], [], [], timeout)[0]:
            return None
        try:
            data = self.socket.recv(4096)
        except OSError:
            # We fell behind, and the kernel dropped packets as a full link would.
            return None
        length, message = struct.unpack_from("IH", data)
        attributes, offset = {}, 20
        while message == PACKET and offset < length:
            size, kind = struct.unpack_from("HH", data, offset)
            attributes[kind] = data[offset + 4 : offset + size]
            offset += (size + 3) & ~3
        if not attributes:
            return None
        return int.from_bytes(attributes[PACKET_HEADER][:4]), int.from_bytes(
            attributes[PAYLOAD][2:4]
        )


def relay(job: Job, queue: PacketQueue, is_over: threading.Event) -> None:
    """Delays packets, or lets them through at a rate. Their order is kept."""
    held: deque[tuple[float, int]] = deque()
    while not is_over.is_set():
        while held and held[0][0] <= time.monotonic():
            queue.decide(held.popleft()[1], ACCEPT)
        next_due = held[0][0] - time.monotonic() if held else IDLE_SECONDS
        arrived = queue.receive(min(max(next_due, 0), IDLE_SECONDS))
        if arrived is None:
            continue
        (packet, size), now = arrived, time.monotonic()
        behind = max(held[-1][0], now) if held else now
        if "rate" not in job:
            due = now + job["delay"] + random.uniform(0, job["jitter"])
            held.append((max(behind, due), packet))
        elif behind - now > LONGEST_BACKLOG_SECONDS:
            queue.decide(packet, DROP)
        else:
            held.append((behind + size / job["rate"], packet))
    for _, packet in held:
        queue.decide(packet, ACCEPT)


@contextmanager
def holding(job: Job) -> Iterator[None]:
    queue, is_over = PacketQueue(job["number"] % 65536), threading.Event()
    # A verdict skips the rest of its table, so congestion and delay each get their own.
    rule = ["INPUT", "-t", "mangle" if "rate" in job else "filter", "-s", ",".join(job["peers"])]
    rule += ["-j", "NFQUEUE", "--queue-num", str(queue.number)]
    relaying = threading.Thread(target=relay, args=[job, queue, is_over], daemon=True)
    relaying.start()
    run("iptables-nft", "-I", *rule)
    try:
        run("iptables-nft", "-C", *rule)
        yield
    finally:
        run("iptables-nft", "-D", *rule)
        is_over.set()
        relaying.join()
        queue.socket.close()


def keep_links(_: Job) -> None:
    """Each request lists all the jobs that should be in place."""
    nftables = Nftables()
    in_place: list[tuple[Job, ExitStack]] = []

    def settle(request: Request) -> None:
        for job, undo in [(job, undo) for job, undo in in_place if job not in request["jobs"]]:
            in_place.remove((job, undo))
            undo.close()
        for job in request["jobs"]:
            if all(job != other for other, _ in in_place):
                undo = ExitStack()
                undo.enter_context(dropping(job, nftables) if "percent" in job else holding(job))
                in_place.append((job, undo))

    try:
        serve(settle)
    finally:
        settle({"jobs": []})
