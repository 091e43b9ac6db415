"""A client for each model, of a store in one file. MODEL chooses it, and FLAW breaks it."""

import fcntl
import os
import pickle
import random
import time
from contextlib import contextmanager, suppress

import topo_workload as library

FLAW = os.environ.get("FLAW")


class Store:
    nodes = ["a", "b", "c"]
    rate = 1000
    timeout = 0.3 if FLAW == "hangs" else 30

    def begin(self):
        self.file = open("store", "ab+")  # noqa: SIM115
        fcntl.flock(self.file, fcntl.LOCK_EX)
        self.file.seek(0)
        self.data = pickle.loads(self.file.read() or pickle.dumps({}))

    def commit(self):
        if not (FLAW == "forgets" and self.is_driving and random.random() < 0.3):
            self.file.truncate(0)
            self.file.write(pickle.dumps(self.data))
        self.file.close()
        # The change has been made, and the client does not hear so.
        if FLAW == "drops" and self.is_driving and random.random() < 0.05:
            raise ConnectionResetError("dropped")
        if FLAW == "hangs" and self.is_driving and self.node == "b":
            time.sleep(3600)

    def rollback(self):
        self.file.close()

    close = rollback

    @contextmanager
    def locked(self):
        self.begin()
        yield self.data
        self.commit()

    def read(self, key):
        with self.locked() as data:
            return data.get(key)

    def write(self, key, value):
        with self.locked() as data:
            data[key] = value

    def cas(self, key, old, new):
        if FLAW == "typo":
            return self.no_such_method()
        if FLAW == "unanswered":
            raise OSError("syntax error")
        with self.locked() as data:
            is_match = data.get(key) == old
            data[key] = new if is_match else data.get(key)
        return None if FLAW == "silent" else is_match

    def change(self, key, empty, addition):
        with self.locked() as data:
            data[key] = data.get(key, empty) + addition
            return data[key]


class Register(Store, library.Register):
    pass


class KeyValue(Store, library.KeyValue):
    get, put = Store.read, Store.write

    def append(self, key, text):
        self.change(key, "", text)


class Mutex(Store, library.Mutex):
    def acquire(self, key, owner):
        return self.cas(key, None, owner)

    def release(self, key, owner):
        return self.cas(key, owner, None)


class Set(Store, library.Set):
    async def add(self, key, element):
        self.change(key, [], [b"%d" % element])


class Counter(Store, library.Counter):
    def add(self, key, amount):
        self.change(key, 0, amount)


class Queue(Store, library.Queue):
    options = {"exactly_once": True}

    def enqueue(self, element):
        self.change("queue", [], [element])

    def dequeue(self):
        # A dequeue in doubt would rightly make the verdict unknown.
        with suppress(ConnectionResetError), self.locked() as data:
            element = data["queue"].pop(0) if data.get("queue") else None
        return element


class UniqueIds(Store, library.UniqueIds):
    def generate(self):
        return self.change("id", 0, 1)


class Idempotence(Store, library.Idempotence):
    def create(self, key, content):
        return self.cas(key, None, content)


class InTransaction(Store):
    def read(self, key):
        return self.data.get(key)

    def write(self, key, value):
        if not (FLAW == "forgets" and random.random() < 0.3):
            self.data[key] = value


class ListAppend(InTransaction, library.ListAppend):
    def append(self, key, element):
        self.data.setdefault(key, []).append(element)


class ReadWriteRegisters(InTransaction, library.ReadWriteRegisters):
    pass


class Bank(InTransaction, library.Bank):
    def prepare(self):
        with self.locked() as data:
            data.update(dict.fromkeys(self.accounts, self.opening_balance))


class Log(Store, library.Log):
    def send(self, key, value):
        return len(self.change(key, [], [value])) - 1

    def poll(self, key, offset):
        return list(enumerate(self.read(key) or []))[offset : offset + 5]


class Watch(Store, library.Watch):
    """It keeps only its last twenty changes."""

    def put(self, key, value):
        return len(self.change("changes", [], [(key, value)]))

    def delete(self, key):
        return self.put(key, None)

    def watch(self, revision):
        changes = self.read("changes")
        if revision < len(changes) - 20:
            raise library.CompactedError(len(changes) - 20)
        return [(at, *change) for at, change in enumerate(changes, 1) if at >= revision]


class Incomplete(library.Set):
    pass


if FLAW != "idle":
    library.run(globals()[os.environ["MODEL"]])
