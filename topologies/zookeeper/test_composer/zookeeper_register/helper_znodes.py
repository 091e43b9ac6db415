"""Reads, writes and compares-and-sets znodes, which should be linearizable."""

from kazoo.client import KazooClient
from kazoo.exceptions import BadVersionError, NodeExistsError, NoNodeError

from topo_workload import Register, run
from zk import FAILURES


class Znodes(Register):
    name = "znodes"
    errors = FAILURES
    rate = 100

    def open(self) -> None:
        self.session = KazooClient(self.node, timeout=30)
        self.session.start(timeout=self.timeout)

    def close(self) -> None:
        self.session.stop()
        self.session.close()

    def read(self, key: int) -> int | None:
        # A deposed leader answers `sync` by itself, so only a write shows a server is current.
        self.session.set_async("/", b"").get(timeout=self.timeout)
        return self.fetch(key)[0]

    def write(self, key: int, value: int) -> None:
        try:
            self.store(key, value, version=-1)
        except NoNodeError:
            try:
                self.session.create_async(f"/{key}", b"%d" % value).get(timeout=self.timeout)
            except NodeExistsError:
                self.store(key, value, version=-1)

    def cas(self, key: int, old: int, new: int) -> bool:
        value, version = self.fetch(key)
        try:
            if value == old:
                self.store(key, new, version)
        except BadVersionError:
            return False
        return value == old

    def fetch(self, key: int) -> tuple[int | None, int]:
        """The value and its version."""
        try:
            data, stat = self.session.get_async(f"/{key}").get(timeout=self.timeout)
        except NoNodeError:
            return None, -1
        return int(data), stat.version

    def store(self, key: int, value: int, version: int) -> None:
        self.session.set_async(f"/{key}", b"%d" % value, version).get(timeout=self.timeout)


run(Znodes)
