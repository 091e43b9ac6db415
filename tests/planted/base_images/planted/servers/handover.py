"""Three nodes take turns to lead, by a lease from the vault that holds their data.

The bug: a new leader compacts the data, and writes it back without showing its lease. It takes the
loss of a leader, and a pause of its successor within those 0.15 s, for longer than a lease.
"""

import sys
import threading
import time
from contextlib import suppress

from plumbing import IS_FIXED, NAME, RefusedError, call, elements, log, serve

LEASE_SECONDS = 1.0


class Vault:
    def __init__(self):
        self.lock, self.rows = threading.Lock(), []
        self.holder, self.epoch, self.expires = None, 0, 0.0

    def lease(self, node, epoch):
        with self.lock:
            if time.monotonic() > self.expires:
                self.holder, self.epoch = node, self.epoch + 1
            elif (node, epoch) != (self.holder, self.epoch):
                return self.holder, None
            self.expires = time.monotonic() + LEASE_SECONDS
            return node, self.epoch

    def use(self, epoch, action, argument):
        with self.lock:
            if epoch != self.epoch and (action != "replace" or IS_FIXED):
                raise RefusedError("the lease has passed on")
            if action == "add":
                self.rows.append(argument)
            elif action == "replace":
                self.rows = argument
            return elements(self.rows, argument) if action == "read" else self.rows[:]


class Node:
    def __init__(self):
        self.leader, self.epoch = None, None

    def keep_lease(self):
        while True:
            with suppress(OSError, RefusedError):
                leader, epoch = call("vault", "lease", NAME, self.epoch)
                if epoch != self.epoch:
                    self.change_epoch(epoch)
                if leader not in (self.leader, NAME):
                    log(f"following {leader}")
                self.leader = leader
            time.sleep(0.2)

    def change_epoch(self, epoch):
        if self.epoch:
            log(f"lost the lease of epoch {self.epoch}")
        self.epoch = None
        if epoch:
            rows = call("vault", "use", epoch, "load", None)
            log(f"won epoch {epoch}, and compacting {len(rows)} rows")
            time.sleep(0.15)
            call("vault", "use", epoch, "replace", rows)
            log("serving as the leader")
            self.epoch = epoch

    def ask(self, action, argument):
        if not (epoch := self.epoch):
            raise RefusedError("not the leader")
        result = call("vault", "use", epoch, action, argument)
        return result if action == "read" else None


def watch_roles():
    while True:
        leader = call("vault", "holder")
        for node in ("n1", "n2", "n3"):
            print(node, "leader" if node == leader else "follower", flush=True)
        time.sleep(0.2)


if "vault" in sys.argv:
    vault = Vault()
    serve(lease=vault.lease, use=vault.use, holder=lambda: vault.holder)
elif "roles" in sys.argv:
    watch_roles()
else:
    log("starting")
    node = Node()
    threading.Thread(target=node.keep_lease, daemon=True).start()
    serve(add=lambda *row: node.ask("add", row), read=lambda key: node.ask("read", key))
