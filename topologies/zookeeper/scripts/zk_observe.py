#!/usr/bin/env python3
"""Prints this server's state under the names of the model's variables, and checks the one property
that the state can show: a leader has every transaction that any server has applied."""

import json
import re
import struct
from pathlib import Path
from typing import Any

from assertions import Assertion
from zk import FAILURES, session

DATA = Path("/data/version-2")
APPLIED = Path("/topo/applied")
LOG_HEADER_BYTES = 16


def logged_zxids() -> list[int]:
    """Each record is a checksum, a length, that many bytes, and an end mark."""
    zxids = []
    for path in DATA.glob("log.*"):
        with path.open("rb") as log:
            log.seek(LOG_HEADER_BYTES)
            while len(head := log.read(12)) == 12 and (length := struct.unpack(">qi", head)[1]):
                zxids.append(struct.unpack_from(">qiq", log.read(length + 1))[2])
    return zxids


def pair(zxid: int) -> list[int]:
    return list(divmod(zxid, 1 << 32))


def observe() -> dict[str, Any]:
    log = Path("/var/log/zk/zookeeper.log").read_text().rpartition("Starting ZooKeeper\n")[2]
    changes = re.findall(r"Peer state changed: (\w+)(?: - (\w+))?", log)
    role, phase = changes[-1] if changes else ("looking", "")
    state: dict[str, Any] = {"state": role.upper(), "zabState": (phase or "election").upper()}
    state |= {name: int((DATA / name).read_text()) for name in ("currentEpoch", "acceptedEpoch")}

    logged = logged_zxids()
    snapshot = max((int(path.suffix[1:], 16) for path in DATA.glob("snapshot.*")), default=0)
    last = max([*logged, snapshot])
    # A snapshot that is named after the start of a later epoch does not tell what it ends in.
    epoch, counter = pair(last)
    state["lastZxid"] = [epoch, counter] if counter else [0, 0] if epoch <= 1 else None
    if phase != "broadcast":
        return state

    earlier = set(map(int, APPLIED.read_text().split())) if APPLIED.exists() else set()
    try:
        with session("127.0.0.1") as client:
            data, stat = client.get_async("/").get(timeout=5)
    except FAILURES:
        return state
    with APPLIED.open("a") as applied:
        applied.write(f"{stat.mzxid}\n")
    if role == "leading":
        lost = [pair(zxid) for zxid in earlier.difference(logged_zxids()) if zxid > snapshot]
        holds = Assertion("Always", "A leader has every transaction that was ever applied")
        holds.check(not lost, {"lost": lost})
    applied_zxid = pair(stat.mzxid)
    return state | {
        "lastCommitted": applied_zxid,
        "lastProcessed": applied_zxid,
        "data": data.decode(),
    }


print(json.dumps(observe()))
