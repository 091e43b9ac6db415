"""A relay acknowledges a write once it is in its outbox, and ships batches to a store.

The bug: if the store stops answering while a restarted relay drains its outbox, the relay parks
those rows, which for 0.3 s are only in memory. It takes a crash of the relay, a fault that silences
the store within 0.25 s of its greeting, and a second crash.
"""

import sys
import threading
import time

from plumbing import (
    IS_FIXED,
    RefusedError,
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


def be_store():
    def put(batch):
        with lock:
            append_rows("rows", batch)
            rows.extend(batch)

    rows = read_rows("rows")
    log(f"the store has {len(rows)} rows")
    serve(hello=lambda: None, put=put, read=lambda key: elements(rows, key))


def tries(*request):
    try:
        call("store", *request, timeout=0.5)
    except OSError:
        return False
    return True


def drain(leftover):
    while not tries("hello"):
        log("waiting for the store")
        time.sleep(0.5)
    log(f"greeted the store, and draining {len(leftover)} leftover rows")
    time.sleep(0.25)
    if tries("put", leftover):
        log("the outbox is drained")
        return
    if not IS_FIXED:
        replace_rows("outbox", [])
    log(f"the store went away, so parking {len(leftover)} rows")
    time.sleep(0.3)
    replace_rows("outbox", leftover)
    log("they are parked")


def be_relay():
    def add(*row):
        with lock:
            append_rows("outbox", [row])
            waiting.append(row)

    def read(key):
        unshipped = elements(waiting[:], key)
        try:
            return sorted({*unshipped, *call("store", "read", key)})
        except OSError as error:
            raise RefusedError("the store does not answer") from error

    def ship():
        # The newest wait for the next batch.
        batch = waiting[:-3]
        if batch and not tries("put", batch):
            log(f"cannot ship {len(batch)} rows")
        elif batch:
            with lock:
                del waiting[: len(batch)]
                replace_rows("outbox", waiting)

    log("the relay is starting")
    time.sleep(0.2)
    if waiting := read_rows("outbox"):
        drain(waiting)
    log("the relay is open")
    every(0.5, ship)
    serve(add=add, read=read)


be_store() if "store" in sys.argv else be_relay()
