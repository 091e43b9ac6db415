#!/usr/bin/env python3
"""Forms the cluster in cluster.json, and ends once every set has taken a majority write.

Each step looks before it acts, so this can run again after any container restarts.
"""

import json
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

from pymongo import MongoClient
from pymongo.errors import PyMongoError

Document = dict[str, Any]

CLUSTER: Document = json.loads(Path(__file__).with_name("cluster.json").read_text())
STARTED = time.monotonic()
# The longest setup that Antithesis can be asked to allow.
DEADLINE = STARTED + 30 * 60
POLL_SECONDS = 0.1
REPORT_SECONDS = 15


class NotYetError(Exception):
    """The step may work if it is tried again."""


def say(message: str) -> None:
    sys.stdout.write(f"[{time.monotonic() - STARTED:5.1f} s] {message}\n")
    sys.stdout.flush()


def retry(goal: str, step: Callable[[], object]) -> None:
    report_at = time.monotonic() + REPORT_SECONDS
    while True:
        try:
            step()
        except (NotYetError, PyMongoError) as error:
            if time.monotonic() > DEADLINE:
                sys.exit(f"gave up waiting until {goal}: {error}")
            if time.monotonic() > report_at:
                say(f"still waiting until {goal}: {error}")
                report_at += REPORT_SECONDS
            time.sleep(POLL_SECONDS)
        else:
            say(goal)
            return


def concurrently(tasks: Iterable[Callable[[], None]]) -> None:
    pending = list(tasks)
    with ThreadPoolExecutor(max(len(pending), 1)) as pool:
        for future in [pool.submit(task) for task in pending]:
            future.result()


@cache
def connect(host: str) -> MongoClient[Document]:
    return MongoClient(
        host,
        directConnection=True,
        serverSelectionTimeoutMS=1000,
        connectTimeoutMS=2000,
        socketTimeoutMS=60_000,
    )


def run(host: str, command: Document) -> Document:
    return connect(host).admin.command(command)


def hosts_of(config: Document) -> list[str]:
    return [member["host"] for member in config["members"]]


def greet(config: Document) -> dict[str, Document]:
    return {host: run(host, {"hello": 1}) for host in hosts_of(config)}


def primary_of(config: Document) -> str:
    for host, hello in greet(config).items():
        if hello["isWritablePrimary"]:
            return host
    raise NotYetError("no member is primary")


def initiate(config: Document) -> None:
    """Asks every member first: a wiped first member must not start a second history."""
    formed = [host for host, hello in greet(config).items() if "setName" in hello]
    if not formed:
        run(hosts_of(config)[0], {"replSetInitiate": config})
        return
    found = run(formed[0], {"replSetGetConfig": 1})["config"]
    if set(hosts_of(found)) != set(hosts_of(config)):
        sys.exit(
            f"{formed[0]} holds the data of another topology, with members {hosts_of(found)}; "
            "`topo up --fresh` starts without it"
        )


def elect(config: Document) -> None:
    """Calls an election now, which spares the wait for the election timeout."""
    hellos = greet(config)
    if any(hello.get("primary") for hello in hellos.values()):
        return
    candidates = [
        (hello["lastWrite"]["opTime"]["t"], hello["lastWrite"]["opTime"]["ts"], -position, host)
        for position, (host, hello) in enumerate(hellos.items())
        if hello["secondary"] and host in hello["hosts"]
    ]
    if not candidates:
        raise NotYetError("no member can stand for election")
    run(max(candidates)[-1], {"replSetStepUp": 1})


def write_to_majority(host: str) -> None:
    """A real oplog entry, which leaves no data for tests to trip over."""
    reply = run(
        host,
        {
            "appendOplogNote": 1,
            "data": {"msg": "topo setup"},
            "writeConcern": {"w": "majority", "wtimeout": 10_000},
        },
    )
    if "writeConcernError" in reply:
        raise NotYetError(reply["writeConcernError"]["errmsg"])


def check_members(config: Document) -> None:
    for host, hello in greet(config).items():
        if not (hello["isWritablePrimary"] or hello["secondary"]):
            raise NotYetError(f"{host} is neither primary nor secondary")


def add_shard(config: Document) -> None:
    router, name = CLUSTER["routers"][0], config["_id"]
    if all(shard["_id"] != name for shard in run(router, {"listShards": 1})["shards"]):
        run(router, {"addShard": f"{name}/{hosts_of(config)[0]}", "name": name})


def form_set(replica_set: Document) -> None:
    config = replica_set["config"]
    name = config["_id"]
    retry(f"{name} is initiated", lambda: initiate(config))
    retry(f"{name} has a primary", lambda: elect(config))
    retry(f"{name} takes a majority write", lambda: write_to_majority(primary_of(config)))
    if replica_set["is_shard"]:
        retry(f"{name} is a shard", lambda: add_shard(config))
    retry(f"all members of {name} are up", lambda: check_members(config))


def check_router(router: str) -> None:
    retry(f"{router} takes a majority write on every shard", lambda: write_to_majority(router))


def main() -> None:
    concurrently(partial(form_set, replica_set) for replica_set in CLUSTER["sets"])
    concurrently(partial(check_router, router) for router in CLUSTER["routers"])


if __name__ == "__main__":
    main()
