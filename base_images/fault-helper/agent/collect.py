"""Follows the files that a run's containers write, and prints one JSON report for each find."""

import contextlib
import fcntl
import json
import os
import resource
import signal
import stat
import sys
import time
from array import array
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import leases
import tools
from tools import ARRIVALS, REQUESTS, ROOT

Job = dict[str, Any]

POLL_SECONDS = 0.1
# While a fault may be waiting for a line or an assertion.
ALERT_POLL_SECONDS = 0.005
# A program that has only just found a file may not have opened it yet.
SETTLING_SECONDS = 1.0
BLOCK_BYTES = 4 << 20
REMEMBERED_BYTES = 4096
MOST_SUSPECT_LINES = 100


class Reporter:
    def __init__(self) -> None:
        self.count = 0

    def __call__(self, kind: str, **fields: object) -> None:
        print(json.dumps({"is": kind, **fields}))
        self.count += 1


report = Reporter()


class Followed:
    """A file that is read as it grows, whatever happens to its name."""

    def __init__(self, path: Path, node: str) -> None:
        self.path, self.node = path, node
        self.descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        self.offset, self.last_read, self.unfinished = 0, b"", b""
        self.changed_at = time.monotonic()

    def take(self, lines: bytes) -> None:
        raise NotImplementedError

    def start_again(self) -> None:
        self.offset, self.last_read, self.unfinished = 0, b"", b""

    def read(self) -> None:
        start = self.offset - len(self.last_read)
        if os.pread(self.descriptor, len(self.last_read), start) != self.last_read:
            self.start_again()
        end = os.fstat(self.descriptor).st_size
        while self.offset < end and (block := os.pread(self.descriptor, BLOCK_BYTES, self.offset)):
            self.offset += len(block)
            self.last_read, self.changed_at = block[-REMEMBERED_BYTES:], time.monotonic()
            whole, _, self.unfinished = (self.unfinished + block).rpartition(b"\n")
            self.take(whole)

    def is_settled(self) -> bool:
        return time.monotonic() - self.changed_at > SETTLING_SECONDS

    def is_finished(self) -> bool:
        return self.is_settled() and os.fstat(self.descriptor).st_nlink == 0

    def close(self) -> None:
        os.close(self.descriptor)


class Inbox(Followed):
    def take(self, lines: bytes) -> None:
        for line in lines.splitlines():
            kind = "quiet" if self.path == REQUESTS else "arrival"
            report(kind, line=line.decode(errors="replace"))


class LogFile(Followed):
    """Only lines that may be fatal, or are awaited, are passed on. The file is copied later."""

    def __init__(self, path: Path, node: str, job: Job) -> None:
        super().__init__(path, node)
        self.texts, self.room = [text.encode() for text in job["fatal_lines"]], MOST_SUSPECT_LINES
        self.awaited = [text.encode() for text in job["awaited_lines"]]

    def is_awaited(self, lines: bytes) -> bool:
        return any(text in lines for text in self.awaited)

    def is_suspect(self, lines: bytes) -> bool:
        return self.room > 0 and any(text in lines for text in self.texts)

    def take(self, lines: bytes) -> None:
        for line in filter(self.is_awaited, lines.split(b"\n") if self.is_awaited(lines) else []):
            report("awaited", node=self.node, line=line.decode(errors="replace"))
        for line in filter(self.is_suspect, lines.split(b"\n") if self.is_suspect(lines) else []):
            self.room -= 1
            report("log", node=self.node, line=line.decode(errors="replace"))

    def close(self) -> None:
        self.take(self.unfinished)
        super().close()


