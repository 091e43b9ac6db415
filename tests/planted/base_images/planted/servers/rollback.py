"""A primary logs each batch and copies it to a mirror. Without that, it is read-only.

The bug: it refuses a batch that the mirror has missed before it takes that out of its log. It takes
a fault that silences the mirror, and a crash of the primary within those 0.15 s. Recovery then
brings the refused writes to life.
"""

import queue
import time
from concurrent.futures import Future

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
    read_rows,
    replace_rows,
    serve,
)


def be_mirror():
    log(f"the mirror is up with {len(read_rows('copy'))} rows")
    serve(put=lambda batch: append_rows("copy", batch))


def is_mirrored(batch):
    try:
        call("mirror", "put", batch, timeout=0.5)
    except OSError:
        return False
    return True


class Primary:
    def __init__(self):
        self.rows, self.waiting, self.is_writable = load_rows("log"), queue.Queue(), True
        log(f"the primary is up with {len(self.rows)} rows")

    def add(self, *row):
        if not self.is_writable:
            raise RefusedError("read-only")
        is_committed = Future()
        self.waiting.put((row, is_committed))
        if not is_committed.result():
            raise RefusedError("rolled back")

    def commit(self):
        if not self.is_writable and is_mirrored([]):
            self.is_writable = True
            log("the mirror is back, so taking writes")
        if not self.is_writable or self.waiting.empty():
            return
        requests = [self.waiting.get() for _ in range(self.waiting.qsize())]
        batch = [row for row, _ in requests]
        append_rows("log", batch)
        if is_committed := is_mirrored(batch):
            self.rows.extend(batch)
        elif IS_FIXED:
            replace_rows("log", self.rows)
        for _, reply in requests:
            reply.set_result(is_committed)
        if not is_committed:
            self.roll_back(batch)

    def roll_back(self, batch):
        self.is_writable = False
        log(f"the mirror is gone, so rolling back {len(batch)} rows")
        time.sleep(0.15)
        replace_rows("log", self.rows)
        log("read-only from here")


if NAME == "mirror":
    be_mirror()
else:
    primary = Primary()
    every(0.1, primary.commit)
    every(5, lambda: log(f"the log holds {len(primary.rows)} rows"))
    serve(add=primary.add, read=lambda key: elements(primary.rows[:], key))
