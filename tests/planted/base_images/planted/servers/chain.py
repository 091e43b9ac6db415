"""A chain of two: writes enter at the head, and the tail answers reads unless it has been dropped.

The bug: the head records that a tail has rejoined before it sends the rows that came during the
copy. It takes a fault that gets the tail dropped, and a crash of the head within those 0.15 s,
which leaves the tail a hole.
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
    load_rows,
    log,
    read_rows,
    serve,
)

lock = threading.Lock()


def be_tail():
    def put(start, batch):
        with lock:
            fresh = {at: row for at, row in enumerate(batch, start) if at not in rows}
            append_rows("rows", fresh.items())
            rows.update(fresh)

    def read(key):
        with lock:
            return elements(rows.values(), key)

    def end():
        with lock:
            return max(rows, default=-1) + 1

    rows = dict(load_rows("rows"))
    log(f"the tail is up with {len(rows)} rows")
    every(7, lambda: log(f"scrubbed {len(read_rows('rows'))} rows"))
    serve(put=put, read=read, end=end)


class Head:
    def __init__(self):
        self.rows, self.is_linked = load_rows("rows"), [True, *load_rows("links")][-1]
        log(f"the head is up with {len(self.rows)} rows")
        if self.rows:
            # One write at most was on its way down the chain.
            self.forward("put", len(self.rows) - 1, self.rows[-1:])

    def set_linked(self, is_linked):
        append_rows("links", [is_linked])
        self.is_linked = is_linked

    def forward(self, *request):
        try:
            return call("tail", *request, timeout=0.5) if self.is_linked else None
        except OSError:
            self.set_linked(False)
            log("dropped the tail, and serving alone")

    def add(self, *row):
        with lock:
            append_rows("rows", [row])
            self.rows.append(row)
            self.forward("put", len(self.rows) - 1, [row])

    def read(self, key):
        with lock:
            found = self.forward("read", key)
            return elements(self.rows, key) if found is None else found

    def watch_tail(self):
        with lock:
            if self.forward("end") is not None:
                return
        try:
            self.rejoin()
        except OSError:
            with lock:
                self.set_linked(False)
            log("the tail is still away")

    def rejoin(self):
        start, copied = call("tail", "end", timeout=0.5), len(self.rows)
        log(f"copying {copied - start} rows to the tail")
        call("tail", "put", start, self.rows[start:copied], timeout=0.5)
        time.sleep(0.4)
        with lock:
            if not IS_FIXED:
                append_rows("links", [True])
            log(f"holding writes, and linking the tail at row {len(self.rows)}")
            time.sleep(0.15)
            call("tail", "put", copied, self.rows[copied:], timeout=0.5)
            self.set_linked(True)
        log("the chain is whole")


if NAME == "tail":
    be_tail()
else:
    head = Head()
    every(0.4, head.watch_tail)
    every(5, lambda: log(f"{len({key for key, _ in head.rows[:]})} keys are in use"))
    serve(add=head.add, read=head.read)
