"""Reads, writes and compares-and-sets znodes, which should be linearizable."""

import os
import random
import sys
import time
from contextlib import suppress
from functools import partial

from kazoo.client import KazooClient
from kazoo.exceptions import BadVersionError, NodeExistsError, NoNodeError

from assertions import Assertion
from history import History
from zk import FAILURES, REQUEST_SECONDS, SERVERS, session, until_done

HISTORY = History("znodes", model="cas-register", final_reads=True)
SECONDS_PER_KEY = 5


def fetch(key: int, client: KazooClient) -> tuple[int | None, int]:
    """The value and its version."""
    try:
        data, stat = client.get_async(f"/{key}").get(timeout=REQUEST_SECONDS)
    except NoNodeError:
        return None, -1
    return int(data), stat.version


def read(key: int, client: KazooClient) -> None:
    with HISTORY.operation("read", key=key) as operation:
        # A deposed leader answers `sync` by itself, so only a write shows a server is current.
        client.set_async("/", b"").get(timeout=REQUEST_SECONDS)
        operation.value, _ = fetch(key, client)


def change(key: int, client: KazooClient, is_conditional: bool) -> None:
    (old, version), new = fetch(key, client), HISTORY.unique()
    f, value = ("cas", [old, new]) if is_conditional or old is None else ("write", new)
    with HISTORY.operation(f, value, key=key) as operation:
        if old is None:
            request = client.create_async(f"/{key}", b"%d" % new)
        else:
            request = client.set_async(f"/{key}", b"%d" % new, version if is_conditional else -1)
        try:
            request.get(timeout=REQUEST_SECONDS)
        except (BadVersionError, NodeExistsError):
            operation.fail("mismatch")


def drive() -> None:
    deadline = time.monotonic() + float(os.environ.get("DRIVE_SECONDS", 20))
    while time.monotonic() < deadline:
        with suppress(*FAILURES), session(random.choice(SERVERS)) as client:
            while time.monotonic() < deadline:
                key = int(time.time() / SECONDS_PER_KEY) % 100_000
                if random.random() < 0.5:
                    read(key, client)
                else:
                    change(key, client, is_conditional=random.random() < 0.5)
                time.sleep(random.expovariate(20))


def read_finally(key: int, is_written: bool, client: KazooClient) -> None:
    read(key, client)
    is_there = fetch(key, client)[0] is not None
    Assertion("Always", "A znode that was written exists").check(is_there or not is_written, key)


def finish() -> None:
    events = [event for event in HISTORY.events() if "key" in event]
    written = {event["key"] for event in events if event["type"] == "ok" and event["f"] != "read"}
    for key in sorted({event["key"] for event in events}):
        until_done(random.choice(SERVERS), partial(read_finally, key, key in written))
    HISTORY.finish_final_reads()


drive() if sys.argv[1] == "drive" else finish()
