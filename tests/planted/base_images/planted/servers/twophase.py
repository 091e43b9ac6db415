"""A coordinator commits batches on two shards, which ask each other if it falls silent.

The bug: a shard that has not voted tells its peer to abort, and syncs that promise only 0.25 s
later. It takes a pause or partition of the coordinator in the 0.15 s between its two prepares, and
a power loss of the second shard before that sync. It then votes yes, and its peer panics.
"""

import itertools
import json
import os
import threading
import time
from concurrent.futures import Future
from contextlib import suppress

import plumbing
from plumbing import NAME, RefusedError, append_rows, call, every, log, read_rows, replace_rows

SHARDS = ("shard1", "shard2")
lock = threading.Lock()


def insist(shard, *request):
    for _ in range(10):
        with suppress(OSError):
            return call(shard, *request, timeout=0.5)
        log(f"no answer from {shard}")
        time.sleep(0.5)
    return False


def be_coordinator():
    def add(*row):
        waiting.append((row, done := Future()))
        if not done.result(timeout=5):
            raise RefusedError("the transaction was aborted")

    def prepare(transaction, batch):
        for index, shard in enumerate(SHARDS):
            rows = [row for row, _ in batch if row[0] % 2 == index]
            if not insist(shard, "prepare", transaction, rows):
                return False
            log(f"{shard} has prepared {len(rows)} rows of transaction {transaction}")
            time.sleep(0.15)
        return True

    def commit_batch():
        if not (batch := [waiting.pop(0) for _ in range(len(waiting))]):
            return
        transaction = f"{boot}.{next(numbers)}"
        outcomes[transaction] = "pending"
        if is_committed := prepare(transaction, batch):
            append_rows("commits", [transaction])
        outcome = outcomes[transaction] = "commit" if is_committed else "abort"
        log(f"decided to {outcome} transaction {transaction}")
        if all(insist(shard, "decide", transaction, outcome) for shard in SHARDS):
            for _, done in batch:
                done.set_result(is_committed)

    boot, numbers, waiting = sum(read_rows("boot")) + 1, itertools.count(1), []
    replace_rows("boot", [boot])
    outcomes = dict.fromkeys(read_rows("commits"), "commit")
    replace_rows("commits", outcomes)
    log(f"boot {boot} of the coordinator, with {len(outcomes)} commits on record")
    every(0.5, commit_batch)
    plumbing.serve(
        add=add,
        read=lambda key: call(SHARDS[key % 2], "read", key),
        outcome=lambda transaction: outcomes.get(transaction, "abort"),
    )


def be_shard():
    def record(transaction, state, rows):
        append_rows("log", [[transaction, state, rows]])
        states[transaction] = state, rows

    def prepare(transaction, rows):
        with lock:
            if transaction not in states:
                record(transaction, "pending", rows)
                arrivals[transaction] = time.monotonic()
            return states[transaction][0] != "abort"

    def decide(transaction, outcome):
        with lock:
            state, rows = states.get(transaction, ("pending", []))
            if state == "pending" != outcome:
                record(transaction, outcome, rows)
            elif outcome not in (state, "pending"):
                print(f"panic: told to {outcome} {transaction} after its {state}", flush=True)
                os._exit(2)
        return True

    def inquire(transaction):
        with lock:
            if transaction not in states:
                with open(plumbing.DATA / "log", "a") as file:
                    file.write(f"\n{json.dumps([transaction, 'abort', []])};")
                if plumbing.IS_FIXED:
                    append_rows("log", [])
                states[transaction] = "abort", []
                log(f"never voted on transaction {transaction}, so refusing it")
                threading.Timer(0.25, append_rows, ("log", [])).start()
            return states[transaction][0]

    def resolve():
        for transaction, (state, _) in states.copy().items():
            if state == "pending" and time.monotonic() > arrivals.get(transaction, 0) + 0.6:
                try:
                    decide(transaction, call("coordinator", "outcome", transaction, timeout=0.5))
                except OSError:
                    log(f"transaction {transaction} is in doubt, so asking {peer}")
                    with suppress(OSError):
                        decide(transaction, call(peer, "inquire", transaction, timeout=0.5))

    def read(key):
        committed = [rows for state, rows in states.copy().values() if state == "commit"]
        return plumbing.elements(itertools.chain(*committed), key)

    peer, arrivals = SHARDS[NAME == "shard1"], {}
    replace_rows("log", records := read_rows("log"))
    states = {transaction: (state, rows) for transaction, state, rows in records}
    log(f"the shard has loaded {len(records)} log records")
    every(0.25, resolve)
    every(5, lambda: log(f"tracking {len(states)} transactions"))
    plumbing.serve(prepare=prepare, decide=decide, inquire=inquire, read=read)


be_shard() if NAME in SHARDS else be_coordinator()
