"""Publishes messages to a stream with three replicas, and reads them back by their sequence."""

import logging
import time

import nats
from nats.js.errors import NoStreamResponseError, NotFoundError

from topo_workload import Log, run

logging.disable(logging.CRITICAL)

NO_SUCH_MESSAGE = 10037
STREAM_DUE = time.monotonic() + 15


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
            is_at_end = error.err_code == NO_SUCH_MESSAGE
            if not is_at_end and (self.is_driving or not await self.is_stream_lost()):
                raise
        return records

    async def is_stream_lost(self) -> bool:
        """A restarted cluster may deny a stream that has a leader, or soon will."""
        try:
            await self.stream.publish("log", stream="another")  # A leader refuses this.
        except NoStreamResponseError:
            return time.monotonic() > STREAM_DUE
        return False


run(JetStream)
