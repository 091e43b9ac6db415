"""Reads, writes and compares-and-sets single documents, which should be linearizable."""

from mongo_workload import Mongo
from topo_workload import Register, run


class Documents(Mongo, Register):
    name = "register"
    # Each operation waits for a majority, and those that wait together share the cost.
    concurrency = 8
    rate = 400
    keys_at_once = 4

    def read(self, key: int) -> object:
        document = self.collection.find_one({"_id": key})
        return document["value"] if document else None

    def write(self, key: int, value: int) -> None:
        self.collection.update_one({"_id": key}, {"$set": {"value": value}}, upsert=True)

    def cas(self, key: int, old: int, new: int) -> bool:
        result = self.collection.update_one({"_id": key, "value": old}, {"$set": {"value": new}})
        return result.matched_count == 1


run(Documents)
