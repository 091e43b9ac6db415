"""An array stripes batches of rows over two members, and keeps each stripe's parity itself.

The bug: a write hole. A missing block is rebuilt from parity and a neighbour that the parity may
not cover yet. It takes a crash of the array in the 0.2 s between a write to the second member and
its parity, and a fault that silences the first member within 0.25 s of the array finding them both.
"""

import json
import queue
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
    serve,
)

MEMBERS = ["member1", "member2"]


def be_member():
    def put(at, block):
        """A block is written once. The reply is whichever came first."""
        with lock:
            if at not in blocks:
                append_rows("blocks", [[at, block]])
                blocks[at] = block
            return blocks[at]

    lock, blocks = threading.Lock(), dict(load_rows("blocks"))
    log(f"the member is up with {len(blocks)} blocks")
    every(6, lambda: log(f"{len(blocks)} blocks are allocated"))
    serve(put=put, scan=lambda: list(blocks.items()), ping=lambda: True)


def insist(member, *request):
    while True:
        try:
            return call(member, *request, timeout=0.5)
        except OSError:
            log(f"waiting for {member}")
            time.sleep(0.5)


def decode(block):
    try:
        return json.loads(block.to_bytes((block.bit_length() + 7) // 8, "little").decode())
    except ValueError:
        return []


def assemble(parities):
    """There is a parity for each committed block: that of its stripe when it was written."""
    for member in MEMBERS:
        insist(member, "ping")
    log("found both members, and assembling")
    time.sleep(0.25)
    found, missing = {}, []
    for member in MEMBERS:
        try:
            found.update(call(member, "scan", timeout=0.5))
        except OSError:
            log(f"{member} does not answer")
            missing.append(member)
    if missing == MEMBERS:
        return assemble(parities)
    if IS_FIXED:
        found = {at: block for at, block in found.items() if at < len(parities)}
    by_stripe = {at // 2: parity for at, parity in enumerate(parities)}
    return [
        found.get(at) or by_stripe[at // 2] ^ found.get(at ^ 1, 0) for at in range(len(parities))
    ]


def be_array():
    def write(block):
        at = len(blocks)
        stored = insist(MEMBERS[at % 2], "put", at, block)
        log(f"wrote a block of stripe {at // 2} to {MEMBERS[at % 2]}")
        time.sleep(0.2)
        append_rows("parities", [stored ^ blocks[-1] if at % 2 else stored])
        blocks.append(stored)
        rows.extend(decode(stored))
        log(f"committed block {at}")
        return stored == block

    def flush():
        if batch := [waiting.get() for _ in range(min(waiting.qsize(), 20))]:
            block = int.from_bytes(json.dumps([row for row, _ in batch]).encode(), "little")
            while not write(block):
                log("that block was taken, so writing the next")
            for _, committed in batch:
                committed.set()

    def add(*row):
        committed = threading.Event()
        waiting.put((row, committed))
        committed.wait()

    log("the array is starting")
    blocks, waiting = assemble(load_rows("parities")), queue.Queue()
    rows = [row for block in blocks for row in decode(block)]
    log(f"the array is up with {len(blocks)} blocks")
    every(0.25, flush)
    serve(add=add, read=lambda key: elements(rows[:], key))


if NAME in MEMBERS:
    be_member()
else:
    be_array()
