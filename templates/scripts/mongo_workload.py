#!/usr/bin/env python3
"""What the clients of MongoDB's templates share: connections, concerns and transactions."""

import os
import sys
from collections.abc import Mapping
from functools import cache

from pymongo import MongoClient
from pymongo.errors import PyMongoError, ServerSelectionTimeoutError
from pymongo.read_concern import ReadConcern

from form_cluster import CLUSTER, Document
from topo_workload import Client, Set

WRITE_CONFLICT = 112


class Mongo(Client):
    """Its collection has the history's name. In a replica set, the driver chooses the member."""

    nodes = CLUSTER["routers"] or ["cluster"]
    errors = (PyMongoError,)

    def open(self) -> None:
        self.driver = connect(self.node if CLUSTER["routers"] else CLUSTER["uri"], self.is_driving)
        self.collection = self.driver.test[self.name]

    def prepare(self) -> None:
        if self.name not in self.driver.test.list_collection_names():
            self.driver.test.create_collection(self.name)
        if CLUSTER["routers"]:
            self.driver.admin.command("shardCollection", f"test.{self.name}", key={"_id": "hashed"})

    def is_refusal(self, error: Exception) -> bool:
        return isinstance(error, ServerSelectionTimeoutError)


class MongoSets(Mongo, Set):
    """Each set is an array in one document."""

    def add(self, key: int, element: int) -> None:
        self.collection.update_one({"_id": key}, {"$push": {"elements": element}}, upsert=True)

    def read(self, key: int) -> object:
        document = self.collection.find_one({"_id": key})
        return document["elements"] if document else []


class MongoTransactions(Mongo):
    def open(self) -> None:
        if settings(self.is_driving).get("READ_PREFERENCE", "primary") != "primary":
            sys.exit("transactions read from the primary, so READ_PREFERENCE cannot apply")
        super().open()
        self.session = self.driver.start_session(causal_consistency=False)

    def close(self) -> None:
        self.session.end_session()

    def is_refusal(self, error: Exception) -> bool:
        # The driver sends a commit again by itself, so no error of one is certain.
        return self.session.in_transaction and getattr(error, "code", None) == WRITE_CONFLICT

    def begin(self) -> None:
        level = settings(self.is_driving).get("READ_CONCERN", "snapshot")
        self.session.start_transaction(ReadConcern(level))

    def commit(self) -> None:
        self.session.commit_transaction()

    def rollback(self) -> None:
        if self.session.in_transaction:
            self.session.abort_transaction()


def settings(is_driving: bool) -> Mapping[str, str]:
    """Preparing and the final reads always have the safe defaults."""
    return os.environ if is_driving else {}


@cache
def connect(address: str, is_driving: bool) -> MongoClient[Document]:
    concern = settings(is_driving).get("WRITE_CONCERN", "majority")
    preference = settings(is_driving).get("READ_PREFERENCE", "primary")
    # Only a primary serves linearizable reads.
    strongest = "linearizable" if preference == "primary" and CLUSTER["sets"] else "majority"
    login = CLUSTER["login"] or {}
    return MongoClient(
        address,
        username=login.get("user"),
        password=login.get("password"),
        w=int(concern) if concern.isdigit() else concern,
        readConcernLevel=settings(is_driving).get("READ_CONCERN", strongest),
        readPreference=preference,
        timeoutMS=3000 if is_driving else 25_000,
        # A retry would hide what the server first said.
        retryWrites=False,
        retryReads=False,
    )
