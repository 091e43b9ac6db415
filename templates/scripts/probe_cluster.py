#!/usr/bin/env python3
"""What `topo test` and schedules ask of the cluster.

Usage: probe_cluster.py roles | recovered | write CONCERN
"""

import signal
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
    leave,
    primary_of,
    retry,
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


def write(concern: str) -> None:
    acknowledged = {"w": int(concern) if concern.isdigit() else concern, "j": True}
    hosts = [host for host in hosts_of(CLUSTER["sets"][-1]["config"]) if role_of(host) == "primary"]
    if not hosts:
        raise NotYetError("no member is primary")
    primary = connect(hosts[0])
    reply = primary.test.command("insert", "written", documents=[{}], writeConcern=acknowledged)
    if "writeErrors" in reply or "writeConcernError" in reply:
        raise NotYetError(reply)


if __name__ == "__main__":
    if sys.argv[1] == "roles":
        # `topo ps` ends it so, and Python would wait for the threads.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        hosts = (
            host for replica_set in CLUSTER["sets"] for host in hosts_of(replica_set["config"])
        )
        concurrently(partial(follow, host) for host in hosts)
    elif sys.argv[1] == "write":
        retry("a document is written", partial(write, sys.argv[2]))
    else:
        try:
            check_recovery()
        except (NotYetError, PyMongoError) as error:
            sys.exit(str(error))
    leave()
