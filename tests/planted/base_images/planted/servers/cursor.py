"""A source streams its log to a sink, and resends the backlog when it has reconnected.

The bug: the cursor moves past the backlog before that is sent, and stays there if sending fails.
It takes a fault that breaks the stream, and one that silences the sink within 0.2 s of resuming.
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
    replace_rows,
    serve,
)

lock = threading.Lock()


def be_sink():
    def put(batch):
        with lock:
            append_rows("rows", batch)
            rows.extend(batch)

    rows = read_rows("rows")
    log(f"the sink has {len(rows)} rows")
    serve(hello=lambda: None, put=put, read=lambda key: elements(rows[:], key))


class Source:
    def __init__(self):
        self.rows, self.cursor = load_rows("log"), sum(read_rows("cursor"))
        self.is_connected, self.sending = False, []
        log(f"the source is up with {len(self.rows)} rows")

    def add(self, *row):
        with lock:
            append_rows("log", [row])
            self.rows.append(row)

    def read(self, key):
        with lock:
            unsent = elements(self.sending + self.rows[self.cursor :], key)
        return sorted({*unsent, *call("sink", "read", key, timeout=0.5)})

    def send(self):
        if batch := self.rows[self.cursor :]:
            call("sink", "put", batch, timeout=0.5)
            self.cursor += len(batch)
            replace_rows("cursor", [self.cursor])

    def resume(self):
        call("sink", "hello", timeout=0.5)
        with lock:
            self.sending = self.rows[self.cursor :]
            end = len(self.rows)
            if not IS_FIXED:
                self.cursor = end
        log(f"resuming the stream with a backlog of {len(self.sending)} rows")
        time.sleep(0.2)
        call("sink", "put", self.sending, timeout=0.5)
        self.cursor, self.is_connected = end, True
        log("the stream is live")

    def stream(self):
        try:
            self.send() if self.is_connected else self.resume()
        except OSError:
            self.is_connected = False
            log("the stream is broken")
        self.sending = []


if NAME == "sink":
    be_sink()
else:
    source = Source()
    every(0.3, source.stream)
    every(5, lambda: log(f"the cursor is at row {source.cursor}"))
    serve(add=source.add, read=source.read)
