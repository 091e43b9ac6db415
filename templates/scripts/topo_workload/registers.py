"""Clients of things that should be linearizable."""

from __future__ import annotations

import random
from abc import abstractmethod
from functools import partial
from typing import Any

from history import Operation

from .client import Client, as_answer, as_number
from .process import Process


class Register(Client):
    """It may also have `cas(key, old, new)`, which returns whether the value was `old`."""

    model = "cas-register"
    keys_at_once = 2

    @abstractmethod
    def read(self, key: int) -> Any:
        """None if it was never written."""

    @abstractmethod
    def write(self, key: int, value: int) -> Any: ...

    @classmethod
    def act(cls, process: Process[Any]) -> None:
        (key, value), chance = process.draw(), random.random()
        if chance < 0.25:
            with process.writing("write", value, key=key):
                process.client.write(key, value)
            return
        old = read_register(process, key).value
        if chance > 0.6 and hasattr(cls, "cas") and isinstance(old, int):
            with process.writing("cas", [old, value], key=key) as cas:
                if not as_answer(process.client.cas(key, old, value)):
                    cas.fail("mismatch")

    @classmethod
    def read_finally(cls, process: Process[Register]) -> None:
        for key in process.keys_so_far():
            process.persist(partial(read_register, process, key))


def read_register(process: Process[Register], key: int) -> Operation:
    with process.reading("read", key=key) as read:
        read.value = as_number(process.client.read(key))
    return read


class KeyValue(Client):
    model = "kv"
    keys_at_once = 4
    operations_per_key = 50

    @abstractmethod
    def get(self, key: int) -> Any:
        """None or "" if it was never written."""

    @abstractmethod
    def put(self, key: int, text: str) -> Any: ...

    @abstractmethod
    def append(self, key: int, text: str) -> Any: ...

    @classmethod
    def act(cls, process: Process[KeyValue]) -> None:
        (key, value), f = process.draw(), random.choice(["get", "get", "put", "append"])
        if f == "get":
            get_text(process, key)
            return
        with process.writing(f, f"{value} ", key=key) as write:
            getattr(process.client, f)(key, write.value)

    @classmethod
    def read_finally(cls, process: Process[KeyValue]) -> None:
        for key in process.keys_so_far():
            process.persist(partial(get_text, process, key))


def get_text(process: Process[KeyValue], key: int) -> Operation:
    with process.reading("get", key=key) as get:
        text = process.client.get(key) or ""
        get.value = text.decode(errors="replace") if isinstance(text, bytes) else text
    return get


class Mutex(Client):
    """A lock whose holder is killed may stay held, so the keys move on."""

    model = "mutex"
    operations_per_key = 50

    @abstractmethod
    def acquire(self, key: int, owner: int) -> Any:
        """Returns whether it got the lock."""

    @abstractmethod
    def release(self, key: int, owner: int) -> Any:
        """Returns whether `owner` held the lock."""

    @classmethod
    def act(cls, process: Process[Mutex]) -> None:
        key, owner = process.draw()
        with process.writing("acquire", key=key) as acquire:
            if not as_answer(process.client.acquire(key, owner)):
                acquire.fail("held")
        if acquire.type != "fail":
            with process.writing("release", key=key) as release:
                if not as_answer(process.client.release(key, owner)):
                    release.fail("not held")
