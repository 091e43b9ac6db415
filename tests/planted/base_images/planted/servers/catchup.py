"""Two followers tail a leader's log. One that falls silent loses its slot, and needs a snapshot.

The bug: an export whose pin has expired reads as empty. It takes a fault that costs a follower its
slot, a fault that silences the leader in the 0.15 s between the snapshot's chunks, and a pause of
the follower within 0.15 s of pinning its peer's export, for longer than a pin. It then panics.
"""

import os
import time
import zlib
from threading import Lock

from plumbing import (
    IS_FIXED,
    NAME,
    RefusedError,
    append_rows,
    call,
    elements,
    every,
    load_rows,
    log,
    serve,
)

SLOT_SECONDS = PIN_SECONDS = 1.0
PEER = "follower2" if NAME == "follower1" else "follower1"
lock, slots, pins = Lock(), {}, {}


def checksum(rows):
    return zlib.crc32(repr(rows).encode())


def extend(batch):
    with lock:
        append_rows("rows", batch)
        rows.extend(batch)


def pull(node, start, is_new):
    now = time.monotonic()
    if not is_new and now - slots.get(node, now) > SLOT_SECONDS:
        log(f"the slot of {node} has lapsed")
        return None
    slots[node] = now
    return rows[start:]


def pin(start):
    if len(saved := rows[:]) < start:
        raise RefusedError("too far behind to help")
    pins[token := os.urandom(8).hex()] = time.monotonic() + PIN_SECONDS, saved
    log(f"exporting {len(saved)} rows for {PEER}")
    return token, checksum(saved)


def export(token, start):
    expires, saved = pins.pop(token, (0, []))
    if time.monotonic() <= expires:
        return saved[start:]
    if IS_FIXED:
        raise RefusedError("the pin has expired")
    return []


def fetch_snapshot():
    size = call("leader", "size", timeout=0.5)
    staged = call("leader", "chunk", 0, size // 2, timeout=0.5)
    log(f"received the first chunk of a snapshot of {size} rows")
    time.sleep(0.15)
    try:
        return staged + call("leader", "chunk", len(staged), size, timeout=0.5)
    except OSError:
        token, expected = call(PEER, "pin", len(staged), timeout=0.5)
    log(f"the leader broke off, so taking the rest from {PEER}")
    time.sleep(0.15)
    staged += call(PEER, "export", token, len(staged), timeout=0.5)
    if checksum(staged) != expected:
        print("panic: the snapshot does not match its checksum", flush=True)
        os._exit(2)
    return staged


def follow():
    try:
        if (batch := call("leader", "pull", NAME, len(rows), False, timeout=0.5)) is None:
            extend(fetch_snapshot()[len(rows) :])
            log(f"installed a snapshot, and now at row {len(rows)}")
            batch = call("leader", "pull", NAME, len(rows), True, timeout=0.5)
        if batch:
            extend(batch)
    except (OSError, RefusedError) as error:
        log(f"replication is interrupted: {type(error).__name__}")
        time.sleep(0.2)


rows = load_rows("rows")
log(f"starting with {len(rows)} rows")
every(6, lambda: log(f"{len({key for key, _ in rows[:]})} keys are in use"))
if NAME == "leader":
    serve(
        add=lambda *row: extend([row]),
        read=lambda key: elements(rows[:], key),
        size=lambda: len(rows),
        chunk=lambda start, end: rows[start:end],
        pull=pull,
    )
else:
    every(0.2, follow)
    serve(pin=pin, export=export)
