"""A workload's three commands: one prepares, many drive at once, and one makes the final reads."""

from __future__ import annotations

import atexit
import json
import os
import random
import sys
import threading
import traceback
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from history import History

from .client import Client
from .process import OutOfTimeError, Process

SERVICES = Path(__file__).parent.with_name("services.json")
PREPARE_SECONDS = 60
FINAL_READ_SECONDS = 300
# A function that never worked in this many tries is taken to be broken.
FAIR_TRIES = 10


def run(kind: type[Client]) -> NoReturn:
    """Does what the command's argument says: `prepare`, `drive` or `finish`."""
    atexit.unregister(require_run)
    if len(sys.argv) != 2 or sys.argv[1] not in PHASES:
        sys.exit(f"usage: {sys.argv[0]} prepare | drive | finish")
    if kind.__abstractmethods__:
        sys.exit(f"{kind.__name__} lacks {', '.join(sorted(kind.__abstractmethods__))}")
    name = kind.name or Path(sys.argv[0]).absolute().parent.name
    nodes, history = nodes_of(kind), History(name, final_reads=True, **kind.declaration())
    or_leave(lambda: PHASES[sys.argv[1]](kind, history, nodes))
    leave(0)


@atexit.register
def require_run() -> None:
    """A file that only defines its client would pass, and have tested nothing."""
    if sys.argv[1:] in [[phase] for phase in PHASES]:
        print(f"{sys.argv[0]} ended without calling run(CLIENT)", file=sys.stderr)
        leave(1)


def nodes_of(kind: type[Client]) -> list[str]:
    groups: dict[str, list[str]] = json.loads(SERVICES.read_text()) if SERVICES.exists() else {}
    listed = [] if isinstance(kind.nodes, str) else list(kind.nodes)
    if chosen := os.environ.get("TOPO_NODES"):
        known = [*listed, *(node for nodes in groups.values() for node in nodes)]
        if unknown := [node for node in chosen.split(",") if known and node not in known]:
            sys.exit(f"TOPO_NODES has {unknown[0]!r}, which is not one of {known}")
        return chosen.split(",")
    if listed:
        return listed
    groups.pop("workload", None)
    group = str(kind.nodes or next(iter(groups), ""))
    if group not in groups:
        sys.exit(f"set {kind.__name__}.nodes to a list of hosts, or to one of {list(groups)}")
    return groups[group]


def prepare(kind: type[Client], history: History, nodes: list[str]) -> None:
    try:
        Process(kind, history, nodes, PREPARE_SECONDS, is_driving=False).prepare()
    except OutOfTimeError as error:
        print(f"could not prepare within {PREPARE_SECONDS} s: {error}", file=sys.stderr)
        leave(1)


def drive(kind: type[Client], history: History, nodes: list[str]) -> None:
    # Commands that began together should not all be starting again at once.
    seconds = float(os.environ.get("DRIVE_SECONDS", 10)) * random.uniform(0.7, 1)

    def keep_acting(node: str) -> None:
        # It stays with its node, and so on that node's side of any partition.
        process = Process(kind, history, [node], seconds, is_driving=True)
        with suppress(OutOfTimeError):
            while True:
                kind.act(process)

    first = random.randrange(len(nodes))
    places = [nodes[(first + number) % len(nodes)] for number in range(kind.concurrency)]
    threads = [threading.Thread(target=or_leave, args=[keep_acting, node]) for node in places]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def finish(kind: type[Client], history: History, nodes: list[str]) -> None:
    broken = broken_function(history)
    try:
        kind.read_finally(Process(kind, history, nodes, FINAL_READ_SECONDS, is_driving=False))
    except OutOfTimeError as error:
        history.abandon_final_reads(error)
    if broken:
        history.abandon_final_reads(broken)
    history.finish_final_reads()


PHASES = {"prepare": prepare, "drive": drive, "finish": finish}


def broken_function(history: History) -> str | None:
    """A mistake in one of the client's calls must not leave the others to pass for a test."""
    successes: Counter[str] = Counter()
    errors: dict[str, list[str]] = {}
    for event in history.events():
        successes[event["f"]] += event["type"] == "ok"
        if "error" in event:
            errors.setdefault(event["f"], []).append(event["error"])
    for f, said in errors.items():
        if not successes[f] and len(said) >= FAIR_TRIES:
            return f"no {f} succeeded in {len(said)} tries: {Counter(said).most_common(1)[0][0]}"
    return None


def or_leave(work: Callable[..., None], *arguments: object) -> None:
    try:
        work(*arguments)
    except BaseException as error:
        traceback.print_exc()
        if isinstance(error, Exception):
            print("If the system may cause this, add it to the client's `errors`.", file=sys.stderr)
        leave(1)


def leave(code: int) -> NoReturn:
    """An orderly exit would wait for calls that hang, and for a driver's own threads."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)
