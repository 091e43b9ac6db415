"""etcd's JSON gateway. As a program, it is the topology's probes."""

import json
import sys
import time
from contextlib import suppress
from http.client import HTTPConnection, HTTPException
from typing import Any

NODES = ["etcd1", "etcd2", "etcd3"]


class Gateway(HTTPConnection):
    def __init__(self, node: str, timeout: float) -> None:
        super().__init__(node, 2379, timeout=timeout)

    def call(self, path: str, **body: object) -> Any:
        self.request("POST", f"/v3/{path}", json.dumps(body))
        if "error" in (reply := json.load(self.getresponse())):
            raise HTTPException(reply["error"])
        return reply


def roles() -> None:
    while True:
        for node in NODES:
            with suppress(OSError, HTTPException):
                status = Gateway(node, 0.2).call("maintenance/status")
                leads = status.get("leader") == status["header"]["member_id"]
                print(node, "leader" if leads else "follower", flush=True)
        time.sleep(0.2)


def ready() -> None:
    for node in NODES:
        Gateway(node, 10).call("kv/range", key="AA==")


if __name__ == "__main__":
    {"roles": roles, "ready": ready}[sys.argv[1]]()
