"""Adds unique elements to sets and reads them, so that a lost or stale write shows."""

from mongo_workload import MongoSets
from topo_workload import run


class Sets(MongoSets):
    name = "set"


run(Sets)
