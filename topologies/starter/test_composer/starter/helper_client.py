"""Replace `call`, `read`, `write` and `role` with calls to your system."""

import json
import sys
import time
from base64 import b64decode, b64encode
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.request import urlopen

NODES = json.loads(Path("/scripts/services.json").read_text())["node"]


def call(node: str, path: str, **fields: object) -> Any:
    body = {name: b64encode(str(value).encode()).decode() for name, value in fields.items()}
    with urlopen(f"http://{node}:2379/v3/{path}", json.dumps(body).encode(), timeout=2) as reply:
        return json.load(reply)


def read(node: str, key: int) -> int | None:
    found = call(node, "kv/range", key=key).get("kvs")
    return int(b64decode(found[0]["value"])) if found else None


def write(node: str, key: int, value: int) -> None:
    call(node, "kv/put", key=key, value=value)


def role(node: str) -> str:
    with suppress(OSError):
        status = call(node, "maintenance/status")
        return "leader" if status.get("leader") == status["header"]["member_id"] else "follower"
    return "unreachable"


def await_a_read(node: str) -> int | None:
    while True:
        with suppress(OSError):
            return read(node, 0)
        time.sleep(0.2)


if __name__ == "__main__":  # The probes of topology.yml.
    for node in NODES:
        print(node, role(node) if sys.argv[1] == "roles" else await_a_read(node))
