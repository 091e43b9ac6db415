"""Adds unique elements to sets and reads them, so that a lost or stale write shows."""

import random
import sys

from assertions import Assertion
from history import Operation
from mongo_workload import Workload, current_key

WORKLOAD = Workload("set", model="set-full")


def add(key: int) -> None:
    element = WORKLOAD.history.unique()
    with WORKLOAD.operation("add", element, key=key):
        WORKLOAD.collection.update_one({"_id": key}, {"$push": {"elements": element}}, upsert=True)


def read(key: int) -> Operation:
    with WORKLOAD.operation("read", key=key) as operation:
        document = WORKLOAD.collection.find_one({"_id": key})
        operation.value = document["elements"] if document else []
    return operation


def finish() -> None:
    events = WORKLOAD.history.events()
    added = {event["value"] for event in events if (event["f"], event["type"]) == ("add", "ok")}
    lost = sorted(added.difference(*WORKLOAD.read_finally(read, WORKLOAD.keys())))
    Assertion("Always", "No acknowledged add is lost").check(not lost, {"lost": lost[:20]})


if sys.argv[1] == "prepare":
    WORKLOAD.prepare()
elif sys.argv[1] == "drive":
    WORKLOAD.drive(lambda: random.choice([add, add, read])(current_key(seconds=10)))
else:
    finish()
