"""Calls etcd's JSON gateway. As a program, it compacts the history up to the latest revision."""

import json
import os
from base64 import b64encode
from http.client import HTTPConnection, HTTPException, HTTPResponse
from typing import Any


def encoded(value: object) -> str:
    return b64encode(str(value).encode()).decode()


def request(connection: HTTPConnection, path: str, **body: object) -> HTTPResponse:
    connection.request("POST", f"/v3/{path}", json.dumps(body))
    reply = connection.getresponse()
    if reply.status != 200:
        raise HTTPException(reply.read().decode())
    return reply


def call(connection: HTTPConnection, path: str, **body: object) -> Any:
    return json.load(request(connection, path, **body))


if __name__ == "__main__":
    server = HTTPConnection(os.environ["TOPO_TARGET"], 2379, timeout=5)
    revision = call(server, "kv/range", key=encoded(0))["header"]["revision"]
    call(server, "kv/compaction", revision=revision, physical=True)
    print(f"up to revision {revision}")
