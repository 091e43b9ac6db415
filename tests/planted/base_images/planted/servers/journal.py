"""One node with a journal and checkpoints.

The bug: recovery empties the journal before it has written what it replayed. It takes a crash, and
another within 0.1 s of recovery.
"""

import threading
import time

from plumbing import IS_FIXED, append_rows, elements, every, log, read_rows, replace_rows, serve

lock = threading.Lock()


def recover():
    log("starting, version 1.4.2")
    rows = read_rows("checkpoint")
    time.sleep(0.2)
    log(f"loaded a checkpoint of {len(rows)} rows")
    time.sleep(0.15)
    if journal := read_rows("journal"):
        if not IS_FIXED:
            replace_rows("journal", [])
        log(f"replaying {len(journal)} journal entries")
        time.sleep(0.1)
        rows += journal
        replace_rows("checkpoint", rows)
        log("replay is complete")
    time.sleep(0.1)
    log("accepting requests")
    return rows


def checkpoint():
    log("a checkpoint begins")
    with lock:
        count = len(read_rows("journal"))
        saved = list(rows)
    time.sleep(0.3)
    replace_rows("checkpoint", saved)
    with lock:
        replace_rows("journal", read_rows("journal")[count:])
    log(f"the checkpoint holds {len(saved)} rows")


def add(key, element):
    with lock:
        append_rows("journal", [[key, element]])
        rows.append([key, element])


rows = recover()
every(4, checkpoint)
serve(add=add, read=lambda key: elements(rows, key))
