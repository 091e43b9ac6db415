"""Forms the cluster, and says how it is doing."""

import json
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from pymongo import MongoClient
from pymongo.errors import OperationFailure, PyMongoError

GROUPS: dict[str, list[str]] = json.loads(Path("/scripts/services.json").read_text())
SHARDS = ["left", "right"]
# A short one makes for many failovers.
ELECTION_MILLISECONDS = 2000


@cache
def admin(host: str) -> Any:
    client: MongoClient[Any] = MongoClient(host, directConnection=True, timeoutMS=500)
    return client.admin


def role_of(host: str) -> str:
    try:
        hello = admin(host).command("isMaster")
    except PyMongoError:
        return "down"
    return "primary" if hello["ismaster"] else "secondary" if hello.get("secondary") else "other"


def form() -> None:
    for name in ["config", *SHARDS]:
        members = [{"_id": number, "host": host} for number, host in enumerate(GROUPS[name])]
        settings = {"electionTimeoutMillis": ELECTION_MILLISECONDS, "heartbeatIntervalMillis": 500}
        config = {"_id": name, "members": members, "settings": settings}
        first: MongoClient[Any] = MongoClient(GROUPS[name][0], directConnection=True)
        first.admin.command("replSetInitiate", config | {"configsvr": name == "config"})
    router: MongoClient[Any] = MongoClient("router", serverSelectionTimeoutMS=120_000)
    for name in SHARDS:
        for _ in range(60):
            with suppress(OperationFailure):
                router.admin.command("addShard", f"{name}/{GROUPS[name][0]}", name=name)
                break
            time.sleep(1)


def roles() -> None:
    while True:
        for host in (host for name in SHARDS for host in GROUPS[name]):
            print(host, role_of(host), flush=True)
        time.sleep(0.3)


def ready() -> None:
    for name in SHARDS:
        if (seen := sorted(map(role_of, GROUPS[name]))) != ["primary", "secondary", "secondary"]:
            sys.exit(f"{name} has {seen}")


{"form": form, "roles": roles, "ready": ready}[sys.argv[1]]()
