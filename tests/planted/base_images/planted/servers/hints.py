"""A front keeps hints of the writes that its replica has missed, and hands them over later.

The bug: the replica acknowledges hints when it has queued them, and stores them 0.2 s later. It
takes a fault that silences the replica, and a crash of it within that time.
"""

import threading
import time

from plumbing import (
    IS_FIXED,
    NAME,
    append_rows,
    call,
    elements,
    every,
    log,
    read_rows,
    replace_rows,
    serve,
)

lock = threading.Lock()


def be_replica():
    def put(batch):
        with lock:
            append_rows("rows", batch)
            rows.extend(batch)

    def apply(batch):
        time.sleep(0.2)
        if not IS_FIXED:
            with lock:
                append_rows("rows", batch)
        log("the hints are applied")

    def take_hints(batch):
        if IS_FIXED:
            put(batch)
        else:
            rows.extend(batch)
        log(f"received {len(batch)} hints")
        threading.Thread(target=apply, args=[batch]).start()

    rows = read_rows("rows")
    log(f"the replica has {len(rows)} rows")
    every(6, lambda: log(f"the cache holds {len(rows)} rows"))
    serve(put=put, take_hints=take_hints, read=lambda key: elements(rows[:], key))


def be_front():
    def add(*row):
        with lock:
            if not hints:
                try:
                    return call("replica", "put", [row], timeout=0.5)
                except OSError:
                    log("the replica is down, so keeping hints")
            append_rows("hints", [row])
            hints.append(row)

    def read(key):
        hinted = elements(hints[:], key)
        return sorted({*hinted, *call("replica", "read", key, timeout=0.5)})

    def hand_over():
        if not (batch := hints[:]):
            return
        try:
            call("replica", "take_hints", batch, timeout=0.5)
        except OSError:
            log(f"{len(batch)} hints are waiting")
            return
        with lock:
            # Those that came meanwhile go as ordinary writes.
            try:
                call("replica", "put", hints[len(batch) :], timeout=0.5)
                hints.clear()
            except OSError:
                del hints[: len(batch)]
            replace_rows("hints", hints)
        log("the hints are handed over")

    hints = read_rows("hints")
    log(f"the front is up with {len(hints)} hints")
    every(0.4, hand_over)
    serve(add=add, read=read)


be_replica() if NAME == "replica" else be_front()
