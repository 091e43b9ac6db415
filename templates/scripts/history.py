#!/usr/bin/env python3
"""Records what concurrent commands ask of a system and are told, for `topo check history`.

    history = History("registers", model="cas-register")
    with history.operation("read", key=7) as read:
        read.value = client.get(7)

An operation is `ok` if its block ends, and `info` if it raises or the command is killed.
"""

import atexit
import json
import os
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

CHECKER = "/opt/topo/checker"

Event = dict[str, Any]


@dataclass
class Operation:
    value: Any
    type: str = "ok"
    extra: Event = field(default_factory=dict)

    def fail(self, why: object) -> None:
        """It certainly did not happen, and never will."""
        self.type, self.extra["error"] = "fail", str(why)[:200]

    def doubt(self, why: object) -> None:
        """It may have happened, or may yet."""
        self.type, self.extra["error"] = "info", str(why)[:200]


class History:
    def __init__(self, name: str, **declaration: object) -> None:
        """`declaration` is the model and its options. Every command must give the same."""
        folder = Path(os.environ.get("TOPO_HISTORIES", "/tmp/histories"))
        folder.mkdir(parents=True, exist_ok=True)
        self.name, self.path = name, folder / f"{name}.jsonl"
        self._file = open_shared(self.path)
        self._counter = folder / f"{name}.counter"
        self._processes: dict[tuple[int, int], int] = {}
        self._narrate("declare", {"version": 1, **declaration})
        run_checker("--declare")
        # Nothing else may be going to ask.
        if not declaration.get("final_reads"):
            atexit.register(run_checker, "--so-far")

    def unique(self) -> int:
        """A number from 1 up that no other call gives, in any command."""
        counter = open_shared(self._counter)
        try:
            os.write(counter, b".")
            return os.lseek(counter, 0, os.SEEK_CUR)
        finally:
            os.close(counter)

    @contextmanager
    def operation(self, f: str, value: Any = None, **keys: object) -> Iterator[Operation]:
        thread = os.getpid(), threading.get_ident()
        process = self._processes.pop(thread, None) or self.unique()
        event, operation = {"process": process, "f": f, **keys}, Operation(value)
        self._append(event | {"type": "invoke", "value": value})
        try:
            yield operation
        except BaseException as error:
            operation.doubt(repr(error))
            raise
        finally:
            self._append(
                event | {"type": operation.type, "value": operation.value} | operation.extra
            )
            # A process whose operation may still be running cannot begin another.
            if operation.type != "info":
                self._processes[thread] = process

    def events(self) -> Iterator[Event]:
        """What every command has recorded so far."""
        with self.path.open("rb") as lines:
            for line in lines:
                with suppress(ValueError):
                    yield json.loads(line)

    def finish_final_reads(self) -> None:
        """Outside a rehearsal, this also checks every history and asserts the verdicts."""
        self._narrate("final-reads-done", None)
        atexit.unregister(run_checker)
        run_checker()

    def abandon_final_reads(self, why: object) -> NoReturn:
        """A rehearsal then says `unknown`. On Antithesis the command fails."""
        print(f"the final reads did not finish: {why}", flush=True)
        self._narrate("final-reads-abandoned", str(why))
        run_checker()
        os._exit(0 if is_rehearsal() else 1)

    def _narrate(self, f: str, value: object) -> None:
        self._append({"process": "topo", "type": "info", "f": f, "value": value})

    def _append(self, event: Event) -> None:
        # One write keeps the file in real-time order. A kill can still cut it short, and the next
        # event's first newline then keeps the stump apart.
        line = b"\n" + json.dumps({"time": time.time_ns()} | event).encode() + b"\n"
        if os.write(self._file, line) < len(line):
            raise OSError(f"there is no room for {self.path}")


def is_rehearsal() -> bool:
    return "TOPO_REHEARSAL" in os.environ


def run_checker(*flags: str) -> None:
    if not is_rehearsal() and os.path.exists(CHECKER):
        # What the command itself prints may be read by a program.
        subprocess.run([CHECKER, *flags], stdout=2, check=True)


def open_shared(path: Path) -> int:
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
    # Commands in other containers may run as other users.
    with suppress(PermissionError):
        os.fchmod(descriptor, 0o666)
    return descriptor
