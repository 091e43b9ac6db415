#!/usr/bin/env python3
"""Many of these run at once, under faults. topo checks what they record for linearizability."""

import random
from contextlib import suppress

from helper_client import NODES, read, write

from assertions import Assertion
from history import History

history = History("registers", model="cas-register")  # Replace the model: `topo check history -h`.
node, key = random.choice(NODES), random.randrange(5)
# An operation that raises may or may not have happened, and is recorded so.
with suppress(OSError):
    for _ in range(10):
        with history.operation("write", history.unique(), key=key) as operation:
            write(node, key, operation.value)
        with history.operation("read", key=key) as operation:
            operation.value = read(random.choice(NODES), key)
        Assertion("Always", "A key that was written has a value").check(operation.value is not None)
