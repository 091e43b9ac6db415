"""Has all commands create the same few ids at once, each with contents of its own."""

import random
import sys
import time

from ledger import BALANCES, Ledger

LEDGER = Ledger("idempotence", model="idempotence", mutable=BALANCES)
IDS_PER_SECOND = 8
ENDS = {"debit_account_id": 21, "credit_account_id": 22}


def act() -> None:
    newest = 10**12 + int(time.time() * IDS_PER_SECOND)
    ids = [newest - random.randrange(2 * IDS_PER_SECOND) for _ in range(random.randint(1, 4))]
    kind, own = random.choice([("accounts", {}), ("transfers", ENDS | {"amount": 1})])
    if random.random() < 0.6:
        batch = [{"id": id, "ledger": 3, "code": random.randint(1, 2)} | own for id in ids]
        LEDGER.request(f"create-{kind}", batch)
    else:
        LEDGER.request(f"lookup-{kind}", ids)


if sys.argv[1] == "prepare":
    accounts = [{"id": id, "ledger": 3, "code": 1} for id in ENDS.values()]
    LEDGER.request("create-accounts", accounts, seconds=60)
elif sys.argv[1] == "drive":
    LEDGER.drive(act)
else:
    LEDGER.read_finally()
