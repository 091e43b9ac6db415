"""Transactions that append to lists and read them, which MongoDB runs under snapshot isolation."""

import os
import random
import sys
from typing import Any

from assertions import Assertion
from history import Operation
from mongo_workload import Workload, current_key

Step = list[Any]

KEYS_AT_ONCE = 4
CONSISTENCY = os.environ.get("CONSISTENCY", "snapshot-isolation")
WORKLOAD = Workload("list_append", model="list-append", consistency=CONSISTENCY)


def transact(steps: list[Step]) -> Operation:
    with WORKLOAD.transaction("txn", steps) as (operation, session):
        done = []
        for f, key, value in steps:
            if f == "append":
                change = {"$push": {"elements": value}}
                WORKLOAD.collection.update_one({"_id": key}, change, upsert=True, session=session)
            else:
                document = WORKLOAD.collection.find_one({"_id": key}, session=session)
                value = document["elements"] if document else []
            done.append([f, key, value])
        operation.value = done
    return operation


def random_step() -> Step:
    key = current_key(seconds=5) * KEYS_AT_ONCE + random.randrange(KEYS_AT_ONCE)
    return ["r", key, None] if random.random() < 0.5 else ["append", key, WORKLOAD.history.unique()]


def steps_so_far(outcome: str) -> list[Step]:
    events = WORKLOAD.history.events()
    return [step for event in events if event["type"] == outcome for step in event["value"]]


def finish() -> None:
    appended = {element for f, _, element in steps_so_far("ok") if f == "append"}
    keys = sorted({key for _, key, _ in steps_so_far("invoke")})
    reads = WORKLOAD.read_finally(lambda key: transact([["r", key, None]]), keys)
    lost = sorted(appended.difference(*(elements for [(_, _, elements)] in reads)))
    Assertion("Always", "No acknowledged append is lost").check(not lost, {"lost": lost[:20]})


if sys.argv[1] == "prepare":
    WORKLOAD.prepare()
elif sys.argv[1] == "drive":
    WORKLOAD.drive(lambda: transact([random_step() for _ in range(random.randint(1, 4))]))
else:
    finish()
