#!/usr/bin/env python3
"""What `topo test` asks of the cluster: `roles` as they change, or whether it has `recovered`."""

import sys
import time
from functools import partial

from pymongo.errors import PyMongoError

from form_cluster import (
    CLUSTER,
    NotYetError,
    check_members,
    concurrently,
    connect,
    entry_point,
    hosts_of,
    primary_of,
    run,
    write_to_majority,
)

POLL_SECONDS = 0.4


def role_of(host: str) -> str:
    try:
        hello = connect(host, patience_ms=2000).admin.command("hello")
    except PyMongoError:
        return "unreachable"
    if hello["isWritablePrimary"]:
        return "primary"
    return "secondary" if hello["secondary"] else "recovering"


def follow(host: str) -> None:
    while True:
        sys.stdout.write(f"{host.partition(':')[0]} {role_of(host)}\n")
        sys.stdout.flush()
        time.sleep(POLL_SECONDS)


def check_recovery() -> None:
    for replica_set in CLUSTER["sets"]:
        check_members(replica_set["config"], replica_set["paused"])
        write_to_majority(primary_of(replica_set["config"]))
    for router in CLUSTER["routers"]:
        write_to_majority(router)
    run(entry_point(), {"ping": 1})


if __name__ == "__main__":
    if sys.argv[1] == "roles":
        hosts = (
            host for replica_set in CLUSTER["sets"] for host in hosts_of(replica_set["config"])
        )
        concurrently(partial(follow, host) for host in hosts)
    else:
        try:
            check_recovery()
        except (NotYetError, PyMongoError) as error:
            sys.exit(str(error))
