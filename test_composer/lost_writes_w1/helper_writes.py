"""Inserts unique documents, notes each one that is acknowledged, and in the end looks for them all.

Usage: helper_writes.py write CONCERN | check
"""

import json
import sys
import time
import uuid
from pathlib import Path
from typing import Any

from pymongo import MongoClient
from pymongo.collection import Collection
from pymongo.errors import PyMongoError

from assertions import Assertion

ACKNOWLEDGED = Path("/data/acknowledged_writes")
WRITING_SECONDS = 20
PATIENCE_SECONDS = 300

NOTHING_LOST = Assertion("Always", "No acknowledged write is lost")
REFUSED = Assertion("Sometimes", "A write is refused or times out")


def collection(**options: Any) -> Collection[dict[str, Any]]:
    cluster = json.loads(Path("/scripts/cluster.json").read_text())
    if login := cluster["login"]:
        options |= {"username": login["user"], "password": login["password"]}
    # A retry would hide what the server first said.
    return MongoClient(cluster["uri"], retryWrites=False, **options).test.writes


def write(concern: str) -> None:
    NOTHING_LOST.declare()
    REFUSED.declare()
    writes = collection(w=int(concern) if concern.isdigit() else concern, timeoutMS=2000)
    deadline = time.monotonic() + WRITING_SECONDS
    with ACKNOWLEDGED.open("ab", buffering=0) as acknowledged:
        while time.monotonic() < deadline:
            key = uuid.uuid4().hex
            try:
                writes.insert_one({"_id": key})
            except PyMongoError:
                REFUSED.check(True)
            else:
                acknowledged.write(f"{key}\n".encode())
            time.sleep(0.1)


def read_everything() -> set[str]:
    writes = collection(w="majority", readConcernLevel="majority", timeoutMS=30_000)
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        # A read that shows our own majority write also shows all that will ever survive before it.
        marker = uuid.uuid4().hex
        try:
            writes.insert_one({"_id": marker})
            found = {document["_id"] for document in writes.find()}
        except PyMongoError as error:
            found = set()
            print(f"trying again after: {error}")
        if marker in found:
            return found
        if time.monotonic() > deadline:
            sys.exit("the final read never succeeded")
        time.sleep(1)


def check() -> None:
    acknowledged = ACKNOWLEDGED.read_text().split() if ACKNOWLEDGED.exists() else []
    found = read_everything()
    lost = [key for key in acknowledged if key not in found]
    details = {"acknowledged": len(acknowledged), "lost": len(lost), "first_lost": lost[:3]}
    print(json.dumps(details))
    if acknowledged:
        NOTHING_LOST.check(not lost, details)


if __name__ == "__main__":
    if sys.argv[1] == "write":
        write(sys.argv[2])
    else:
        check()
