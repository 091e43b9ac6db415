"""Keeps each element of a set as a key of its own, so that no later write can hide a lost one."""

from base64 import b64decode
from http.client import HTTPConnection, HTTPException

from etcd import call, encoded
from topo_workload import Set, run


class Etcd(Set):
    errors = (HTTPException,)

    def open(self) -> None:
        self.server = HTTPConnection(self.node, 2379, timeout=self.timeout)

    def add(self, key: int, element: int) -> None:
        call(self.server, "kv/put", key=encoded(f"{key}/{element}"), value=encoded(element))

    def read(self, key: int) -> list[bytes]:
        reply = call(self.server, "kv/range", key=encoded(f"{key}/"), range_end=encoded(f"{key}0"))
        return [b64decode(found["value"]) for found in reply.get("kvs", [])]


run(Etcd)
