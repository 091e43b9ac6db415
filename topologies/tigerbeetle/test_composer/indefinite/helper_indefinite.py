"""Gives up on transfers after about as long as they take, to count how many happen all the same."""

import random
import sys
import time

from ledger import REQUEST_SECONDS, Ledger

LEDGER = Ledger("indefinite", model="tigerbeetle")
ACCOUNTS = [31, 32, 33]


def act() -> None:
    started = time.monotonic()
    LEDGER.request("lookup-accounts", ACCOUNTS)
    usual = time.monotonic() - started
    debit, credit = random.sample(ACCOUNTS, 2)
    fields = {"debit_account_id": debit, "credit_account_id": credit, "ledger": 4, "code": 1}
    batch = [fields | {"id": id, "amount": random.randint(1, 9)} for id in LEDGER.new_ids(2)]
    patience = random.uniform(1e-6, usual) if random.random() < 0.1 else REQUEST_SECONDS
    LEDGER.request("create-transfers", batch, patience)


if sys.argv[1] == "prepare":
    accounts = [{"id": id, "ledger": 4, "code": 1} for id in ACCOUNTS]
    LEDGER.request("create-accounts", accounts, seconds=60)
elif sys.argv[1] == "drive":
    LEDGER.drive(act)
else:
    LEDGER.read_finally()
