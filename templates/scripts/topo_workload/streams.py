"""Clients of logs, and of stores that can be watched."""

from __future__ import annotations

import random
from abc import abstractmethod
from functools import partial
from typing import Any

from history import Operation

from .client import Client, RefusedError, as_number
from .process import Process


class Log(Client):
    model = "log"
    keys_at_once = 2
    operations_per_key = 1000

    @abstractmethod
    def send(self, key: int, value: int) -> Any:
        """Returns the record's offset."""

    @abstractmethod
    def poll(self, key: int, offset: int) -> Any:
        """The next few `(offset, value)` from `offset` on. Only at the log's end are there none."""

    @classmethod
    def act(cls, process: Process[Log]) -> None:
        key, value = process.draw()
        if random.random() < 0.7:
            with process.writing("send", [["send", key, value]]) as send:
                send.value = [["send", key, [process.client.send(key, value), value]]]
            return
        if key not in process.memory:
            first = key - key % cls.keys_at_once
            assign(process, list(range(first, first + cls.keys_at_once)))
        poll(process, key)

    @classmethod
    def read_finally(cls, process: Process[Log]) -> None:
        sends = (event for event in process.history.events() if event["f"] == "send")
        assign(process, sorted({send["value"][0][1] for send in sends}))
        for key in process.memory:
            while process.persist(partial(poll, process, key))[0][1][key]:
                pass


def assign(process: Process[Log], keys: list[int]) -> None:
    """The process keeps its own offsets, so this asks nothing of the system."""
    with process.history.operation("assign", keys, seek_to_beginning=True):
        process.memory = dict.fromkeys(keys, 0)


def poll(process: Process[Log], key: int) -> Operation:
    with process.reading("poll", [["poll"]]) as operation:
        polled = process.client.poll(key, process.memory[key])
        records = [[offset, as_number(value)] for offset, value in polled]
        operation.value = [["poll", {key: records}]]
        if records:
            process.memory[key] = records[-1][0] + 1
    return operation


class CompactedError(RefusedError):
    """A watch cannot start before `revision`."""

    def __init__(self, revision: int) -> None:
        super().__init__(f"compacted to {revision}")
        self.revision = revision


class Watch(Client):
    model = "watch"
    keys_at_once = 4
    first_revision = 1

    @abstractmethod
    def put(self, key: int, value: int) -> Any:
        """Returns the revision that it made."""

    @abstractmethod
    def delete(self, key: int) -> Any:
        """Returns the revision that it made, or None if there was nothing to delete."""

    @abstractmethod
    def watch(self, revision: int) -> Any:
        """The next few `(revision, key, value)` from `revision` on. A delete's value is None."""

    @classmethod
    def act(cls, process: Process[Watch]) -> None:
        (key, value), chance = process.draw(), random.random()
        # A watch begins where this process has written, so that it has something to get.
        if chance < 0.45 or not process.memory:
            put(process, key, value)
        elif chance < 0.8:
            with process.writing("delete", key=key) as delete:
                delete.extra["revision"] = process.client.delete(key)
                if delete.extra["revision"] is None:
                    delete.fail("absent")
        elif chance < 0.82:
            watch(process, cls.first_revision)
        elif process.memory["next"] <= process.memory["written"]:
            watch(process, process.memory["next"])

    @classmethod
    def read_finally(cls, process: Process[Watch]) -> None:
        process.persist(partial(put, process, *process.draw()))
        process.memory["next"] = cls.first_revision
        while process.memory["next"] <= process.memory["written"]:
            process.persist(lambda: watch(process, process.memory["next"]))


def put(process: Process[Watch], key: int, value: int) -> Operation:
    with process.writing("put", value, key=key) as operation:
        revision = operation.extra["revision"] = int(process.client.put(key, value))
        process.memory["written"] = revision
        process.memory.setdefault("next", revision)
    return operation


def watch(process: Process[Watch], start: int) -> Operation:
    with process.reading("watch", start) as operation:
        try:
            events = process.client.watch(start)
        except CompactedError as error:
            process.memory["next"] = operation.extra["compacted"] = error.revision
            raise
        operation.value = [[int(at), as_number(key), as_number(value)] for at, key, value in events]
        if operation.value:
            process.memory["next"] = max(process.memory["next"], operation.value[-1][0] + 1)
    return operation
