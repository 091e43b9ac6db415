#!/usr/bin/env python3
"""What the templates that record a history of MongoDB share: concerns, outcomes and phases."""

import os
import random
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from pymongo import MongoClient
from pymongo.client_session import ClientSession
from pymongo.collection import Collection
from pymongo.errors import PyMongoError, ServerSelectionTimeoutError
from pymongo.read_concern import ReadConcern

from form_cluster import CLUSTER, Document
from history import History, Operation

FINAL_READ_SECONDS = 300
MEAN_PAUSE_SECONDS = 0.05


class Workload:
    """One collection, and the history of what is done to it."""

    def __init__(self, name: str, **declaration: object) -> None:
        self.name = name
        self.history = History(name, final_reads=True, **declaration)
        self.is_final = False

    @property
    def collection(self) -> Collection[Document]:
        return connect(self.is_final).test[self.name]

    def prepare(self) -> None:
        database = connect(is_safe=True).test
        if self.name not in database.list_collection_names():
            database.create_collection(self.name)
        if CLUSTER["routers"]:
            namespace, key = f"test.{self.name}", {"_id": "hashed"}
            database.client.admin.command("shardCollection", namespace, key=key)

    def drive(self, act: Callable[[], object]) -> None:
        deadline = time.monotonic() + float(os.environ.get("DRIVE_SECONDS", 20))
        while time.monotonic() < deadline:
            act()
            time.sleep(random.expovariate(1 / MEAN_PAUSE_SECONDS))

    def read_finally(self, read: Callable[[Any], Operation], keys: Iterable[Any]) -> list[Any]:
        """Reads each key, with safe concerns, until that succeeds."""
        self.is_final, deadline, values = True, time.monotonic() + FINAL_READ_SECONDS, []
        for key in keys:
            while (attempt := read(key)).type != "ok":
                if time.monotonic() > deadline:
                    self.history.abandon_final_reads(attempt.extra)
                time.sleep(0.5)
            values.append(attempt.value)
        self.history.finish_final_reads()
        return values

    def keys(self) -> list[int]:
        return sorted({event["key"] for event in self.history.events() if "key" in event})

    @contextmanager
    def operation(self, f: str, value: Any = None, **keys: object) -> Iterator[Operation]:
        with self.history.operation(f, value, **keys) as operation:
            try:
                yield operation
            except PyMongoError as error:
                was_harmless = f == "read" or isinstance(error, ServerSelectionTimeoutError)
                (operation.fail if was_harmless else operation.doubt)(summary(error))

    @contextmanager
    def transaction(self, f: str, value: Any) -> Iterator[tuple[Operation, ClientSession]]:
        """Commits unless the block raises, or fails the operation."""
        settings = {} if self.is_final else os.environ
        if settings.get("READ_PREFERENCE", "primary") != "primary":
            sys.exit("transactions read from the primary, so READ_PREFERENCE cannot apply")
        with connect(self.is_final).start_session(causal_consistency=False) as session:
            session.start_transaction(ReadConcern(settings.get("READ_CONCERN", "snapshot")))
            with self.operation(f, value) as operation:
                try:
                    yield operation, session
                except PyMongoError as error:
                    operation.fail(summary(error))
                if operation.type == "ok":
                    session.commit_transaction()


@cache
def connect(is_safe: bool) -> MongoClient[Document]:
    settings = {} if is_safe else os.environ
    concern = settings.get("WRITE_CONCERN", "majority")
    preference = settings.get("READ_PREFERENCE", "primary")
    # Only a primary serves linearizable reads.
    strongest = "linearizable" if preference == "primary" else "majority"
    login = CLUSTER["login"] or {}
    return MongoClient(
        CLUSTER["uri"],
        username=login.get("user"),
        password=login.get("password"),
        w=int(concern) if concern.isdigit() else concern,
        readConcernLevel=settings.get("READ_CONCERN", strongest),
        readPreference=preference,
        timeoutMS=30_000 if is_safe else 3000,
        # A retry would hide what the server first said.
        retryWrites=False,
        retryReads=False,
    )


def current_key(seconds: int) -> int:
    """All commands move on to a new key together, which keeps each key's history short."""
    return int(time.time() / seconds) % 100_000


def summary(error: PyMongoError) -> str:
    return f"{type(error).__name__} {getattr(error, 'code', None) or ''}".strip()
