#!/usr/bin/env python3
"""The official client, with each request and its server timestamp recorded in a history.

As a program: ledger.py setup | ping
"""

import atexit
import dataclasses
import importlib.metadata
import json
import os
import random
import re
import signal
import socket
import sys
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import tigerbeetle as tb
from tigerbeetle import bindings

from assertions import Assertion
from history import History

# An account, a transfer or a filter, without its zeros, and with its flags by name.
Fields = dict[str, Any]

ADDRESSES = Path("/data/addresses")
REQUEST_SECONDS = 5.0
FINAL_READ_SECONDS = 300.0
IDS_PER_LOOKUP = 128
BALANCES = ["debits_pending", "debits_posted", "credits_pending", "credits_posted"]
ARGUMENTS = {
    "create-accounts": (tb.Account, tb.AccountFlags),
    "create-transfers": (tb.Transfer, tb.TransferFlags),
    "get-account-transfers": (tb.AccountFilter, tb.AccountFilterFlags),
    "query-accounts": (tb.QueryFilter, tb.QueryFilterFlags),
    "query-transfers": (tb.QueryFilter, tb.QueryFilterFlags),
}


def note_timestamp(context: int, packet: object, timestamp: int, data: object, size: int) -> None:
    TimedClient.timestamp = timestamp
    tb.ClientSync._c_on_completion(context, packet, timestamp, data, size)


class TimedClient(tb.ClientSync):  # type: ignore[misc]
    """Keeps the timestamp of the last reply, which the client's own callback throws away."""

    timestamp = 0
    _c_on_completion = staticmethod(bindings.OnCompletion(note_timestamp))


@cache
def client() -> TimedClient:
    made = TimedClient(cluster_id=0, replica_addresses=ADDRESSES.read_text())
    # Its thread would otherwise call into an interpreter that is shutting down.
    atexit.register(made.close)
    return made


def time_out(*_: object) -> None:
    raise TimeoutError


def send(f: str, value: Any, seconds: float) -> list[Any]:
    def native(fields: Fields) -> object:
        kind, flags = ARGUMENTS[f]
        zeros = {field.name: 0 for field in dataclasses.fields(kind)}
        bits = sum(flags[name.upper()] for name in fields.get("flags", []))
        return kind(**zeros | fields | {"flags": flags(bits)})

    def plain(record: Any) -> Fields:
        flags = [flag.name.lower() for flag in type(record.flags)(record.flags)]
        fields = dataclasses.asdict(record) | {"flags": flags}
        return {name: field for name, field in fields.items() if field}

    if f.startswith("create"):
        argument: object = [native(fields) for fields in value]
    else:
        argument = value if f.startswith("lookup") else native(value)
    request = getattr(client(), f.replace("-", "_"))
    signal.signal(signal.SIGALRM, time_out)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    reply = request(argument)
    signal.setitimer(signal.ITIMER_REAL, 0)
    if not f.startswith("create"):
        return [plain(record) for record in reply]
    refusals = {refusal.index: refusal.result.name.lower() for refusal in reply}
    return [refusals.get(index, "ok") for index in range(len(value))]


class Ledger:
    def __init__(self, name: str, **declaration: object) -> None:
        self.history = History(name, final_reads=True, **declaration)

    def request(self, f: str, value: Any, seconds: float = REQUEST_SECONDS) -> list[Any]:
        """A client cannot take a request back, so one that times out ends the command."""
        try:
            with self.history.operation(f, value) as operation:
                answer = operation.value = send(f, value, seconds)
                operation.extra["timestamp"] = TimedClient.timestamp
        except (TimeoutError, tb.PacketError) as error:
            if seconds == FINAL_READ_SECONDS:
                self.history.abandon_final_reads(repr(error))
            print(f"{f}: {error!r}")
            os._exit(0)
        return answer

    def new_ids(self, count: int) -> list[int]:
        first = 100 * self.history.unique()
        return list(range(first, first + count))

    def drive(self, act: Callable[[], object]) -> None:
        deadline = time.monotonic() + float(os.environ.get("DRIVE_SECONDS", 20))
        while time.monotonic() < deadline:
            act()
            time.sleep(random.expovariate(20))

    def read_finally(self) -> None:
        """Accounts go first, so that any transfer that their balances count is then seen."""
        found = {kind: self.look_up_everything(kind) for kind in ("accounts", "transfers")}
        self.history.finish_final_reads()
        lost = sorted(self.acknowledged_transfers() - {it["id"] for it in found["transfers"]})
        Assertion("Always", "No acknowledged transfer is lost").check(not lost, lost[:20])

    def look_up_everything(self, kind: str) -> list[Fields]:
        events = (event for event in self.history.events() if event["f"] == f"create-{kind}")
        asked = (event["value"] for event in events if event["type"] == "invoke")
        ids = sorted({record.get("id", 0) for batch in asked for record in batch})
        batches = (ids[at : at + IDS_PER_LOOKUP] for at in range(0, len(ids), IDS_PER_LOOKUP))
        replies = (self.request(f"lookup-{kind}", batch, FINAL_READ_SECONDS) for batch in batches)
        return [record for reply in replies for record in reply]

    def acknowledged_transfers(self) -> set[int]:
        asked, created = {}, set()
        for event in (it for it in self.history.events() if it["f"] == "create-transfers"):
            if event["type"] == "invoke":
                asked[event["process"]] = event["value"]
            elif event["type"] == "ok":
                pairs = zip(asked[event["process"]], event["value"], strict=True)
                created |= {transfer["id"] for transfer, result in pairs if result == "ok"}
        return created


def set_up() -> None:
    replicas = json.loads(Path(__file__).with_name("services.json").read_text())["replica"]
    ADDRESSES.write_text(",".join(f"{socket.gethostbyname(name)}:3000" for name in replicas))
    [server] = re.findall(r"\d+\.\d+\.\d+", Path(f"/data/{replicas[0]}.version").read_text())
    if (own := importlib.metadata.version("tigerbeetle")) != server:
        sys.exit(f"the server is {server}, the client {own}: add --pip tigerbeetle=={server}")
    send("lookup-accounts", [1], FINAL_READ_SECONDS)


if __name__ == "__main__":
    set_up() if sys.argv[1] == "setup" else send("lookup-accounts", [1], REQUEST_SECONDS)
