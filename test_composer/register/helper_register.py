"""Reads, writes and compares-and-sets single documents, which should be linearizable."""

import random
import sys

from history import Operation
from mongo_workload import Workload, current_key

WORKLOAD = Workload("register", model="cas-register")
last_known: dict[int, int | None] = {}


def read(key: int) -> Operation:
    with WORKLOAD.operation("read", key=key) as operation:
        document = WORKLOAD.collection.find_one({"_id": key})
        operation.value = last_known[key] = document["value"] if document else None
    return operation


def write(key: int) -> None:
    value = last_known[key] = WORKLOAD.history.unique()
    with WORKLOAD.operation("write", value, key=key):
        WORKLOAD.collection.update_one({"_id": key}, {"$set": {"value": value}}, upsert=True)


def cas(key: int) -> None:
    old, new = last_known.get(key) or 0, WORKLOAD.history.unique()
    with WORKLOAD.operation("cas", [old, new], key=key) as operation:
        change = {"$set": {"value": new}}
        if not WORKLOAD.collection.update_one({"_id": key, "value": old}, change).matched_count:
            operation.fail("mismatch")


if sys.argv[1] == "prepare":
    WORKLOAD.prepare()
elif sys.argv[1] == "drive":
    WORKLOAD.drive(lambda: random.choice([read, read, write, cas])(current_key(seconds=5)))
else:
    WORKLOAD.read_finally(read, WORKLOAD.keys())
