#!/usr/bin/env python3
"""A ZooKeeper client for probes, schedules and traces. Its register is the root node's data.

Usage: zk.py roles | serving [SERVER...] | write SERVER VALUE | send SERVER VALUE | read SERVER...
"""

import json
import logging
import os
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path

from kazoo.client import KazooClient
from kazoo.exceptions import KazooException
from kazoo.handlers.threading import KazooTimeoutError

from history import History, Operation

SERVERS: list[str] = json.loads(Path(__file__).with_name("services.json").read_text())["zk"]
FAILURES = (KazooException, KazooTimeoutError)
REQUEST_SECONDS = 5
PATIENCE_SECONDS = 90

logging.disable(logging.CRITICAL)


def role_of(server: str) -> str:
    try:
        with socket.create_connection((server, 2181), timeout=2) as connection:
            connection.sendall(b"srvr")
            answer = connection.makefile().read()
    except OSError:
        return "unreachable"
    return answer.partition("Mode: ")[2].partition("\n")[0] or "looking"


@contextmanager
def session(server: str) -> Iterator[KazooClient]:
    client = KazooClient(server, timeout=30)
    client.start(timeout=REQUEST_SECONDS)
    try:
        yield client
    finally:
        client.stop()
        client.close()


def until_done(server: str, action: Callable[[KazooClient], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        try:
            if role_of(server) in ("leader", "follower"):
                with session(server) as client:
                    action(client)
                return
        except FAILURES as error:
            print(f"{server}: {error!r}")
        time.sleep(0.2)
    sys.exit(f"{server} did not serve the request within {PATIENCE_SECONDS} s")


def recorded(f: str, value: str | None = None) -> AbstractContextManager[Operation]:
    # During a model's trace, the model is the check.
    if Path("/topo/patient").exists():
        return nullcontext(Operation(value))
    return History("root", model="cas-register").operation(f, value)


def write(value: str, client: KazooClient) -> None:
    with recorded("write", value):
        client.set_async("/", value.encode()).get(timeout=PATIENCE_SECONDS)


def read(client: KazooClient) -> None:
    with recorded("read") as operation:
        client.sync_async("/").get(timeout=REQUEST_SECONDS)
        operation.value = client.get_async("/").get(timeout=REQUEST_SECONDS)[0].decode() or None
    print(operation.value)


def in_background(server: str, action: Callable[[KazooClient], object]) -> None:
    """Returns once it is connected. A server drops a request whose client has left."""
    connected, announce = os.pipe()
    if os.fork():
        os.close(announce)
        sys.exit(0 if os.read(connected, 1) else f"cannot connect to {server}")
    os.setsid()
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    with session(server) as client:
        os.write(announce, b"!")
        action(client)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["roles"]:
            while True:
                print("\n".join(f"{server} {role_of(server)}" for server in SERVERS))
                time.sleep(0.5)
        case ["serving", *servers]:
            for server in servers or SERVERS:
                until_done(server, lambda client: client.sync_async("/").get(timeout=5))
        case ["write", server, value]:
            until_done(server, partial(write, value))
        case ["send", server, value]:
            in_background(server, partial(write, value))
        case ["read", *servers]:
            for server in servers:
                until_done(server, read)
        case _:
            sys.exit(__doc__)