class SdkFile(Followed):
    def take(self, lines: bytes, is_unfinished: bool = False) -> None:
        # A program may keep other files in its output folder too.
        is_sdk_only = self.path.suffix == ".jsonl" or not self.path.is_relative_to(ROOT / "sdk")
        for line in lines.split(b"\n"):
            if line.strip() and (is_sdk_only or b'"antithesis_' in line):
                text = line.decode(errors="replace")
                report("sdk", node=self.node, line=text, is_unfinished=is_unfinished)

    def start_again(self) -> None:
        self.take(self.unfinished)
        if b'"antithesis_' in self.last_read and not self.is_settled():
            report("lost", node=self.node, why=f"{self.path.name} was overwritten while in use")
        super().start_again()

    def has_writer(self) -> bool:
        try:
            fcntl.fcntl(self.descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except OSError:
            return True
        fcntl.fcntl(self.descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        return False

    def close(self) -> None:
        self.take(self.unfinished, is_unfinished=bool(self.unfinished) and self.has_writer())
        super().close()


class OpenersFile(SdkFile):
    """One opener's own, and removed after use: some SDKs open one for each message."""

    def __init__(self, path: Path, node: str, openings: leases.Openings) -> None:
        super().__init__(path, node)
        self.openings = openings

    def is_finished(self) -> bool:
        return self.is_settled() and not self.has_writer()

    def close(self) -> None:
        if self.path.suffix == leases.SUFFIX:
            # We opened it too.
            is_shared = self.openings.take(int(self.path.stem)) > 2
            if is_shared and os.pread(self.descriptor, 1, 0) != leases.MARK:
                why = "two processes opened ANTITHESIS_SDK_LOCAL_OUTPUT at once, and did not append"
                report("lost", node=self.node, why=why)
        self.path.unlink(missing_ok=True)
        super().close()


class Coverage:
    """The edges that a node's instrumented programs have taken. Each process tells of its own."""

    def __init__(self, node: str) -> None:
        self.node, self.file = node, (ROOT / "messages" / node / ".edges").open("rb")
        self.known: set[int] = set()

    def read(self) -> None:
        if new := set(array("I", self.file.read())) - self.known:
            self.known |= new
            report("covered", node=self.node, edges=sorted(new))


def files_below(folder: Path) -> Iterator[tuple[str, Path, int]]:
    """Each with its node and its inode. There is a folder for each node."""
    for parent, _, names in os.walk(folder):
        for name in names:
            if name.startswith(".") and folder.name == "messages":
                continue
            path = Path(parent, name)
            try:
                status = path.lstat()
            except FileNotFoundError:
                continue
            if stat.S_ISREG(status.st_mode):
                yield path.relative_to(folder).parts[0], path, status.st_ino


def replaced_leases(nodes: list[str]) -> Iterator[tuple[str, Path, int]]:
    """A program may delete its output file and make another. Ours have a second name."""
    for entry in os.scandir(leases.FOLDER):
        node = entry.name.partition("+")[0]
        with contextlib.suppress(FileNotFoundError):
            if node in nodes and entry.is_file() and entry.stat().st_nlink == 1:
                yield node, Path(entry.path), entry.inode()


class Collector:
    def __init__(self, job: Job, openings: leases.Openings, logs: Path | None) -> None:
        self.job, self.openings, self.logs = job, openings, logs
        self.inboxes = [Inbox(REQUESTS, ""), Inbox(ARRIVALS, "")]
        self.files: dict[tuple[Path, str, int], Followed] = {}
        self.coverage = [Coverage(node) for node in job["owners"] if job.get("coverage")]
        self.searched_at = 0.0

    def follow(self, folder: Path, node: str, path: Path) -> Followed:
        if folder == self.logs:
            return LogFile(path, node, self.job)
        if folder.name != "messages" or path.name == "library":
            return SdkFile(path, node)
        return OpenersFile(path, node, self.openings)

    def glance(self) -> None:
        """Reads the files that are known, and looks for others only if there may be any."""
        if self.openings.update() or time.monotonic() - self.searched_at >= POLL_SECONDS:
            return self.look()
        for file in self.files.values():
            file.read()
        sys.stdout.flush()

    def look(self) -> None:
        self.searched_at = time.monotonic()
        self.openings.update()
        if os.waitpid(-1, os.WNOHANG)[0]:
            sys.exit("the process that hands out SDK files has died")
        folders = ROOT / "sdk", ROOT / "messages", self.logs
        found = {folder: files_below(folder) for folder in folders if folder}
        found[leases.FOLDER] = replaced_leases(self.job["owners"])
        for folder, files in found.items():
            for node, path, inode in files:
                if (folder, node, inode) not in self.files:
                    with contextlib.suppress(FileNotFoundError):
                        self.files[folder, node, inode] = self.follow(folder, node, path)
        for key, file in list(self.files.items()):
            # Asked first, so that nothing can be written after the last read.
            is_finished = file.is_finished()
            file.read()
            if is_finished:
                self.files.pop(key).close()
        for inbox in self.inboxes:
            inbox.read()
        for coverage in self.coverage:
            coverage.read()
        sys.stdout.flush()

    def finish(self) -> None:
        self.look()
        for file in self.files.values():
            file.close()
        for sign in ROOT.glob("messages/*/lost"):
            report("lost", node=sign.parent.name, why="a process could not write a message")
        report("end", reports=report.count)


def start_leasing(job: Job) -> tuple[leases.Openings, int]:
    """Also returns the id of the process that hands out the files."""
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGRTMIN, signal.SIGTERM, signal.SIGIO])
    # Docker 29 starts a container with room for only 1,024 open files.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    openings = leases.Openings()
    prepared, announce = os.pipe()
    # A process of its own, so that nothing delays it.
    process = os.fork()
    if process == 0:
        offered = leases.Leases(job["owners"], openings)
        os.write(announce, b"!")
        offered.hand_out_forever()
    os.close(announce)
    if not os.read(prepared, 1):
        sys.exit("cannot lease files in the run's volume")
    return openings, process


def collect(job: Job) -> None:
    tools.prepare(job)
    openings, _ = start_leasing(job)
    print("ready", flush=True)
    collector = Collector(job, openings, Path(job["logs"]))
    pause = ALERT_POLL_SECONDS if job["is_alert"] else POLL_SECONDS
    while not signal.sigtimedwait([signal.SIGTERM], pause):
        collector.glance()
    collector.finish()
