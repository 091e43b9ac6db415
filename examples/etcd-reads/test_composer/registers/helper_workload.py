"""Reads and writes a few keys. A client waits out a pause, so that it sees what follows one."""

from base64 import b64decode, b64encode
from http.client import HTTPException

from gateway import Gateway
from topo_workload import Register, run


def text(number: int) -> str:
    return b64encode(b"%d" % number).decode()


class Registers(Register):
    errors = (HTTPException,)
    concurrency, rate, timeout = 6, 100, 8

    def open(self) -> None:
        self.server = Gateway(self.node, self.timeout)

    def write(self, key: int, value: int) -> None:
        self.server.call("kv/put", key=text(key), value=text(value))

    def read(self, key: int) -> bytes | None:
        found = self.server.call("kv/range", key=text(key)).get("kvs")
        return b64decode(found[0]["value"]) if found else None


run(Registers)
