"""Adds unique elements to sets and reads them, so that a lost or stale write shows."""

from mongo_workload import Mongo
from topo_workload import Set, run


class Arrays(Mongo, Set):
    name = "set"

    def add(self, key: int, element: int) -> None:
        self.collection.update_one({"_id": key}, {"$push": {"elements": element}}, upsert=True)

    def read(self, key: int) -> object:
        document = self.collection.find_one({"_id": key})
        return document["elements"] if document else []


run(Arrays)
