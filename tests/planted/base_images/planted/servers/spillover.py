"""A node whose log fails over to a spare while its own disk is slow, and then takes the rows back.

The bug: the clean-up after a failback empties the spare, even if the log has failed over again. It
takes a disk stall of the node, and another within 0.2 s of the failback, each for over 0.5 s. The
second holds up the clean-up, which then deletes the rows that were spilled meanwhile.
"""

import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait

from plumbing import (
    IS_FIXED,
    NAME,
    append_rows,
    call,
    elements,
    every,
    load_rows,
    log,
    replace_rows,
    serve,
)

lock = threading.Lock()


def be_spare():
    def put(row):
        with lock:
            append_rows("spill", [row])
            rows.append(row)

    def release(taken):
        with lock:
            kept = [row for row in rows if row not in taken] if IS_FIXED else []
            replace_rows("spill", kept)
            rows[:] = kept
        log("released the spill")

    rows = load_rows("spill")
    log(f"the spare is up with {len(rows)} rows")
    every(7, lambda: log("the spare's disk is healthy"))
    serve(put=put, fetch=lambda: rows[:], release=release)


class Node:
    def __init__(self):
        self.rows, self.disk = load_rows("log"), ThreadPoolExecutor(1)
        log(f"starting with {len(self.rows)} rows")
        # The spare may have rows from before a crash.
        self.is_spilling = True
        while self.is_spilling:
            time.sleep(0.2)
            self.watch_disk()
        log("accepting requests")

    def write_in_time(self, rows):
        def write():
            append_rows("log", rows)
            self.rows.extend(rows)

        return any(not done.exception() for done in wait([self.disk.submit(write)], 0.5).done)

    def add(self, *row):
        with lock:
            if not self.is_spilling and not self.write_in_time([row]):
                self.is_spilling = True
                log("the disk is slow, so the log fails over to the spare")
            if self.is_spilling:
                call("spare", "put", row, timeout=0.5)

    def read(self, key):
        with lock:
            spilled = call("spare", "fetch", timeout=0.5) if self.is_spilling else []
            return elements(self.rows + spilled, key)

    def watch_disk(self):
        if self.is_spilling:
            replace_rows("probe", [time.time()])
            try:
                self.fail_back()
            except OSError:
                log("the spare does not answer")

    def fail_back(self):
        with lock:
            taken = call("spare", "fetch", timeout=0.5)
            if not self.write_in_time(taken):
                return
            self.is_spilling = False
        if taken:
            log(f"the log is local again, with {len(taken)} rows from the spare")
            time.sleep(0.2)
            replace_rows("manifest", [len(self.rows)])
            call("spare", "release", taken, timeout=0.5)
            log("the failback is complete")


if NAME == "spare":
    be_spare()
else:
    node = Node()
    every(0.4, node.watch_disk)
    every(5, lambda: log(f"the log holds {len(node.rows)} rows"))
    serve(add=node.add, read=node.read)
