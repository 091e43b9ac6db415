"""Looks at a node's processes, from inside its process namespace."""

import contextlib
import mmap
import os
import signal
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from refusal import refuse

Job = dict[str, Any]

INIT_PROGRAMS = ("catatonit", "docker-init", "podman-init")


def read(process: int, name: str) -> bytes:
    try:
        return Path(f"/proc/{process}/{name}").read_bytes()
    except OSError:
        return b""


def processes() -> Iterator[int]:
    return (
        int(name) for name in os.listdir("/proc") if name.isdigit() and int(name) != os.getpid()
    )


def parent(process: int) -> int:
    return int((read(process, "stat").rpartition(b")")[2].split() or [b"", b"0"])[1])


def lineage(process: int) -> Iterator[int]:
    while process:
        yield process
        process = parent(process)


def marked(job: Job) -> list[int]:
    """Whatever has one of the markers in its environment, and all that it started."""
    markers = {marker.encode() for marker in job["markers"]}

    def is_marked(process: int) -> bool:
        return any(markers & set(read(one, "environ").split(b"\0")) for one in lineage(process))

    return list(filter(is_marked, processes()))


def kill_commands(job: Job) -> None:
    # A command may start another process while we look.
    for _ in range(50):
        if not (found := marked(job)):
            return
        for process in found:
            with contextlib.suppress(ProcessLookupError):
                os.kill(process, signal.SIGKILL)


def is_go(process: int) -> bool:
    with open(f"/proc/{process}/exe", "rb") as program:
        return mmap.mmap(program.fileno(), 0, prot=mmap.PROT_READ).find(b"\xff Go buildinf:") >= 0


def check_clock(_: Job) -> None:
    """Fails unless every program of the node asks the C library for the time, and so gets ours."""
    for process in processes():
        name, maps = read(process, "comm").decode().strip(), read(process, "maps")
        # Healthchecks and test commands do not descend from process 1.
        if name in INIT_PROGRAMS or not maps or 1 not in lineage(process):
            continue
        with contextlib.suppress(FileNotFoundError):
            if b"topo_clock.so" not in maps or is_go(process):
                refuse(f"{name} keeps its own clock: it does not ask glibc 2.34 or later for it")


def idle(_: Job) -> None:
    """Something to try faults on."""
    print("ready", flush=True)
    signal.pause()
