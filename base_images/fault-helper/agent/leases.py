"""Gives each program that opens ANTITHESIS_SDK_LOCAL_OUTPUT a file of its own.

Some SDKs truncate that file as they start. So it is leased: the kernel holds back whoever opens it
until we have set it aside for them and put a new one in place. Two that open it in the same instant
still share it, so its openers are counted.
"""

import contextlib
import ctypes
import fcntl
import os
import signal
import struct
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from tools import COMMAND_SLOTS, ROOT, SLOTS

FOLDER = ROOT / "open"
SUFFIX = ".leased"
# A new file holds this. It is still there if every opener only appended.
MARK = b"\n"
OPENED = 0x20

libc = ctypes.CDLL(None, use_errno=True)


class Openings:
    """Counts how often files are opened."""

    def __init__(self) -> None:
        self.queue: int = libc.inotify_init1(os.O_NONBLOCK)
        self.counts: Counter[int] = Counter()
        # The kernel merges equal events that follow each other, and the folder's keep them apart.
        self.of_folder = self.watch(FOLDER)

    def watch(self, path: Path) -> int:
        number: int = libc.inotify_add_watch(self.queue, bytes(path), OPENED)
        if number < 0:
            raise OSError(ctypes.get_errno(), f"cannot watch {path}")
        return number

    def take(self, watch: int) -> int:
        self.update()
        return self.counts.pop(watch, 0)

    def update(self) -> bool:
        """Returns whether a file has been opened since the last time."""
        before = sum(self.counts.values())
        with contextlib.suppress(BlockingIOError):
            while events := os.read(self.queue, 1 << 16):
                offset = 0
                while offset < len(events):
                    watch, what, _, name_length = struct.unpack_from("iIII", events, offset)
                    if what & OPENED and watch != self.of_folder:
                        self.counts[watch] += 1
                    offset += 16 + name_length
        return sum(self.counts.values()) != before


class Lease(NamedTuple):
    node: str
    descriptor: int
    # Where the collector finds it once it has been handed out.
    second_name: Path


class Leases:
    def __init__(self, owners: dict[str, int], openings: Openings) -> None:
        self.owners, self.openings = owners, openings
        # By descriptor, each with the name of its path.
        self.offered: dict[int, tuple[Lease, str]] = {}
        self.spares = {node: self.lease(node) for node in owners}
        for node in owners:
            for name in (node, *(f"{node}+{slot}" for slot in range(SLOTS + COMMAND_SLOTS))):
                self.offer(node, name)

    def lease(self, node: str) -> Lease:
        path = FOLDER / f".{node}"
        path.write_bytes(MARK)
        path.chmod(0o666)
        # The C++ SDK writes nothing to a file whose mode it cannot set.
        with contextlib.suppress(OSError):
            os.chown(path, self.owners[node], -1)
        descriptor = os.open(path, os.O_RDONLY)
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGRTMIN)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        hidden = ROOT / "messages" / node / f".{self.openings.watch(path)}{SUFFIX}"
        os.link(path, hidden)
        return Lease(node, descriptor, hidden)

    def offer(self, node: str, name: str) -> None:
        # The spare was made beforehand, so that this comes as soon as it can.
        os.rename(f"{FOLDER}/.{node}", f"{FOLDER}/{name}")
        self.offered[self.spares[node].descriptor] = self.spares[node], name
        self.spares[node] = self.lease(node)

    def hand_out_forever(self) -> None:
        # A rootless engine does not allow this, and then the race for a file is only closer.
        with contextlib.suppress(PermissionError):
            os.nice(-20)
        while True:
            # For a lease, the field that Python calls si_status holds the descriptor.
            taken, name = self.offered.pop(signal.sigwaitinfo([signal.SIGRTMIN]).si_status)
            self.offer(taken.node, name)
            taken.second_name.rename(taken.second_name.with_name(taken.second_name.name[1:]))
            os.close(taken.descriptor)
