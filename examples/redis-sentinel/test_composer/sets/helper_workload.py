"""Adds to sets, on whichever server the sentinel of the client's own node says is the master."""

from redis import RedisError, Sentinel
from redis.exceptions import ReadOnlyError

from topo_workload import RefusedError, Set, run


class RedisSets(Set):
    errors = (RedisError,)
    timeout = 1

    def open(self) -> None:
        sentinel = Sentinel([(self.node, 26379)], socket_timeout=self.timeout, retry=None)
        self.master = sentinel.master_for("main")

    def close(self) -> None:
        self.master.close()

    def add(self, key: int, element: int) -> None:
        try:
            self.master.sadd(str(key), element)
        except ReadOnlyError as error:
            raise RefusedError(error, reconnect=True) from error

    def read(self, key: int) -> object:
        return self.master.smembers(str(key))


run(RedisSets)
