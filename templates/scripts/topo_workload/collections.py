"""Clients of sets, counters and queues, and of things that must happen only once."""

from __future__ import annotations

import random
from abc import abstractmethod
from functools import partial
from typing import Any

from assertions import Assertion
from history import Operation

from .client import Client, ReadByKey, as_answer, as_number, as_numbers
from .process import Process


class Set(ReadByKey):
    model = "set-full"
    assertion = "No acknowledged add is lost"

    @abstractmethod
    def add(self, key: int, element: int) -> Any: ...

    @abstractmethod
    def read(self, key: int) -> Any:
        """All its elements."""

    @classmethod
    def act(cls, process: Process[Set]) -> None:
        key, element = process.draw()
        if random.random() < 0.25:
            cls.read_key(process, key)
            return
        with process.writing("add", element, key=key):
            process.client.add(key, element)

    @classmethod
    def read_finally(cls, process: Process[Set]) -> None:
        events = process.history.events()
        added = {event["value"] for event in events if (event["f"], event["type"]) == ("add", "ok")}
        lost = sorted(added.difference(*cls.read_every_key(process)))
        if added:
            Assertion("Always", cls.assertion).check(not lost, {"lost": lost[:20]})

    @staticmethod
    def as_recorded(value: Any) -> object:
        return as_numbers(value)


class Counter(ReadByKey):
    model = "counter"

    @abstractmethod
    def add(self, key: int, amount: int) -> Any: ...

    @abstractmethod
    def read(self, key: int) -> Any:
        """None or 0 if nothing was added."""

    @classmethod
    def act(cls, process: Process[Counter]) -> None:
        key, _ = process.draw()
        if random.random() < 0.5:
            cls.read_key(process, key)
            return
        with process.writing("add", random.randint(1, 5), key=key) as add:
            process.client.add(key, add.value)

    @staticmethod
    def as_recorded(value: Any) -> object:
        return as_number(value or 0)


class Queue(Client):
    model = "total-queue"

    @abstractmethod
    def enqueue(self, element: int) -> Any: ...

    @abstractmethod
    def dequeue(self) -> Any:
        """None if the queue is empty."""

    @classmethod
    def act(cls, process: Process[Queue]) -> None:
        # A little more goes in than comes out, so that a fault finds something to lose.
        if random.random() < 0.48:
            dequeue(process)
            return
        with process.writing("enqueue", process.history.unique()) as enqueue:
            process.client.enqueue(enqueue.value)

    @classmethod
    def read_finally(cls, process: Process[Queue]) -> None:
        while process.persist(partial(dequeue, process)) is not None:
            pass


def dequeue(process: Process[Queue]) -> Operation:
    with process.writing("dequeue") as operation:
        operation.value = as_number(process.client.dequeue())
    return operation


class UniqueIds(Client):
    model = "unique-ids"

    @abstractmethod
    def generate(self) -> Any: ...

    @classmethod
    def act(cls, process: Process[UniqueIds]) -> None:
        with process.writing("generate") as generate:
            made = process.client.generate()
            generate.value = made if isinstance(made, (int, str, type(None))) else repr(made)


class Idempotence(ReadByKey):
    model = "idempotence"
    keys_at_once = 4
    operations_per_key = 6

    @abstractmethod
    def create(self, key: int, content: int) -> Any:
        """Returns whether it made the record, which it must not if there is one."""

    @abstractmethod
    def read(self, key: int) -> Any:
        """The content, or None."""

    @classmethod
    def act(cls, process: Process[Idempotence]) -> None:
        key, content = process.draw()
        if random.random() < 0.5:
            cls.read_key(process, key)
            return
        with process.writing("create", content, key=key) as create:
            create.value = as_answer(process.client.create(key, content))
