"""Puts and deletes keys, and watches all of them from earlier revisions."""

import json
from base64 import b64decode
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from typing import Any

from etcd import call, encoded, request
from topo_workload import CompactedError, Watch, run

EVERY_KEY = {"key": "AA==", "range_end": "AA=="}


class Etcd(Watch):
    errors = (HTTPException,)
    rate = 100

    def open(self) -> None:
        self.server = HTTPConnection(self.node, 2379, timeout=self.timeout)

    def put(self, key: int, value: int) -> int:
        reply = call(self.server, "kv/put", key=encoded(key), value=encoded(value))
        return int(reply["header"]["revision"])

    def delete(self, key: int) -> int | None:
        reply = call(self.server, "kv/deleterange", key=encoded(key))
        return int(reply["header"]["revision"]) if reply.get("deleted") else None

    def watch(self, revision: int) -> list[tuple[Any, bytes, bytes | None]]:
        wanted = EVERY_KEY | {"start_revision": revision}
        with closing(HTTPConnection(self.node, 2379, timeout=self.timeout)) as stream:
            for line in request(stream, "watch", create_request=wanted):
                reply = json.loads(line).get("result", {})
                if "compact_revision" in reply:
                    raise CompactedError(int(reply["compact_revision"]))
                if "events" in reply:
                    return [change(**event["kv"]) for event in reply["events"]]
        return []


def change(mod_revision: str, key: str, value: str = "", **_: str) -> tuple[Any, bytes, Any]:
    return mod_revision, b64decode(key), b64decode(value) or None


run(Etcd)
