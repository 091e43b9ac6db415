"""Clients of things that should be linearizable."""

from __future__ import annotations

import random
from abc import abstractmethod
from typing import Any

from history import Operation

from .client import Client, ReadByKey, as_answer
from .process import Process


class Register(ReadByKey):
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
        old = cls.read_key(process, key).value
        if chance > 0.6 and hasattr(cls, "cas") and isinstance(old, int):
            with process.writing("cas", [old, value], key=key) as cas:
                if not as_answer(process.client.cas(key, old, value)):
                    cas.fail("mismatch")


class KeyValue(ReadByKey):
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
            cls.read_key(process, key)
            return
        with process.writing(f, f"{value} ", key=key) as write:
            getattr(process.client, f)(key, write.value)

    @classmethod
    def read_key(cls, process: Process[KeyValue], key: int) -> Operation:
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
