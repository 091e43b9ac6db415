"""One sequential user of the system. It connects, records each operation, and maps the errors."""

from __future__ import annotations

import random
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import cycle
from typing import Any, Generic, TypeVar, cast

from history import History, Operation

from .client import Client, RefusedError
from .connection import Connection

C = TypeVar("C", bound=Client)
Recording = AbstractContextManager[Operation]

# So that a node that refuses at once does not fill the history.
SECONDS_AFTER_ERROR = 0.1
# The least timeout of a call that prepares or reads finally.
PATIENT_SECONDS = 30
MOST_PRINTED_ERRORS = 20

printed_errors: set[str] = set()


class OutOfTimeError(Exception):
    pass


class Process(Generic[C]):
    def __init__(
        self,
        kind: type[C],
        history: History,
        nodes: Sequence[str],
        seconds: float,
        is_driving: bool,
    ) -> None:
        """Each new connection goes to the next of `nodes`."""
        self.kind, self.history, self.is_driving = kind, history, is_driving
        self.errors: tuple[type[Exception], ...] = (OSError, RefusedError, *kind.errors)
        # What the model wants to remember between operations.
        self.memory: dict[Any, Any] = {}
        self._nodes, self._node = cycle(nodes), ""
        self._deadline, self._due = time.monotonic() + seconds, 0.0
        self._connection: Connection | None = None
        self._last_error = ""

    @property
    def client(self) -> C:
        """Only within an operation."""
        return cast(C, self._connection)

    def draw(self) -> tuple[int, int]:
        """A key, and a value that was never used. All commands move on to new keys together."""
        value, width = self.history.unique(), self.kind.keys_at_once
        generation = value // (width * self.kind.operations_per_key)
        return generation * width + random.randrange(width), value

    def reading(self, f: str, value: Any = None, **keys: object) -> Recording:
        """An operation that changes nothing, and so has failed unless it succeeds."""
        return self._record(f, value, keys, Operation.fail)

    def writing(self, f: str, value: Any = None, **keys: object) -> Recording:
        """An operation that may have happened unless it is refused."""
        return self._record(f, value, keys, Operation.doubt)

    def persist(self, attempt: Callable[[], Operation]) -> Any:
        """Tries one node after another until the operation succeeds, and returns its value."""
        while (operation := attempt()).type != "ok":
            self._recover_from(RefusedError(operation.extra["error"]))
        return operation.value

    def prepare(self) -> None:
        while True:
            self._connect()
            try:
                self.client.prepare()
                return
            except self.errors as error:
                self._recover_from(error)

    def is_refusal(self, error: Exception) -> bool:
        return isinstance(error, RefusedError) or self.client.is_refusal(error)

    def disconnect(self) -> None:
        if self._connection:
            self._connection.abandon()
        self._connection = None

    @contextmanager
    def _record(
        self, f: str, value: Any, keys: dict[str, object], give_up: Callable[[Operation, str], None]
    ) -> Iterator[Operation]:
        self._keep_pace()
        self._connect()
        trouble = None
        with self.history.operation(f, value, node=self._node, **keys) as operation:
            try:
                yield operation
            except self.errors as error:
                is_refusal = self.is_refusal(error)
                (Operation.fail if is_refusal else give_up)(operation, describe(error))
                if not is_refusal or (isinstance(error, RefusedError) and error.reconnect):
                    trouble = error
        if trouble:
            self._recover_from(trouble)

    def _keep_pace(self) -> None:
        if self.is_driving:
            time.sleep(max(min(self._due, self._deadline) - time.monotonic(), 0))
            self._due = time.monotonic() + random.expovariate(
                self.kind.rate / self.kind.concurrency
            )

    def _connect(self) -> None:
        while time.monotonic() < self._deadline:
            if self._connection:
                return
            self._node = next(self._nodes)
            timeout = max(self.kind.timeout, 0 if self.is_driving else PATIENT_SECONDS)
            client = self.kind()
            client.node, client.is_driving, client.timeout = self._node, self.is_driving, timeout
            self._connection = Connection(client, timeout)
            try:
                self.client.open()
            except self.errors as error:
                self._recover_from(error)
        raise OutOfTimeError(self._last_error or "time ran out")

    def _recover_from(self, error: Exception) -> None:
        self._last_error = f"{self._node}: {describe(error)}"
        if self._last_error not in printed_errors and len(printed_errors) < MOST_PRINTED_ERRORS:
            printed_errors.add(self._last_error)
            sys.stderr.write(self._last_error + "\n")
        self.disconnect()
        time.sleep(SECONDS_AFTER_ERROR)


def describe(error: Exception) -> str:
    name = "" if isinstance(error, RefusedError) else f"{type(error).__name__}: "
    return f"{name}{error}"[:200]
