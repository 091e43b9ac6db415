"""A router moves its range back and forth between two shards, and resumes an interrupted move.

The bug: a copy counts as verified if the donor does not answer with its checksum. It takes a fault
that interrupts a move in the 0.3 s after its clone, a crash of the recipient within 0.15 s of the
resumption, which leaves a hole, and a fault that silences the donor within 0.15 s of verifying.
"""

import threading
import time
import zlib
from contextlib import suppress

import plumbing
from plumbing import NAME, RefusedError, append_rows, call, every, log, read_rows, replace_rows

SHARDS = ("shard1", "shard2")
lock = threading.Lock()


def checksum(rows):
    return zlib.crc32(repr(rows).encode())


class Shard:
    def __init__(self):
        self.staged = {}
        version, *rows = read_rows("range") or [0]
        self.save(version, rows)
        log(f"the shard has {len(rows)} rows of version {version}")
        every(5, lambda: log(f"holding {len(self.rows)} rows"))

    def save(self, version, rows):
        replace_rows("range", [version, *rows])
        self.version, self.rows = version, rows

    def handle(self, action, version, argument=None):
        with lock:
            staged = self.staged.setdefault(version, {})
            copy = [staged[index] for index in sorted(staged)]
            if action == "stage":
                return staged.update(argument)
            if action == "progress":
                return max(staged, default=-1) + 1, checksum(copy)
            if action == "discard":
                return staged.clear()
            if action == "install" and argument == checksum(copy):
                if (version, len(copy)) > (self.version, len(self.rows)):
                    self.save(version, copy)
                    log(f"installed version {version}")
                return staged.clear()
            if action == "install" or version != self.version:
                raise RefusedError("the shard does not have that version")
            return getattr(self, action)(argument)

    def add(self, row):
        append_rows("range", [row])
        self.rows.append(row)

    def read(self, key):
        return plumbing.elements(self.rows, key)

    def fetch(self, offset):
        return list(enumerate(self.rows))[offset:]

    def digest(self, count):
        return checksum(self.rows[:count])

    def drop(self, _):
        self.save(self.version, [])


class Router:
    def __init__(self):
        self.version = sum(read_rows("version"))
        replace_rows("version", [self.version])
        log(f"the router is at version {self.version}")
        every(2, self.balance)

    def ask(self, action, argument):
        with lock:
            return self.tell(self.version, action, argument)

    def tell(self, version, action, argument=None):
        return call(SHARDS[version % 2], "shard", action, version, argument, timeout=0.5)

    def copy(self, old, offset, tries):
        for _ in range(tries):
            with suppress(OSError):
                rows = self.tell(old, "fetch", offset)
                self.tell(old + 1, "stage", rows)
                return offset + len(rows)
            time.sleep(0.3)
        raise TimeoutError

    def move(self, old, new):
        if not (rows := self.tell(old, "fetch", 0)):
            return
        if resumed_at := self.tell(new, "progress")[0]:
            log(f"resuming the move to {SHARDS[new % 2]} at row {resumed_at}")
        else:
            self.tell(new, "stage", rows)
            log(f"cloned {len(rows)} rows to {SHARDS[new % 2]}")
        time.sleep(0.15)
        with lock:
            # A move that has been interrupted once tries harder.
            count = self.copy(old, resumed_at or len(rows), tries=20 if resumed_at else 1)
            log(f"verifying {count} rows against {SHARDS[old % 2]}")
            time.sleep(0.15)
            expected = copied = self.tell(new, "progress")[1]
            with suppress(() if plumbing.IS_FIXED else OSError):
                expected = self.tell(old, "digest", count)
            if copied != expected:
                self.tell(new, "discard")
                raise RefusedError("the checksums differ")
            self.tell(new, "install", copied)
            replace_rows("version", [new])
            self.version = new
        log(f"the range is on {SHARDS[new % 2]}, at version {new}")
        self.tell(old, "drop")

    def balance(self):
        try:
            self.move(self.version, self.version + 1)
        except (OSError, RefusedError) as error:
            log(f"the move was interrupted: {error!r}")


if NAME in SHARDS:
    plumbing.serve(shard=Shard().handle)
else:
    ask = Router().ask
    plumbing.serve(add=lambda *row: ask("add", row), read=lambda key: ask("read", key))
