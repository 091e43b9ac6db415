"""Turns a client of a system into a workload that topo can check.

from topo_workload import Register, run

class Store(Register):
    def open(self): self.connection = connect(self.node)
    def read(self, key): return self.connection.get(key)
    def write(self, key, value): self.connection.put(key, value)

run(Store)
"""

from .client import Client, RefusedError
from .collections import Counter, Idempotence, Queue, Set, UniqueIds
from .phases import run
from .registers import KeyValue, Mutex, Register
from .streams import CompactedError, Log, Watch
from .transactions import Bank, ListAppend, ReadWriteRegisters

__all__ = [
    "Bank",
    "Client",
    "CompactedError",
    "Counter",
    "Idempotence",
    "KeyValue",
    "ListAppend",
    "Log",
    "Mutex",
    "Queue",
    "ReadWriteRegisters",
    "RefusedError",
    "Register",
    "Set",
    "UniqueIds",
    "Watch",
    "run",
]
