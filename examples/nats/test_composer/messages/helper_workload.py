"""Publishes messages to a stream with three replicas, and reads them back by their sequence."""

import logging

import nats
from nats.js.errors import NotFoundError

from topo_workload import Log, run

logging.disable(logging.CRITICAL)

NO_SUCH_MESSAGE = 10037


class JetStream(Log):
    errors = (nats.errors.Error,)
    timeout = 2
    rate = 100
    # The stream is the only log.
    keys_at_once = 1
    operations_per_key = 10**9

    async def open(self) -> None:
        self.connection = await nats.connect(self.node, allow_reconnect=False)
        self.stream = self.connection.jetstream(timeout=2)

    async def close(self) -> None:
        await self.connection.close()

    async def prepare(self) -> None:
        await self.stream.add_stream(name="log", num_replicas=3)

    async def send(self, key: int, value: int) -> object:
        return (await self.stream.publish("log", b"%d" % value)).seq

    async def poll(self, key: int, offset: int) -> list[tuple[int, object]]:
        records: list[tuple[int, object]] = []
        try:
            while len(records) < 10:
                message = await self.stream.get_msg("log", max(offset, 1) + len(records))
                records.append((message.seq, message.data))
        except NotFoundError as error:
            # After a restart, the cluster may also say that the stream is not found.
            if error.err_code != NO_SUCH_MESSAGE:
                raise
        return records


run(JetStream)
