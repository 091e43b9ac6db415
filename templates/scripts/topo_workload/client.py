"""What the clients of all models have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from history import Operation

if TYPE_CHECKING:
    from .process import Process


class RefusedError(Exception):
    """The operation certainly did not happen, and never will."""

    def __init__(self, why: object = "refused", reconnect: bool = False) -> None:
        super().__init__(why)
        self.reconnect = reconnect


class ClientMistakeError(BaseException):
    """No list of `errors` may take it for the system's."""


class Client(ABC):
    """One connection to one node. A single thread makes all its calls, which may be `async`."""

    # A key of the topology's `services`, or a list of names. The default is the first key.
    nodes: str | Sequence[str] = ()
    # What the driver raises when the system fails. Anything but these and OSError ends the command.
    errors: tuple[type[Exception], ...] = ()
    # In seconds, for each call.
    timeout: float = 5
    # In each driver command: how many clients, and at most how many operations a second.
    concurrency = 4
    rate: float = 200
    # How many keys are in use at once, and about how many operations each gets.
    keys_at_once = 1
    operations_per_key = 200
    # The history's name, which is by default the template's, its model, and that model's options.
    name = ""
    model: str
    options: Mapping[str, object] = {}

    # These are set before `open`. It is not driving while it prepares or makes the final reads.
    node: str
    is_driving: bool

    def open(self) -> Any:  # noqa: B027
        """Connects to `self.node`."""

    def close(self) -> Any:  # noqa: B027
        """Lets go of what `open` made."""

    def prepare(self) -> Any:  # noqa: B027
        """Runs before the faults begin, and again if it raises."""

    def is_refusal(self, error: Exception) -> bool:
        """Whether this error proves that the operation did not happen."""
        return False

    @classmethod
    def declaration(cls) -> dict[str, object]:
        return {"model": cls.model, **cls.options}

    @classmethod
    @abstractmethod
    def act(cls, process: Process[Any]) -> None:
        """Makes one random operation, or a few that belong together."""

    @classmethod  # noqa: B027
    def read_finally(cls, process: Process[Any]) -> None:
        """Reads all that was written."""


class ReadByKey(Client):
    """For the models in which one read shows all that a key holds."""

    @classmethod
    def read_key(cls, process: Process[Any], key: int) -> Operation:
        with process.reading("read", key=key) as read:
            read.value = cls.as_recorded(process.client.read(key))
        return read

    @staticmethod
    def as_recorded(value: Any) -> object:
        return as_number(value)

    @classmethod
    def read_every_key(cls, process: Process[Any]) -> list[Any]:
        keys = sorted({event["key"] for event in process.history.events() if "key" in event})
        return [process.persist(partial(cls.read_key, process, key)) for key in keys]

    @classmethod
    def read_finally(cls, process: Process[Any]) -> None:
        cls.read_every_key(process)


def as_number(value: object) -> object:
    """Every value that is written is an integer, which a store may give back as text."""
    if not isinstance(value, (str, bytes)):
        return value
    try:
        return int(value)
    except ValueError:
        return repr(value)


def as_numbers(values: Any) -> list[object]:
    if values and isinstance(values, (str, bytes)):
        raise ClientMistakeError(f"a read must return a list of elements, not {values!r:.50}")
    return [as_number(value) for value in values or []]


def as_answer(value: object) -> bool:
    """A forgotten `return` must not be taken for a no, nor the text "0" for a yes."""
    number = as_number(value)
    if not isinstance(number, int):
        raise ClientMistakeError(
            f"a call must return whether it made the change, not {value!r:.50}"
        )
    return bool(number)
