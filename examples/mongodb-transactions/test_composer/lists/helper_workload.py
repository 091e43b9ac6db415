"""Transactions over two shards. A commit is sent again until its outcome is known."""

import time
from typing import Any

from pymongo import MongoClient, WriteConcern
from pymongo.errors import PyMongoError
from pymongo.read_concern import ReadConcern

from topo_workload import ListAppend, RefusedError, run

COMMIT_SECONDS = 15
WRITE_CONFLICT = 112


class Lists(ListAppend):
    nodes = "router"
    errors = (PyMongoError,)
    options = {"consistency": "snapshot-isolation"}
    rate, timeout = 40, 25

    def open(self) -> None:
        self.driver: MongoClient[Any] = MongoClient(self.node, socketTimeoutMS=3000)
        self.session = self.driver.start_session(causal_consistency=False)

    def close(self) -> None:
        self.driver.close()

    def is_refusal(self, error: Exception) -> bool:
        return self.session.in_transaction and getattr(error, "code", None) == WRITE_CONFLICT

    def prepare(self) -> None:
        for shard in ("left", "right"):
            self.driver[shard].lists.replace_one({"_id": "first"}, {}, upsert=True)
            self.driver.admin.command("movePrimary", shard, to=shard)

    def collection(self, key: int) -> Any:
        return self.driver["left" if key % 2 else "right"].lists

    def begin(self) -> None:
        self.session.start_transaction(ReadConcern("snapshot"), WriteConcern("majority"))

    def append(self, key: int, element: int) -> None:
        change = {"$push": {"elements": element}}
        self.collection(key).update_one({"_id": key}, change, upsert=True, session=self.session)

    def read(self, key: int) -> object:
        document = self.collection(key).find_one({"_id": key}, session=self.session)
        return document["elements"] if document else []

    def commit(self) -> None:
        deadline = time.monotonic() + COMMIT_SECONDS
        while True:
            try:
                return self.session.commit_transaction()
            except PyMongoError as error:
                # The server says that it was aborted, and that the whole of it may be tried again.
                if error.has_error_label("TransientTransactionError"):
                    raise RefusedError(error) from error
                is_open = error.has_error_label("UnknownTransactionCommitResult")
                if not is_open or time.monotonic() > deadline:
                    raise

    def rollback(self) -> None:
        if self.session.in_transaction:
            self.session.abort_transaction()


run(Lists)
