"""Writes with the command's WRITE_CONCERN, and in the end looks for all that was acknowledged."""

from mongo_workload import MongoSets
from topo_workload import run


class Writes(MongoSets):
    name = "writes"
    model = "set"
    assertion = "No acknowledged write is lost"


run(Writes)
