"""Transactions that append to lists and read them, which MongoDB runs under snapshot isolation."""

import os

from mongo_workload import MongoTransactions
from topo_workload import ListAppend, run


class Lists(MongoTransactions, ListAppend):
    name = "list_append"
    options = {"consistency": os.environ.get("CONSISTENCY", "snapshot-isolation")}
    rate = 100

    def append(self, key: int, element: int) -> None:
        change = {"$push": {"elements": element}}
        self.collection.update_one({"_id": key}, change, upsert=True, session=self.session)

    def read(self, key: int) -> object:
        document = self.collection.find_one({"_id": key}, session=self.session)
        return document["elements"] if document else []


run(Lists)
