#!/usr/bin/env python3
"""Forms the cluster in cluster.json, and ends once every set has taken a majority write.

Each step looks before it acts, so this can run again after any container restarts.
"""

import json
import os
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import chain, repeat
from pathlib import Path
from typing import Any, NoReturn

from pymongo import MongoClient
from pymongo.errors import PyMongoError

Document = dict[str, Any]

CLUSTER: Document = json.loads(Path(__file__).with_name("cluster.json").read_text())
STARTED = time.monotonic()
# The longest setup that Antithesis can be asked to allow.
DEADLINE = STARTED + 30 * 60
POLL_SECONDS = 0.05
REPORT_SECONDS = 15


class NotYetError(Exception):
    """The step may work if it is tried again."""


def say(message: str) -> None:
    sys.stdout.write(f"[{time.monotonic() - STARTED:5.1f} s] {message}\n")
    sys.stdout.flush()


def retry(goal: str, step: Callable[[], object], pause: float = POLL_SECONDS) -> None:
    """`pause` holds for the first second."""
    report_at, hurry_until = time.monotonic() + REPORT_SECONDS, time.monotonic() + 1
    while True:
        try:
            step()
        except (NotYetError, PyMongoError) as error:
            if time.monotonic() > DEADLINE:
                sys.exit(f"gave up waiting until {goal}: {error}")
            if time.monotonic() > report_at:
                say(f"still waiting until {goal}: {error}")
                report_at += REPORT_SECONDS
            time.sleep(pause if time.monotonic() < hurry_until else POLL_SECONDS)
        else:
            say(goal)
            return


def concurrently(tasks: Iterable[Callable[[], None]]) -> None:
    pending = list(tasks)
    with ThreadPoolExecutor(max(len(pending), 1)) as pool:
        for future in [pool.submit(task) for task in pending]:
            future.result()


@cache
def connect(host: str, patience_ms: int = 60_000) -> MongoClient[Document]:
    login = CLUSTER["login"] or {}
    return MongoClient(
        host,
        username=login.get("user"),
        password=login.get("password"),
        directConnection=True,
        serverSelectionTimeoutMS=1000,
        connectTimeoutMS=2000,
        socketTimeoutMS=patience_ms,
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


def initiate(config: Document, first_form: Document) -> None:
    """Asks every member first: a wiped first member must not start a second history."""
    formed = [host for host, hello in greet(config).items() if "setName" in hello]
    if not formed:
        run(hosts_of(config)[0], {"replSetInitiate": first_form})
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
    if 2 * sum("setName" in hello for hello in hellos.values()) <= len(hellos):
        raise NotYetError("too few members have the configuration")
    candidates = [
        (hello["lastWrite"]["opTime"]["t"], hello["lastWrite"]["opTime"]["ts"], -position, host)
        for position, (host, hello) in enumerate(hellos.items())
        if hello["secondary"] and host in hello["hosts"]
    ]
    if not candidates:
        raise NotYetError("no member can stand for election")
    run(max(candidates)[-1], {"replSetStepUp": 1})


def write_to_majority(host: str, patience_ms: int = 10_000) -> None:
    """A real oplog entry, which leaves no data for tests to trip over."""
    reply = run(
        host,
        {
            "appendOplogNote": 1,
            "data": {"msg": "topo setup"},
            "writeConcern": {"w": "majority", "wtimeout": patience_ms},
        },
    )
    if "writeConcernError" in reply:
        raise NotYetError(reply["writeConcernError"]["errmsg"])


def check_members(config: Document, paused: list[str]) -> None:
    for host, hello in greet(config).items():
        if not (hello["isWritablePrimary"] or hello["secondary"] or host in paused):
            raise NotYetError(f"{host} is neither primary nor secondary")


def add_shard(config: Document) -> None:
    router, name = CLUSTER["routers"][0], config["_id"]
    shards = run(router, {"listShards": 1})["shards"]
    if any(shard["host"].startswith(f"{name}/") for shard in shards):
        return
    for command in CLUSTER["before_shards"]:
        run(router, command)
    if config.get("configsvr"):
        run(router, {"transitionFromDedicatedConfigServer": 1})
    else:
        run(router, {"addShard": f"{name}/{hosts_of(config)[0]}", "name": name})


def without_priority_ports(config: Document) -> Document:
    """A shard takes them only once it has joined, and so has the cluster's feature version."""
    members = [
        {key: value for key, value in member.items() if key != "priorityPort"}
        for member in config["members"]
    ]
    return config | {"members": members}


def add_priority_ports(config: Document) -> None:
    primary = primary_of(config)
    current = run(primary, {"replSetGetConfig": 1})["config"]
    if "priorityPort" not in current["members"][0]:
        changes = {"members": config["members"], "version": current["version"] + 1}
        run(primary, {"replSetReconfig": current | changes})


def raise_feature_version(host: str) -> None:
    """A set started with --shardsvr begins at the oldest, and no cluster will raise a lone one."""
    if "--shardsvr" not in run(host, {"getCmdLineOpts": 1})["argv"]:
        return
    newest = ".".join(map(str, run(host, {"buildInfo": 1})["versionArray"][:2]))
    reply = run(host, {"getParameter": 1, "featureCompatibilityVersion": 1})
    if reply["featureCompatibilityVersion"]["version"] != newest:
        run(host, {"setFeatureCompatibilityVersion": newest, "fromConfigServer": True})


def form_set(replica_set: Document) -> None:
    config, is_shard = replica_set["config"], replica_set["is_shard"]
    name = config["_id"]
    first_form = without_priority_ports(config) if is_shard else config
    retry(f"{name} is initiated", lambda: initiate(config, first_form))
    # A member that gets the configuration and finds no primary looks again only a second later.
    retry(f"{name} has a primary", lambda: elect(config), pause=0.005)
    # So does a new secondary that finds nobody ahead of it. The first writes come thick and fast.
    patience = chain(repeat(50, 50), repeat(10_000))
    retry(
        f"{name} takes a majority write",
        lambda: write_to_majority(primary_of(config), next(patience)),
    )
    if is_shard:
        retry(f"{name} is a shard", lambda: add_shard(config))
    elif not CLUSTER["routers"]:
        retry(f"{name} has its newest features", lambda: raise_feature_version(primary_of(config)))
    retry(f"all members of {name} are up", lambda: check_members(config, replica_set["paused"]))
    if first_form != config:
        retry(f"{name} has its priority ports", lambda: add_priority_ports(config))


def check_router(router: str) -> None:
    retry(f"{router} takes a majority write on every shard", lambda: write_to_majority(router))


def entry_point() -> str:
    host: str = CLUSTER["standalone"] or next(iter(CLUSTER["routers"]), "")
    return host or primary_of(CLUSTER["sets"][0]["config"])


def apply(command: Document) -> None:
    retry(f"{next(iter(command))} succeeds", lambda: run(entry_point(), command))


def main() -> None:
    concurrently(partial(form_set, replica_set) for replica_set in CLUSTER["sets"])
    concurrently(partial(check_router, router) for router in CLUSTER["routers"])
    for command in [*CLUSTER["last_commands"], {"ping": 1}]:
        apply(command)


def leave() -> NoReturn:
    """An orderly exit would wait half a second for the driver's monitors."""
    sys.stdout.flush()
    os._exit(0)


if __name__ == "__main__":
    main()
    leave()
